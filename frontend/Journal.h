// What `print` and `check` leave for the host.
//
// Each is traced as ordinary writes to an argument that the caller never sees, so every target has them for nothing.
// The words that go with those writes, the **notes**, stay in the program, as an attribute of that argument.
#pragma once

#include "core/Fork.h"
#include "runtime/Bind.h"

#include <functional>
#include <mutex>

namespace tilec {

class Program;

/// `i32[kMostChecks]`: for each note, how many elements have failed.
constexpr std::string_view kChecksArgument = "tile.checks";
constexpr int64_t kMostChecks = 1024;

/// `i64[1 + 2 * kMostPrints, kPrintWidth]`. The first element counts the prints. Each has two rows: a header, and then
/// the corner of its tile, with floats as the bits of an f32.
constexpr std::string_view kPrintsArgument = "tile.prints";
constexpr int64_t kMostPrints = 1000, kPrintWidth = 256;
enum PrintHeader : uint8_t { PrintNote, PrintRank, PrintIsFloat, PrintExtents };
/// The shape of the corner that is kept of a tile.
std::vector<int64_t> printedCorner(int64_t rank);

inline bool isJournal(std::string_view argument) { return argument == kChecksArgument || argument == kPrintsArgument; }

/// The hidden arguments of one prepared launch.
class Journal {
public:
  /// Adds them to the call's others. Null if the program has none.
  static std::unique_ptr<Journal> open(const Program &program, std::vector<tile::runtime::NamedArgument> &arguments);

  /// Launches, waits, writes what was printed to standard output, and throws tile::Error if a check failed.
  void run(const std::function<void()> &launch);

private:
  explicit Journal(const Program &program) : program(program) {}
  std::vector<std::string> notesOf(std::string_view argument) const;
  void reportPrints() const;
  void reportChecks() const;

  const Program &program;
  std::optional<tile::Array> checks, prints;
  tile::core::PerProcess<std::mutex> running;
};

} // namespace tilec
