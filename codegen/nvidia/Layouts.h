#pragma once

#include "codegen/gpu/LayoutRules.h"
#include "dialect/Target.h"

namespace tilec::ptx {

constexpr int64_t kWarpgroup = 128;
/// The rows of one wgmma.
constexpr int64_t kWarpgroupRows = 64;

class PtxLayouts final : public LayoutRules {
public:
  PtxLayouts(RoleOp role, const Target &target) : LayoutRules(role), sumsInTensorMemory(target.sumBytes > 0) {}

  /// Warpgroups that have no rows of their own share the columns, or if those cannot be shared, repeat the work.
  Layout ofAccumulator(int64_t rows, int64_t columns) const override;
  Layout ofLeftOperand(MultiplyOp op) const override;
  Layout ofWrite(WriteOp op, const Layout &natural, bool isAnchored) const override;
  std::optional<Layout> ofCopy(CopyOp op) const override;

private:
  Layout ofMatrix(int64_t rows, int64_t columns, bool sharesColumns) const;

  bool sumsInTensorMemory;
};

/// The part of a buffer that a `plain` copy moves at a time.
std::array<int64_t, 2> plainPieceOf(CopyOp op, int64_t threads);
/// That of the piece for a `plain` copy, of the rows for a `gather`, and otherwise of the whole buffer.
Layout layoutOfCopy(CopyOp op, int64_t threads);

} // namespace tilec::ptx
