#include "core/Expr.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tile::core {

int64_t apply(IntegerOp op, int64_t lhs, int64_t rhs) {
  auto left = static_cast<uint64_t>(lhs), right = static_cast<uint64_t>(rhs);
  switch (op) {
  case IntegerOp::Add:
    return static_cast<int64_t>(left + right);
  case IntegerOp::Sub:
    return static_cast<int64_t>(left - right);
  case IntegerOp::Mul:
    return static_cast<int64_t>(left * right);
  case IntegerOp::Min:
    return std::min(lhs, rhs);
  case IntegerOp::Max:
    return std::max(lhs, rhs);
  default:
    break;
  }
  if (rhs == 0)
    return 0;
  if (rhs == -1) // The least integer over -1 would trap.
    return op == IntegerOp::Rem ? 0 : static_cast<int64_t>(0 - left);
  int64_t quotient = lhs / rhs, remainder = lhs % rhs;
  bool negative = (lhs < 0) != (rhs < 0);
  if (op == IntegerOp::FloorDiv)
    return quotient - (remainder != 0 && negative);
  if (op == IntegerOp::CeilDiv)
    return quotient + (remainder != 0 && !negative);
  return op == IntegerOp::Rem ? remainder : quotient;
}

Expr Expr::slot(int index) {
  Expr result;
  result.terms = {{Term::Slot, {}, index}};
  return result;
}

Expr Expr::combine(IntegerOp op, const Expr &lhs, const Expr &rhs) {
  if (lhs.asConstant() && rhs.asConstant())
    return apply(op, *lhs.asConstant(), *rhs.asConstant());
  Expr result = lhs;
  result.terms.insert(result.terms.end(), rhs.terms.begin(), rhs.terms.end());
  result.terms.push_back({Term::Operation, op, 0});
  return result;
}

std::pair<int64_t, bool> Expr::run(std::span<const int64_t> frame) const {
  // Reused, so that a launch does not allocate.
  thread_local std::vector<int64_t> stack;
  stack.clear();
  bool wrapped = false;
  for (const Term &term : terms) {
    if (term.kind != Term::Operation) {
      stack.push_back(term.kind == Term::Constant ? term.value : frame[term.value]);
      continue;
    }
    int64_t rhs = stack.back();
    stack.pop_back();
    int64_t product = 0;
    wrapped |= term.op == IntegerOp::Mul && __builtin_mul_overflow(stack.back(), rhs, &product);
    stack.back() = apply(term.op, stack.back(), rhs);
  }
  return {stack.back(), wrapped};
}

std::optional<int64_t> Expr::asConstant() const {
  return terms.size() == 1 && terms[0].kind == Term::Constant ? std::optional(terms[0].value) : std::nullopt;
}

std::optional<int> Expr::asSlot() const {
  return terms.size() == 1 && terms[0].kind == Term::Slot ? std::optional<int>(terms[0].value) : std::nullopt;
}

std::vector<int> Expr::slots() const {
  std::vector<int> read;
  for (const Term &term : terms)
    if (term.kind == Term::Slot)
      read.push_back(static_cast<int>(term.value));
  return read;
}

std::string Expr::str(std::span<const std::string> slotNames) const {
  static constexpr std::array spellings{"+", "-", "*", "/", "%", "floor_div", "ceil_div", "min", "max"};
  return fold<std::string>(
      [](int64_t value) { return std::to_string(value); },
      [&](int slot) { return slot < std::ssize(slotNames) ? slotNames[slot] : fmt::format("${}", slot); },
      [](IntegerOp op, const std::string &lhs, const std::string &rhs) {
        std::string spelling = spellings[static_cast<size_t>(op)];
        return op <= IntegerOp::Rem ? fmt::format("({} {} {})", lhs, spelling, rhs)
                                    : fmt::format("{}({}, {})", spelling, lhs, rhs);
      });
}

} // namespace tile::core
