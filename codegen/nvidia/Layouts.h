#pragma once

#include "codegen/gpu/LayoutRules.h"
#include "dialect/Target.h"

namespace tilec::ptx {

constexpr int64_t kWarpgroup = 128;
/// The rows of one wgmma.
constexpr int64_t kWarpgroupRows = 64;

/// Where warps read both operands for themselves, any order of K will do. A thread then takes this many neighbours of a
/// left operand that it dequantises, in place of pairs, and so reads whole words.
constexpr int64_t kLongRun = 16;

class PtxLayouts final : public LayoutRules {
public:
  PtxLayouts(RoleOp role, const Target &target);

  Layout ofAccumulator(int64_t rows, int64_t columns) const override;
  Layout ofProduct(MultiplyOp op) const override;
  Layout ofLeftOperand(MultiplyOp op) const override;
  Layout ofWrite(WriteOp op, const Layout &natural, bool isAnchored) const override;
  bool spreadsLoad(LoadOp op, const Layout &wanted) const override;
  std::optional<Layout> ofCopy(CopyOp op) const override;

  /// Each warp has 16 rows, or several times that if the warps are too few. Warpgroups that have none of their own
  /// share the columns, or else repeat the work.
  Layout byWholeRows(int64_t rows, int64_t columns, bool sharesColumns) const;

private:
  bool sumsInTensorMemory, multipliesByWarps, hasFewColumns, keepsRowsWhole;
};

/// The part of a buffer that a `plain` copy moves at a time.
std::array<int64_t, 2> plainPieceOf(CopyOp op, int64_t threads);
/// That of the piece for a `plain` copy, of the rows for a `gather`, and otherwise of the whole buffer.
Layout layoutOfCopy(CopyOp op, int64_t threads);

} // namespace tilec::ptx
