#pragma once

// Each file in this folder decodes one family of instructions, and lists them in a table.

#include "sim/ptx/Decoder.h"

namespace tile::sim {

struct InstructionForm {
  /// Which types select this form, where two families share a name.
  enum Types : uint8_t { Any, Integers, Floats };

  /// The start of the opcode. The longest one that matches is taken, and the rest are its modifiers.
  std::string_view name;
  Action (*decode)(Decoder &);
  Types types = Any;
};
using Family = std::vector<InstructionForm>;

Family integerInstructions();
Family bitInstructions();
Family floatInstructions();
Family comparisonInstructions();
Family conversionInstructions();
Family moveInstructions();
Family loadStoreInstructions();
Family atomicInstructions();
Family controlInstructions();
Family warpCollectiveInstructions();
Family barrierInstructions();
Family mbarrierInstructions();
Family asyncCopyInstructions();
Family asyncStoreInstructions();
Family bulkCopyInstructions();
Family matrixMoveInstructions();
Family mmaInstructions();
Family wgmmaInstructions();
Family tensorMemoryInstructions();
Family tcgen05MultiplyInstructions();

/// The forms of cvt that have .e2m1x2.
Action decodeFp4Conversion(Decoder &d);

const InstructionForm *findInstruction(std::string_view opcode);

} // namespace tile::sim
