#pragma once

#include "dialect/Layout.h"
#include "tile/dtype.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <limits>

namespace tilec {
using namespace mlir;

/// An extent that cuts nothing.
constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();
constexpr int64_t kMaxTileRank = 5;

/// Attributes of scf.for.
constexpr llvm::StringLiteral kParallelAttr = "tile.parallel";
constexpr llvm::StringLiteral kLoopNameAttr = "tile.name";

/// An attribute of tile.argument: the texts of the checks or prints that it records.
constexpr llvm::StringLiteral kNotesAttr = "tile.notes";

/// An attribute of tile.load; see tile.launch.
constexpr llvm::StringLiteral kSharedAttr = "tile.shared";

/// Attributes of tile.write and tile.copy. No other core will want the source, so it need not stay in the cache; and
/// the buffer is one of a multiply's scales.
constexpr llvm::StringLiteral kStreamedAttr = "tile.streamed", kScalesAttr = "tile.scales";

/// An attribute of tile.store at the GPU level: the tile leaves through shared memory and TMA.
constexpr llvm::StringLiteral kByTmaAttr = "tile.by_tma";

/// An attribute of matmuls, reductions and loops: which of the call's schedules applies to it.
constexpr llvm::StringLiteral kScheduleAttr = "tile.schedule";

/// An attribute of tile.temporary: it holds zeros when a launch starts, and must do so when the launch ends.
constexpr llvm::StringLiteral kCountersAttr = "tile.counters";

/// An attribute of tile.temporary: each core has its own on chip, at this address.
constexpr llvm::StringLiteral kOnChipAttr = "tile.on_chip";

/// On an addition or a subtraction: the number of an operand that is a product, which need not be rounded.
constexpr llvm::StringLiteral kFusesAttr = "tile.fuses";
/// On a multiplication: a matmul that takes it may round it otherwise than the program does; see tile::Rounding.
constexpr llvm::StringLiteral kApproximateAttr = "tile.approximate";

Type typeOf(MLIRContext *context, tile::DType type);
/// Nothing, for a type that is no element type.
std::optional<tile::DType> dtypeOf(Type type);
/// The bits that an element takes in memory.
int storageBits(Type element);

bool isTileType(Type type);
inline bool isTile(Value value) { return isa<RankedTensorType>(value.getType()); }
inline RankedTensorType tileType(Value tile) { return cast<RankedTensorType>(tile.getType()); }
/// Of a tile or a tensor.
ArrayRef<int64_t> shapeOf(Value value);
Type elementOf(Value value);

/// Tiles have layouts at the GPU level alone.
bool hasLayout(Value tile);
Layout layoutOf(Value tile);
RankedTensorType withLayout(RankedTensorType type, const Layout &layout);
llvm::hash_code hash_value(const Layout &layout); // NOLINT(readability-identifier-naming): LLVM's name.

/// The sizes that a tensor was declared with.
ValueRange sizesOf(Value tensor);
/// The argument or temporary whose memory a tensor is.
Value rootOf(Value tensor);
/// Whether an index is computed from named sizes and constants alone, so that the host knows it before a launch.
bool isHostIndex(Value index);

/// How many elements share a scale of this type, or 0 if it is no type for a scale.
int64_t scaleBlockOf(Type scaleElement);

LogicalResult verifyPointwise(Operation *op);

template <typename ConcreteType> struct Pointwise : OpTrait::TraitBase<ConcreteType, Pointwise> {
  static LogicalResult verifyTrait(Operation *op) { return verifyPointwise(op); }
};

} // namespace tilec

#include "dialect/Dialect.h.inc"
#include "dialect/Enums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/Types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/Attributes.h.inc"
#define GET_OP_CLASSES
#include "dialect/Ops.h.inc"

namespace tilec {

/// The axes of a matmul's operands, for `matmul` and `scaled_mm` alike.
struct MatmulAxes {
  int64_t aRow, aDepth, bDepth, bColumn;

  template <typename OpType> explicit MatmulAxes(OpType op) {
    int64_t last = shapeOf(op.getA()).size() - 1;
    aRow = op.getATrans() ? last : last - 1;
    aDepth = op.getATrans() ? last - 1 : last;
    bDepth = op.getBTrans() ? last : last - 1;
    bColumn = op.getBTrans() ? last - 1 : last;
  }
};

/// A buffer as a part of the whole one that it is a subview of, or is.
struct BufferPart {
  explicit BufferPart(Value buffer);

  TypedValue<BufferType> whole;
  std::array<int64_t, 2> offsets{};
};

/// The value that leaves a reduction unchanged.
TypedAttr identityOf(ReduceKind kind, Type element);
BinaryKind combinerOf(ReduceKind kind);
TypedAttr identityOf(ScanKind kind, Type element);
BinaryKind combinerOf(ScanKind kind);

/// A run of source axes and a run of result axes that hold the same elements in a reshape: [begin, end) of each.
struct ReshapeRun {
  int64_t sourceBegin, sourceEnd, resultBegin, resultEnd;
};
/// The shortest runs, for static shapes of equal size. Axes of size 1 join the run that follows, or the last one.
SmallVector<ReshapeRun> reshapeRuns(ArrayRef<int64_t> source, ArrayRef<int64_t> result);

} // namespace tilec
