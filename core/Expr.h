#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tile::core {

/// Integer operations as `Index` defines them: sums and products wrap, and dividing by zero gives 0.
enum class IntegerOp : uint8_t { Add, Sub, Mul, Div, Rem, FloorDiv, CeilDiv, Min, Max };
int64_t apply(IntegerOp op, int64_t lhs, int64_t rhs);

/// An integer that the host computes before a launch from the slots of the frame (see Signature).
class Expr {
public:
  Expr(int64_t constant = 0) : terms{{Term::Constant, {}, constant}} {}
  static Expr slot(int index);
  static Expr combine(IntegerOp op, const Expr &lhs, const Expr &rhs);

  int64_t evaluate(std::span<const int64_t> frame) const { return run(frame).first; }
  /// Whether any product in it does.
  bool wraps(std::span<const int64_t> frame) const { return run(frame).second; }
  std::optional<int64_t> asConstant() const;
  std::optional<int> asSlot() const;
  /// The slots that it reads, with repeats.
  std::vector<int> slots() const;
  /// Such as "ceil_div(K, 32)". Slots past the names print as their number.
  std::string str(std::span<const std::string> slotNames) const;

  /// Rebuilds it from the leaves up, with `constant(value)`, `slot(index)` and `combine(op, lhs, rhs)`.
  template <typename Result> Result fold(auto constant, auto slot, auto combine) const {
    std::vector<Result> stack;
    for (const Term &term : terms) {
      if (term.kind != Term::Operation) {
        stack.push_back(term.kind == Term::Constant ? constant(term.value) : slot(static_cast<int>(term.value)));
        continue;
      }
      Result rhs = std::move(stack.back());
      stack.pop_back();
      stack.back() = combine(term.op, std::move(stack.back()), std::move(rhs));
    }
    return stack.back();
  }

  bool operator==(const Expr &) const = default;

private:
  std::pair<int64_t, bool> run(std::span<const int64_t> frame) const;

  struct Term {
    enum Kind : uint8_t { Constant, Slot, Operation } kind;
    IntegerOp op;
    int64_t value;
    bool operator==(const Term &) const = default;
  };
  std::vector<Term> terms; ///< In postfix order.
};

inline Expr operator*(const Expr &lhs, const Expr &rhs) { return Expr::combine(IntegerOp::Mul, lhs, rhs); }

} // namespace tile::core
