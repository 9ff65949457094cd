// Multiplies chosen rows of a paged cache by a matrix, without first copying them together.
#include "example.h"

#include <cmath>

using namespace tile;

constexpr int page_size = 16;

const Kernel gather_and_project("gather_and_project", [] {
  Tensor cache = input("cache", bf16, {"slots", "K"});
  Tensor tokens = input("tokens", i32, {"M"}), page_table = input("page_table", i32, {"pages"});
  Tensor w = input("w", bf16, {"K", "N"}), out = output("out", f32, {"M", "N"});

  for (Index m : loop(0, dim("M"), 128)) {
    Tile rows = gather_in_l1(cache, view(tokens, {128}, {m}), page_table, page_size, all);
    assemble(matmul(rows, w, f32), {m, 0}, out);
  }
});

bool example(Device device) {
  const int pages = 12, count = 200, depth = 192, width = 64;
  std::vector<int> table(pages), chosen(count);
  for (int page = 0; page < pages; ++page)
    table[page] = page * 5 % pages;
  for (int i = 0; i < count; ++i)
    chosen[i] = i % 10 == 9 ? -1 : i * 31 % (pages * page_size); // -1 names no token, and gives a row of zeros.

  Array cache = random_array(device, bf16, {pages * page_size, depth}), w = random_array(device, bf16, {depth, width});
  Array tokens(device, i32, {count}), page_table(device, i32, {pages}), out(device, f32, {count, width});
  tokens.copy_from(chosen);
  page_table.copy_from(table);
  gather_and_project({{"cache", cache}, {"tokens", tokens}, {"page_table", page_table}, {"w", w}, {"out", out}});

  const auto rows = cache.to_vector<double>(), weights = w.to_vector<double>(), found = out.to_vector<double>();
  int wrong = 0;
  for (int i = 0; i < count * width; ++i) {
    int token = chosen[i / width];
    double sum = 0;
    for (int k = 0; token >= 0 && k < depth; ++k)
      sum +=
          rows[(table[token / page_size] * page_size + token % page_size) * depth + k] * weights[k * width + i % width];
    wrong += !(std::abs(found[i] - sum) < 1e-3);
  }
  std::printf("%d of %d elements are wrong\n", wrong, count * width);
  return wrong == 0;
}

int main(int argc, char **argv) { return run_example(argc, argv, example); }
