#include "codegen/ascend/CubeCore.h"

namespace tilec::ascend {
namespace {

/// The largest multiple of `unit` that divides a size and is at most `wanted`, or else `unit`.
int64_t pieceOf(int64_t size, int64_t unit, int64_t wanted) {
  int64_t piece = std::max(std::min(wanted, size) / unit, int64_t{1}) * unit;
  while (size % piece != 0)
    piece -= unit;
  return piece;
}

/// What a move that transposes needs its extents to be multiples of.
int64_t unitOf(DType type) { return std::max(256 / tile::bit_width(type), 16); }

void remarkOnHint(Location loc, const char *axis, int64_t taken, int64_t hint, int64_t fetched) {
  if (hint > 0 && taken != hint && (hint < fetched || taken < fetched))
    emitRemark(loc) << "Ascend multiplies " << taken << " along " << axis << " at a time for the hint of " << hint;
}

} // namespace

void emitCubeCore(Core &core, const Partition &partition) { CubeCore(core, partition).run(); }

void CubeCore::emitTileOp(Operation *op) {
  auto isMultiplied = [](OpOperand &use) { return isa<MatmulOp>(use.getOwner()) && use.getOperandNumber() < 2; };
  if (auto matmul = dyn_cast<MatmulOp>(op))
    emitMatmul(matmul);
  else if (auto storing = dyn_cast<StoreOp>(op))
    store(storing);
  else if (auto loading = dyn_cast<LoadOp>(op); loading && llvm::any_of(op->getUses(), isMultiplied))
    matrices[loading] = load(loading);
  else if (markerOf(op) == Marker::Start)
    start(op);
  else if (markerOf(op) == Marker::Give)
    give(op->getOperand(0));
  else if (markerOf(op) == Marker::Receive)
    receive(op->getResults());
}

void CubeCore::startCarrying(Operation *control) {
  if (auto loop = dyn_cast<scf::ForOp>(control))
    for (auto [first, carried, result] : llvm::zip(loop.getInitArgs(), loop.getRegionIterArgs(), loop.getResults()))
      if (isTile(first)) {
        Accumulator sums = accumulators.at(first);
        accumulators[carried] = sums;
        accumulators[result] = sums;
      }
}

void CubeCore::start(Operation *op) {
  Value sum = op->getResult(0);
  int64_t rows = shapeOf(sum)[0], columns = shapeOf(sum)[1];
  Accumulator sums{dtypeOfTile(sum), rows, columns, rows, columns, core.allocate(Space::L0C, countOf(sum) * 4)};
  if (auto hint = op->getAttrOfType<DenseI64ArrayAttr>(kHintAttr)) {
    int64_t unit = 16;
    LaunchOp(*partition.cube).walk([&](MatmulOp matmul) { unit = std::max(unit, unitOf(dtypeOfTile(matmul.getA()))); });
    sums.pieceRows = pieceOf(rows, unit, hint[0] ? hint[0] : rows);
    sums.pieceColumns = pieceOf(columns, unit, hint[4] ? hint[4] : columns);
    remarkOnHint(op->getLoc(), "M", sums.pieceRows, hint[0], rows);
    remarkOnHint(op->getLoc(), "N", sums.pieceColumns, hint[4], columns);
  }
  auto bias = op->getNumOperands() ? op->getOperand(0).getDefiningOp<LoadOp>() : nullptr;
  // A2's table takes no bf16, so there the bias is the first product: ones, times itself above rows of zeros.
  bool isProduct = bias && !core.chip.isA5 && elementOf(bias).isBF16();
  if (isProduct) {
    Product product{allocateMatrix(DType::bf16, rows, 16), allocateMatrix(DType::bf16, 16, columns)};
    fillL1(product.left.buffer, "0x3F80");
    loadRow(bias, product.right.view());
    multiply(product, sums, core.boolean(true));
  } else if (bias) {
    Matrix row = allocateMatrix(dtypeOfTile(bias), 1, static_cast<int64_t>(llvm::alignTo(columns, 32)));
    TileRef inL1{"L1Row", spellingOf(row.type), 1, row.columns, row.buffer};
    loadRow(bias, inL1);
    sums.bias = core.allocate(Space::Bias, row.columns * 4);
    core.issue(Pipe::MTE1, "TMOV", {TileRef{"BiasRow", spellingOf(sums.type), 1, row.columns, sums.bias}, inL1});
  }
  accumulators[sum] = sums;
  scalars.map(sum, core.boolean(!isProduct).get());
}

void CubeCore::emitMatmul(MatmulOp op) {
  Product product{matrices.at(op.getA()), matrices.at(op.getB()), {}, op.getHint() ? (*op.getHint())[2] : 0};
  product.left.isTransposed ^= op.getATrans();
  product.right.isTransposed ^= op.getBTrans();
  std::optional<Number> receivesScales;
  if (Value left = op.getScaleA(), right = op.getScaleB(); left) {
    receivesScales = sendsScales(left, right);
    Number slot =
        core.valueWhen(*receivesScales, b.getI64Type(), [&] { return takeSlot(partition.scales, Pipe::MTE1); });
    product.scales = {loadScales(left.getDefiningOp<LoadOp>(), true, *receivesScales ^ 1),
                      loadScales(right.getDefiningOp<LoadOp>(), false, *receivesScales ^ 1)};
    for (auto [scales, address] : llvm::zip(*product.scales, std::array{slot, slot + countOf(left)}))
      (scales.buffer ? scales.elsewhere : scales.offset) = core.index(-1).unless(*receivesScales, address);
  }
  Accumulator sums = accumulators.at(op.getAccumulator());
  multiply(product, sums, scalar(op.getAccumulator()));
  if (receivesScales)
    core.when(*receivesScales, [&] { passSlot(partition.scales, Pipe::MTE1); });
  if (!product.left.buffer || !product.right.buffer)
    passSlot(partition.operands, Pipe::MTE1);
  accumulators[op] = sums;
  scalars.map(op.getResult(), core.boolean(false).get());
}

void CubeCore::forEachPiece(const Accumulator &sums, function_ref<void(TileRef, Number, Number)> body) {
  core.loop(core.index(0), core.index(sums.rows), core.index(sums.pieceRows), [&](Number row) {
    core.loop(core.index(0), core.index(sums.columns), core.index(sums.pieceColumns), [&](Number column) {
      body({"TileAcc", spellingOf(sums.type), sums.pieceRows, sums.pieceColumns, sums.buffer,
            (row * sums.columns + column * sums.pieceRows) * 4},
           row, column);
    });
  });
}

void CubeCore::multiply(const Product &product, const Accumulator &sums, Number isFirst) {
  const Matrix &left = product.left, &right = product.right;
  auto inL1 = [](const Matrix &matrix) {
    return matrix.isTransposed
               ? TileRef{"L1Zn", spellingOf(matrix.type), matrix.columns, matrix.rows, matrix.buffer, matrix.offset}
               : TileRef{"L1Nz", spellingOf(matrix.type), matrix.rows, matrix.columns, matrix.buffer, matrix.offset};
  };
  // Two steps are in L0 at once.
  int64_t bits = tile::bit_width(left.type), depth = inL1(left).columns, m = sums.pieceRows, n = sums.pieceColumns;
  int64_t room = core.chip.bytesOf(Space::L0A) / 2 * 8 / bits / std::max(m, n);
  int64_t k = pieceOf(depth, product.scales ? 64 : unitOf(left.type),
                      product.depthHint ? std::min(product.depthHint, room) : room);
  remarkOnHint(b.getLoc(), "K", k, product.depthHint, depth);

  forEachPiece(sums, [&](TileRef piece, Number row, Number column) {
    core.loop(core.index(0), core.index(depth), core.index(k), [&](Number step) {
      TileRef a{"TileLeft", spellingOf(left.type), m, k, core.allocate(Space::L0A, m * k * bits / 8)};
      TileRef c{"TileRight", spellingOf(right.type), k, n, core.allocate(Space::L0B, k * n * bits / 8)};
      SmallVector<Argument> operands{a, c};
      core.group([&] {
        core.issue(Pipe::MTE1, "TEXTRACT", {a, inL1(left), row.get(), step.get()});
        core.issue(Pipe::MTE1, "TEXTRACT", {c, inL1(right), step.get(), column.get()});
        if (!product.scales)
          return;
        TileRef ofLeft{"TileLeftScale", "float8_e8m0_t", m, k / 32, a.buffer},
            ofRight{"TileRightScale", "float8_e8m0_t", k / 32, n, c.buffer};
        ofLeft.holdsScales = ofRight.holdsScales = true;
        core.issue(Pipe::MTE1, "TEXTRACT", {ofLeft, (*product.scales)[0], row.get(), (step >> 5).get()});
        core.issue(Pipe::MTE1, "TEXTRACT", {ofRight, (*product.scales)[1], (step >> 5).get(), column.get()});
        operands = {a, ofLeft, c, ofRight};
      });
      auto issue = [&](bool adds) {
        SmallVector<Argument> arguments(1 + adds, piece);
        arguments.append(operands);
        if (!adds && sums.bias)
          arguments.push_back(TileRef{"BiasRow", piece.element, 1, n, sums.bias, column * 4});
        core.issue(Pipe::M,
                   product.scales ? "TMATMUL_MX"
                   : adds         ? "TMATMUL_ACC"
                   : sums.bias    ? "TMATMUL_BIAS"
                                  : "TMATMUL",
                   arguments);
      };
      core.group([&] { core.when(isFirst & step.equals(0), [&] { issue(false); }, [&] { issue(true); }); });
    });
  });
}

const CubeCore::Accumulator &CubeCore::finished(Value sum) {
  const Accumulator &sums = accumulators.at(sum);
  core.when(scalar(sum), [&] {
    DType type = sums.type == DType::i32 ? DType::i8 : DType::f16;
    Product zeros{allocateMatrix(type, sums.rows, unitOf(type)), allocateMatrix(type, sums.columns, unitOf(type))};
    zeros.right.isTransposed = true;
    fillL1(zeros.left.buffer, "0");
    fillL1(zeros.right.buffer, "0");
    multiply(zeros, sums, core.boolean(true));
  });
  return sums;
}

} // namespace tilec::ascend
