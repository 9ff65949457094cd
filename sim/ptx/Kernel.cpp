#include "sim/ptx/Decoder.h"

#include <fmt/core.h>

namespace tile::sim {
namespace {

uint64_t roundUp(uint64_t value, uint64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

uint32_t place(const Variable &variable, uint32_t &end) {
  constexpr uint64_t kLargestSpace = 512 << 10;
  uint64_t offset = roundUp(end, variable.alignment);
  if (offset + variable.bytes > kLargestSpace)
    throw Report(Fault::InvalidPtx, fmt::format("'{}' does not fit in its state space", variable.name));
  end = offset + variable.bytes;
  return offset;
}

bool mentions(const Operand &operand, std::string_view name) {
  return operand.name == name ||
         std::ranges::any_of(operand.elements, [&](const Operand &element) { return mentions(element, name); });
}

bool isUsedBy(const Entry &entry, const Variable &variable) {
  for (const Statement &statement : entry.statements)
    for (const Operand &operand : statement.operands)
      if (mentions(operand, variable.name))
        return true;
  return false;
}

void placeVariables(const Module &module, const Entry &entry, Kernel &kernel, SymbolTable &symbols) {
  std::vector<const Variable *> variables, dynamic;
  for (const Variable &variable : module.variables)
    if (variable.space == Space::Shared && isUsedBy(entry, variable))
      variables.push_back(&variable);
  for (const Variable &variable : entry.variables)
    variables.push_back(&variable);
  for (const Variable *variable : variables) {
    if (variable->dynamic) {
      dynamic.push_back(variable);
      continue;
    }
    uint32_t offset = place(*variable, variable->space == Space::Param   ? kernel.parameterBytes
                                       : variable->space == Space::Local ? kernel.localBytes
                                                                         : kernel.dynamicSharedBase);
    symbols[variable->name] = {variable->space, offset};
    if (variable->space == Space::Param)
      kernel.parameters.push_back({std::string(variable->name), offset, uint32_t(variable->bytes)});
  }
  // Dynamic arrays all start at the same place.
  for (const Variable *variable : dynamic)
    place(*variable, kernel.dynamicSharedBase);
  for (const Variable *variable : dynamic)
    symbols[variable->name] = {Space::Shared, kernel.dynamicSharedBase};
}

/// Finds the instructions that use a wgmma's registers, or copies of them, so that the others need no check.
void markMatrixRegisterUsers(Kernel &kernel) {
  std::vector<bool> isMatrix(kernel.narrowCount);
  auto anyMatrix = [&](const std::vector<uint32_t> &registers) {
    return std::ranges::any_of(registers, [&](uint32_t reg) { return isMatrix[reg]; });
  };
  for (bool grew = true; grew;) {
    grew = false;
    for (const RegisterUse &use : kernel.uses) {
      if (!use.isMultiply && !(use.isMove && anyMatrix(use.reads)))
        continue;
      for (const auto *registers : {&use.reads, &use.writes})
        for (uint32_t reg : *registers)
          if (!isMatrix[reg])
            isMatrix[reg] = grew = true;
    }
  }
  for (size_t pc = 0; pc < kernel.code.size(); ++pc) {
    const RegisterUse &use = kernel.uses[pc];
    kernel.code[pc].touchesMatrixRegisters = !use.isMultiply && (anyMatrix(use.reads) || anyMatrix(use.writes));
  }
}

bool fallsThrough(const Statement &statement) {
  std::string_view name = statement.opcode.substr(0, statement.opcode.find('.'));
  return statement.guard || (name != "bra" && name != "brx" && name != "ret" && name != "exit" && name != "trap");
}

} // namespace

Kernel decodeKernel(const Module &module, const Entry &entry, SymbolTable symbols) {
  Kernel kernel{.module = &module, .name = entry.name, .bounds = entry.bounds};
  placeVariables(module, entry, kernel, symbols);
  Decoder decoder(entry, symbols, kernel);
  std::vector<std::vector<uint32_t>> successors;
  for (const Statement &statement : entry.statements) {
    successors.push_back(decoder.decode(statement));
    if (fallsThrough(statement))
      successors.back().push_back(successors.size());
  }
  markMatrixRegisterUsers(kernel);
  rankInstructions(kernel, successors);
  return kernel;
}

} // namespace tile::sim
