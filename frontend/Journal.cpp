#include "frontend/Journal.h"

#include "io/Text.h"
#include "jit/Context.h"
#include "jit/Program.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/Format.h"

#include <fmt/core.h>

#include <cstdio>

namespace tilec {
namespace {

/// A saved program may have been edited, so nothing that it wrote is trusted.
std::string noteAt(ArrayRef<std::string> notes, int64_t number) {
  return number >= 0 && number < std::ssize(notes) ? notes[number] : "an unknown place";
}

void describePrint(llvm::raw_ostream &text, ArrayRef<int64_t> header, ArrayRef<int64_t> values) {
  auto describeValue = [&](int64_t bits) {
    if (header[PrintIsFloat])
      text << fmt::format(" {:.9g}", llvm::bit_cast<float>(static_cast<uint32_t>(bits)));
    else
      text << " " << bits;
  };
  int64_t rank = std::clamp<int64_t>(header[PrintRank], 0, kMaxTileRank);
  if (rank == 0) {
    describeValue(values[0]);
    text << "\n";
    return;
  }
  ArrayRef<int64_t> extents = header.slice(PrintExtents, rank);
  std::vector<int64_t> corner = printedCorner(rank), shown;
  for (auto [extent, most] : llvm::zip(extents, corner))
    shown.push_back(std::clamp<int64_t>(extent, 0, most));
  llvm::interleaveComma(extents, text << ", valid [");
  if (ArrayRef<int64_t> starts = header.slice(PrintExtents + rank, rank); llvm::count(starts, 0) != rank)
    llvm::interleaveComma(starts, text << "] from [");
  if (!llvm::equal(shown, extents))
    llvm::interleaveComma(shown, text << "], shown [");
  text << "]\n";
  for (int64_t position = 0; position < llvm::product_of(shown); ++position) {
    SmallVector<int64_t> point = delinearize(position, computeStrides(shown));
    if (point.back() == 0)
      llvm::interleaveComma(ArrayRef(point).drop_back(), text << (rank > 1 ? "  [" : " "));
    text << (point.back() == 0 && rank > 1 ? "]" : "");
    describeValue(values[linearize(point, computeStrides(corner))]);
    text << (point.back() + 1 == shown.back() ? "\n" : "");
  }
}

} // namespace

std::vector<int64_t> printedCorner(int64_t rank) {
  const std::vector<int64_t> corners[] = {{256}, {256}, {16, 16}, {4, 8, 8}, {2, 2, 8, 8}, {2, 2, 4, 4, 4}};
  return corners[rank];
}

std::unique_ptr<Journal> Journal::open(const Program &program, std::vector<tile::runtime::NamedArgument> &arguments) {
  std::unique_ptr<Journal> journal;
  for (const tile::core::Parameter &parameter : program.signature().parameters) {
    if (!isJournal(parameter.name))
      continue;
    auto first =
        llvm::find_if(arguments, [](const auto &each) { return std::holds_alternative<tile::Array>(each.value); });
    if (first == arguments.end())
      throw tile::Error(program.signature().kernel +
                        ": no array says which device to run on; give the kernel a tensor");
    tile::Device device = std::get<tile::Array>(first->value).device();
    if (!journal)
      journal.reset(new Journal(program));
    arguments.push_back({parameter.name, parameter.name == kChecksArgument
                                             ? journal->checks.emplace(device, tile::i32, std::vector{kMostChecks})
                                             : journal->prints.emplace(device, tile::i64,
                                                                       std::vector{1 + 2 * kMostPrints, kPrintWidth})});
  }
  return journal;
}

void Journal::run(const std::function<void()> &launch) {
  std::scoped_lock onlyLaunch(running.get());
  if (checks)
    checks->copy_from(std::vector<int32_t>(kMostChecks));
  if (prints)
    prints->as_strided({1}, {1}).copy_from(std::array{0});
  launch();
  if (prints)
    reportPrints();
  if (checks)
    reportChecks();
}

std::vector<std::string> Journal::notesOf(std::string_view name) const {
  std::vector<std::string> notes;
  Context context;
  for (ArgumentOp argument : context.parse(program.source(), program.signature().kernel).getOps<ArgumentOp>())
    if (auto list = argument->getAttrOfType<ArrayAttr>(kNotesAttr);
        list && argument.getArgumentName() == StringRef(name))
      for (Attribute note : list)
        notes.push_back(isa<StringAttr>(note) ? cast<StringAttr>(note).str() : "");
  return notes;
}

void Journal::reportPrints() const {
  int64_t count = prints->as_strided({1}, {1}).to_vector<int64_t>()[0],
          kept = std::clamp<int64_t>(count, 0, kMostPrints);
  if (kept == 0)
    return;
  std::vector<int64_t> rows = prints->as_strided({2 * kept * kPrintWidth}, {1}, kPrintWidth).to_vector<int64_t>();
  std::vector<std::string> notes = notesOf(kPrintsArgument);
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (ArrayRef<int64_t> rest = rows; !rest.empty(); rest = rest.drop_front(2 * kPrintWidth))
    describePrint(stream << noteAt(notes, rest[PrintNote]), rest, rest.drop_front(kPrintWidth));
  if (count > kept)
    stream << program.signature().kernel << ": " << count - kept << " more prints are not shown\n";
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

void Journal::reportChecks() const {
  std::vector<int32_t> counts = checks->to_vector<int32_t>();
  if (llvm::all_of(counts, [](int32_t count) { return count == 0; }))
    return;
  std::vector<std::string> notes = notesOf(kChecksArgument), failures;
  for (auto [number, count] : llvm::enumerate(counts))
    if (count != 0)
      failures.push_back(
          join(noteAt(notes, number), " (false ", static_cast<uint32_t>(count), count == 1 ? " time)" : " times)"));
  throw tile::Error(fmt::format("{}: {}", program.signature().kernel, llvm::join(failures, "\n")));
}

} // namespace tilec
