// Arithmetic on indices.
#include "frontend/Values.h"

using namespace tilec;

namespace tile {
namespace {

template <typename OpType, typename... Kind> Index combine(const Index &lhs, const Index &rhs, Kind... kind) {
  Statement s(Access::variable(rhs));
  return s.index(s.fold<OpType>(kind..., s.read(lhs), s.read(rhs)));
}

Index divide(Division kind, const Index &lhs, const Index &rhs) {
  Statement s(Access::variable(rhs));
  return s.index(s.fold<DivideOp>(s.type(i64), kind, s.read(lhs), s.read(rhs)));
}

Index widen(const Statement &s, Value condition) { return s.index(s.fold<arith::ExtUIOp>(s.type(i64), condition)); }

Index compare(arith::CmpIPredicate predicate, const Index &lhs, const Index &rhs) {
  Statement s(Access::variable(rhs));
  return widen(s, s.fold<arith::CmpIOp>(predicate, s.read(lhs), s.read(rhs)));
}

template <typename OpType> Index connect(const Index &lhs, const Index &rhs) {
  Statement s(Access::variable(rhs));
  Value first = isNonZero(s, lhs);
  return widen(s, s.fold<OpType>(first, isNonZero(s, rhs)));
}

} // namespace

Index operator+(Index lhs, Index rhs) { return combine<arith::AddIOp>(lhs, rhs); }
Index operator-(Index lhs, Index rhs) { return combine<arith::SubIOp>(lhs, rhs); }
Index operator*(Index lhs, Index rhs) { return combine<arith::MulIOp>(lhs, rhs); }
Index operator/(Index lhs, Index rhs) { return divide(Division::Truncate, lhs, rhs); }
Index operator%(Index lhs, Index rhs) { return divide(Division::Remainder, lhs, rhs); }
Index floor_div(Index lhs, Index rhs) { return divide(Division::Floor, lhs, rhs); }
Index ceil_div(Index lhs, Index rhs) { return divide(Division::Ceil, lhs, rhs); }
Index min(Index lhs, Index rhs) { return combine<arith::MinSIOp>(lhs, rhs); }
Index max(Index lhs, Index rhs) { return combine<arith::MaxSIOp>(lhs, rhs); }

Index &operator+=(Index &lhs, Index rhs) { return lhs = combine<arith::AddIOp>(lhs, rhs); }
Index &operator-=(Index &lhs, Index rhs) { return lhs = combine<arith::SubIOp>(lhs, rhs); }
Index &operator*=(Index &lhs, Index rhs) { return lhs = combine<arith::MulIOp>(lhs, rhs); }
Index &operator/=(Index &lhs, Index rhs) { return lhs = divide(Division::Truncate, lhs, rhs); }
Index &operator%=(Index &lhs, Index rhs) { return lhs = divide(Division::Remainder, lhs, rhs); }

Index operator-(Index value) { return combine<arith::SubIOp>(0, value); }

Index clamp(Index value, Index low, Index high) {
  return combine<arith::MinSIOp>(combine<arith::MaxSIOp>(value, low), high);
}

Index operator==(Index lhs, Index rhs) { return compare(arith::CmpIPredicate::eq, lhs, rhs); }
Index operator!=(Index lhs, Index rhs) { return compare(arith::CmpIPredicate::ne, lhs, rhs); }
Index operator<(Index lhs, Index rhs) { return compare(arith::CmpIPredicate::slt, lhs, rhs); }
Index operator<=(Index lhs, Index rhs) { return compare(arith::CmpIPredicate::sle, lhs, rhs); }
Index operator>(Index lhs, Index rhs) { return compare(arith::CmpIPredicate::sgt, lhs, rhs); }
Index operator>=(Index lhs, Index rhs) { return compare(arith::CmpIPredicate::sge, lhs, rhs); }
Index operator&&(Index lhs, Index rhs) { return connect<arith::AndIOp>(lhs, rhs); }
Index operator||(Index lhs, Index rhs) { return connect<arith::OrIOp>(lhs, rhs); }
Index operator&&(bool lhs, Index rhs) { return connect<arith::AndIOp>(lhs, rhs); }
Index operator&&(Index lhs, bool rhs) { return connect<arith::AndIOp>(rhs, lhs); }
Index operator||(bool lhs, Index rhs) { return connect<arith::OrIOp>(lhs, rhs); }
Index operator||(Index lhs, bool rhs) { return connect<arith::OrIOp>(rhs, lhs); }

Index operator!(Index value) {
  Statement s(Access::variable(value));
  return compare(arith::CmpIPredicate::eq, value, 0);
}

Index select(Index condition, Index if_true, Index if_false) {
  Statement s(Access::variable(condition));
  return s.index(s.fold<arith::SelectOp>(isNonZero(s, condition), s.read(if_true), s.read(if_false)));
}

Dim::Dim(const Index &size, Site site) : kind_(Kind::index), index_(Access::variable(Index(size, site))) {}

} // namespace tile
