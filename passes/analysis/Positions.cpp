#include "passes/analysis/Positions.h"

#include "passes/analysis/IndexAnalysis.h"

namespace tilec {
namespace {

/// As it would be if nothing wrapped.
std::optional<Positions> unwrapped(Value tile) {
  Operation *op = tile.getDefiningOp();
  if (!op || !elementOf(tile).isInteger(64))
    return std::nullopt;
  if (auto iota = dyn_cast<IotaOp>(op))
    return Positions{0, {{iota, true}}};
  if (auto splat = dyn_cast<SplatOp>(op))
    return Positions{exactFormOf(splat.getValue()), {}};
  if (auto full = dyn_cast<FullOp>(op))
    return Positions{cast<IntegerAttr>(full.getValue()).getInt(), {}};
  auto sum = dyn_cast<BinaryOp>(op);
  if (!sum || (sum.getKind() != BinaryKind::Add && sum.getKind() != BinaryKind::Sub))
    return std::nullopt;
  std::optional<Positions> lhs = unwrapped(sum.getLhs()), rhs = lhs ? unwrapped(sum.getRhs()) : std::nullopt;
  if (!rhs)
    return std::nullopt;
  return *lhs - (sum.getKind() == BinaryKind::Sub ? *rhs : Positions() - *rhs);
}

} // namespace

Positions Positions::operator-(const Positions &other) const {
  Positions difference{offset - other.offset, iotas};
  for (auto [iota, isAdded] : other.iotas)
    difference.iotas.emplace_back(iota, !isAdded);
  return difference;
}

Linear Positions::bound(bool isGreatest) const {
  Linear result = offset;
  for (auto [iota, isAdded] : iotas)
    if (isAdded == isGreatest)
      result = result + (shapeOf(iota)[iota.getAxis()] - 1) * (isAdded ? 1 : -1);
  return result;
}

std::optional<Positions> positionsOf(Value tile) {
  // Its parts may wrap, as long as the whole does not.
  std::optional<Positions> positions = unwrapped(tile);
  if (positions && provablyAtMost(INT64_MIN, positions->least()) && provablyAtMost(positions->greatest(), INT64_MAX))
    return positions;
  return std::nullopt;
}

} // namespace tilec
