// print_program NAME [STAGE [TARGET]]: prints one of the general programs, for aligned tensors of typical sizes.
#include "runtime/Bind.h"
#include "tests/programs/General.h"

#include <cstdio>

using namespace tile;

int main(int argc, char **argv) try {
  auto tensor = runtime::describeArray;
  const std::pair<Kernel, Arguments> calls[] = {
      {general::attention,
       {{"q", tensor(bf16, {4, 32, 4096, 128})},
        {"k", tensor(bf16, {4, 8, 4096, 128})},
        {"v", tensor(bf16, {4, 8, 4096, 128})},
        {"out", tensor(bf16, {4, 32, 4096, 128})},
        {"causal", true}}},
      {general::grouped, {{"x", tensor(bf16, {8192, 4096})}, {"w", tensor(bf16, {8, 4096, 4096})}}},
      {general::gatherRelu,
       {{"src", tensor(bf16, {65536, 576})},
        {"indices", tensor(i32, {1, 65536})},
        {"page_table", tensor(i32, {1, 4096})}}},
      {general::groupedSwiglu,
       {{"x", tensor(f4e2m1, {8192, 4096})},
        {"w", tensor(f4e2m1, {8, 4096, 4096})},
        {"out", tensor(bf16, {8192, 2048})}}}};
  for (const auto &[kernel, arguments] : calls)
    if (argc > 1 && kernel.name() == argv[1])
      return std::fputs(kernel.emit(argc > 2 ? argv[2] : "program", argc > 3 ? argv[3] : "cpu", arguments).c_str(),
                        stdout) < 0;
  std::fputs("usage: print_program attention|grouped|gather_relu|grouped_swiglu [STAGE [TARGET]]\n", stderr);
  return 2;
} catch (const Error &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
