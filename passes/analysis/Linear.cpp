#include "passes/analysis/Linear.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tilec {

Linear::Linear(Value index) {
  if (std::optional<int64_t> known = getConstantIntValue(index))
    constant = *known;
  else
    terms[index] = 1;
}

Linear Linear::operator+(const Linear &other) const {
  Linear sum = *this;
  sum.constant += other.constant;
  for (auto [term, factor] : other.terms) {
    sum.terms[term] += factor;
    if (sum.terms[term] == 0)
      sum.terms.erase(term);
  }
  return sum;
}

Linear Linear::operator*(Wide factor) const {
  if (factor == 0)
    return {};
  Linear product = *this;
  product.constant *= factor;
  for (auto &entry : product.terms)
    entry.second *= factor;
  return product;
}

Linear Linear::substitute(Value term, const Linear &replacement) const {
  Linear rest = *this;
  rest.terms.erase(term);
  return rest + replacement * terms.lookup(term);
}

std::optional<Linear> unwrappedFormOf(Value index, function_ref<Linear(Value)> formOfOperand) {
  if (auto sum = index.getDefiningOp<arith::AddIOp>())
    return formOfOperand(sum.getLhs()) + formOfOperand(sum.getRhs());
  if (auto difference = index.getDefiningOp<arith::SubIOp>())
    return formOfOperand(difference.getLhs()) - formOfOperand(difference.getRhs());
  if (auto product = index.getDefiningOp<arith::MulIOp>())
    for (int side : {0, 1})
      if (std::optional<int64_t> factor = getConstantIntValue(product->getOperand(side));
          factor && llvm::isInt<32>(*factor))
        return formOfOperand(product->getOperand(1 - side)) * *factor;
  return std::nullopt;
}

Linear modularFormOf(Value index) {
  Linear form = unwrappedFormOf(index, modularFormOf).value_or(Linear(index));
  form.constant = static_cast<int64_t>(form.constant);
  for (auto &[term, factor] : form.terms)
    factor = static_cast<int64_t>(factor);
  form.terms.remove_if([](const auto &term) { return term.second == 0; });
  return form;
}

} // namespace tilec
