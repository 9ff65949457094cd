// A command line, a word to a line, gives options or an error. So does each of its values as a schedule.
#include "tools/tilec/Options.h"
#include "core/Schedule.h"
#include "runtime/Bind.h"

#include <sstream>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) try {
  using tile::core::Schedule;
  std::istringstream lines(std::string(reinterpret_cast<const char *>(data), size));
  std::vector<std::string> words;
  for (std::string word; std::getline(lines, word);)
    words.push_back(word);
  std::vector<char *> pointers;
  for (std::string &word : words)
    pointers.push_back(word.data());
  tile::cli::Options options = tile::cli::parseOptions(
      "fuzz", pointers, {"--device", "--target", "--emit", "-o", "--arg", "--json", "--stats", "--name", "--cores"});
  for (const tile::cli::TensorDescription &tensor : options.tensors)
    tile::runtime::describeArray(tensor.type, tensor.shape);
  for (const tile::Argument &setting : options.settings)
    if (Schedule schedule = Schedule::parse(std::get<std::string>(setting.value));
        Schedule::parse(schedule.str()) != schedule)
      std::abort();
  return 0;
} catch (const tile::cli::UsageError &) {
  return 0;
} catch (const tile::Error &) {
  return 0;
}
