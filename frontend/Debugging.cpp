// `print` and `check`. Journal.h says how their results reach the host.
#include "frontend/Journal.h"
#include "frontend/Values.h"
#include "tile/elementwise.h"
#include "tile/operations.h"

using namespace tilec;

namespace tile {
namespace {

/// Declares a hidden argument unless that is done, and gives it with the number of the note.
std::pair<Tensor, int64_t> journalFor(const Statement &s, std::string_view name, DType type, ArrayRef<int64_t> shape,
                                      const std::string &note) {
  Operation *&declared = s->arguments[name];
  if (!declared) {
    ImplicitLocOpBuilder b(s->builder.getLoc(), s->topLevelBuilder());
    auto sizes =
        llvm::map_to_vector(shape, [&](int64_t size) -> Value { return arith::ConstantIntOp::create(b, size, 64); });
    declared = ArgumentOp::create(b, GlobalType::get(b.getContext(), shape, s.type(type)), name, Role::InOut, sizes,
                                  Storage::Plain, IntegerAttr());
    declared->setAttr(kNotesAttr, b.getArrayAttr({}));
  }
  SmallVector<Attribute> notes(declared->getAttrOfType<ArrayAttr>(kNotesAttr).getValue());
  int64_t number = llvm::find(notes, s->builder.getStringAttr(note)) - notes.begin();
  if (number == std::ssize(notes))
    notes.push_back(s->builder.getStringAttr(note));
  declared->setAttr(kNotesAttr, s->builder.getArrayAttr(notes));
  return {s.tensor(declared->getResult(0)), number};
}

} // namespace

void print(std::string_view label, const Operand &value) {
  Statement s(value);
  Tile shown = s.tile(tileOf(s, value));
  int rank = shown.rank();
  auto [journal, note] =
      journalFor(s, kPrintsArgument, i64, {1 + 2 * kMostPrints, kPrintWidth},
                 join(describe(Access::site(value)), ": ", label, ":", rank ? " " + describe(s.read(shown)) : ""));
  // Each print takes the next record, so the iterations must run in order.
  for (OpenLoop &loop : s->loops)
    loop.prints = true;
  Index count = read_index(journal, {0, 0}), row = 1 + 2 * count;
  assemble(count + 1, {0, 0}, journal);

  Offsets header{note, rank, int{is_float(shown.dtype())}};
  for (int axis = 0; axis < rank; ++axis)
    header.push_back(valid_extent(shown, axis));
  for (int axis = 0; axis < rank; ++axis)
    header.push_back(valid_start(shown, axis));
  for (auto [column, field] : llvm::enumerate(header))
    assemble(field, {row, column}, journal);

  std::vector<int64_t> corner = printedCorner(rank);
  Shape records(corner.begin(), corner.end());
  records.insert(records.begin(), journal.dim(0));
  Offsets origin(records.size(), 0);
  origin[0] = row + 1;
  for (int axis = 0; axis < rank; ++axis)
    origin[origin.size() - rank + axis] = -valid_start(shown, axis);
  assemble(cast(is_float(shown.dtype()) ? bitcast(cast(shown, f32), i32) : shown, i64), origin,
           reshape(journal, records));
}

void check(const Operand &condition, std::string_view what) {
  Statement s(condition);
  auto [journal, note] = journalFor(s, kChecksArgument, i32, {kMostChecks},
                                    join(describe(Access::site(condition)), ": a check failed: ", what));
  if (note >= kMostChecks)
    s->fail("a kernel can have ", kMostChecks, " different checks; let some of them share their words");
  Tile failures = cast(logical_not(condition), i32);
  for (int axis = failures.rank() - 1; axis >= 0; --axis)
    failures = reduce_sum(failures, axis);
  failures = reshape(failures, {1});
  // A check that holds touches no memory.
  scatter_add(failures, where(failures > 0, note, -1), 0, {0}, journal);
}

} // namespace tile
