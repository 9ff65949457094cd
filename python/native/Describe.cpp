#include "python/native/Describe.h"

#include "frontend/Journal.h"
#include "frontend/KernelInternals.h"
#include "frontend/Specialization.h"
#include "python/native/Call.h"

#include <array>

namespace tile::python {
namespace {

template <typename Enum> std::string_view nameIn(std::initializer_list<std::string_view> names, Enum value) {
  return names.begin()[static_cast<size_t>(value)];
}

template <typename Role> std::string_view nameOfRole(Role role) {
  return nameIn({"input", "output", "inout", "scalar"}, role);
}

Object formulaOf(const core::Expr &size, const core::Signature &signature) {
  return size.fold<Object>(
      [](int64_t constant) { return toPython(constant); }, [&](int slot) { return toPython(signature.sizes[slot]); },
      [](core::IntegerOp op, const Object &lhs, const Object &rhs) {
        return tupleOf(nameIn({"+", "-", "*", "/", "%", "floor_div", "ceil_div", "min", "max"}, op), lhs, rhs);
      });
}

} // namespace

Object describe(const Kernel &kernel, PyObject *arguments) {
  Arguments given = Call(kernel, arguments, Call::Purpose::Describe).arguments();
  std::vector<Object> infos;
  for (const ArgumentInfo &info : withoutGil([&] { return kernel.describe(given); }))
    infos.push_back(tupleOf(info.name, nameOfRole(info.role), name_of(info.type), info.shape));
  return toPython(infos);
}

Object declarations(const Kernel &kernel, PyObject *arguments) {
  Arguments given = Call(kernel, arguments, Call::Purpose::Describe).arguments();
  const tilec::Specialization *traced = withoutGil([&] { return &detail::KernelInternals::traceOf(kernel, given); });
  const core::Signature &signature = traced->program->signature();
  std::vector<Object> parameters, questions;
  for (const core::Parameter &parameter : signature.parameters) {
    if (tilec::isJournal(parameter.name))
      continue;
    std::vector<Object> shape;
    for (const core::Expr &size : runtime::storedShape(parameter.storage, parameter.type, parameter.shape))
      shape.push_back(formulaOf(size, signature));
    parameters.push_back(tupleOf(parameter.name, nameOfRole(parameter.role), name_of(parameter.type), shape));
  }
  for (const auto &[question, answer] : traced->answers)
    questions.push_back(tupleOf(nameIn({"given", "type", "rank", "size", "size is one", "option"}, question.kind),
                                question.name, int64_t{question.axis}));
  return tupleOf(parameters, questions);
}

} // namespace tile::python
