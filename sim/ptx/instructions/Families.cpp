#include "sim/ptx/instructions/Families.h"

namespace tile::sim {
namespace {

std::multimap<std::string_view, InstructionForm> collectForms() {
  std::multimap<std::string_view, InstructionForm> forms;
  for (auto family : {integerInstructions,      bitInstructions,
                      floatInstructions,        comparisonInstructions,
                      conversionInstructions,   moveInstructions,
                      loadStoreInstructions,    atomicInstructions,
                      controlInstructions,      warpCollectiveInstructions,
                      barrierInstructions,      mbarrierInstructions,
                      asyncCopyInstructions,    asyncStoreInstructions,
                      bulkCopyInstructions,     matrixMoveInstructions,
                      mmaInstructions,          wgmmaInstructions,
                      tensorMemoryInstructions, tcgen05MultiplyInstructions})
    for (const InstructionForm &form : family())
      forms.emplace(form.name, form);
  return forms;
}

} // namespace

const InstructionForm *findInstruction(std::string_view opcode) {
  static const auto forms = collectForms();
  std::optional<Type> type = typeNamed(opcode.substr(opcode.rfind('.') + 1));
  auto types = type && isFloat(*type) ? InstructionForm::Floats : InstructionForm::Integers;
  for (std::string_view name = opcode;; name = name.substr(0, name.rfind('.'))) {
    for (auto [form, end] = forms.equal_range(name); form != end; ++form)
      if (form->second.types == InstructionForm::Any || form->second.types == types)
        return &form->second;
    if (name.find('.') == std::string_view::npos)
      return nullptr;
  }
}

} // namespace tile::sim
