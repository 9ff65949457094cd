// Computation on tiles. These appear at every level.

def Tile_FullOp : Tile_Op<"full", [Pure]> {
  let summary = "A wholly valid tile of one constant";
  let description = [{ There is one of `sizes` for each `?` of the result, as for `splat` and `iota`. }];
  let arguments = (ins TypedAttrInterface:$value, Variadic<I64>:$sizes);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "`(` $value `)` (`[` $sizes^ `]`)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_SplatOp : Tile_Op<"splat", [Pure]> {
  let summary = "A wholly valid tile of one run-time `i64` or `f32`";
  let arguments = (ins AnyTypeOf<[F32, I64]>:$value, Variadic<I64>:$sizes);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$value (`[` $sizes^ `]`)? attr-dict `:` type($value) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "A wholly valid `i64` tile in which each element is its position along an axis";
  let arguments = (ins I64Attr:$axis, Variadic<I64>:$sizes);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$axis (`[` $sizes^ `]`)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

class Tile_PointwiseOp<string mnemonic> : Tile_Op<mnemonic, [Pure, Tile_Pointwise]> {
  let results = (outs Tile_Tile:$result);
  let hasVerifier = 1;
}

def Tile_UnaryOp : Tile_PointwiseOp<"unary"> {
  let summary = "A function of each element";
  let description = [{
    `neg` and `abs` take floats and integers, and wrap; `not` takes integers and booleans; the rest take floats. Here
    and in `binary` and `compare`, floats are `f32`, `f16` and `bf16`, computed in `f32` and rounded once, and integers
    are `i8`, `ui8`, `i32` and `i64`. `rint` rounds ties to even, and `round` away from zero.
  }];
  let arguments = (ins Tile_UnaryKind:$kind, Tile_Tile:$source);
  let assemblyFormat = "$kind $source attr-dict `:` type($source) `->` type($result)";
}

def Tile_BinaryOp : Tile_PointwiseOp<"binary"> {
  let summary = "A function of each pair of elements of one type";
  let description = [{
    Integers wrap, and divide as indices do. `min` and `max` propagate NaN. `pow` takes floats; `rem` and the shifts
    take integers; `and`, `or` and `xor` take integers and booleans. A shift by a negative count, or by the type's
    width or more, shifts every bit out; `shr` copies the sign of a signed type. A target may fuse a multiplication
    with the addition that follows it. `mul_high` takes integers, and gives the upper half of their exact product;
    `mul_high_unsigned` first reads their bits as unsigned.
  }];
  let arguments = (ins Tile_BinaryKind:$kind, Tile_Tile:$lhs, Tile_Tile:$rhs);
  let assemblyFormat = "$kind $lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)";
}

def Tile_CompareOp : Tile_PointwiseOp<"compare"> {
  let summary = "Compares each pair of elements of one type";
  let description = [{ Only `ne` holds when either is NaN. }];
  let arguments = (ins Tile_Relation:$relation, Tile_Tile:$lhs, Tile_Tile:$rhs);
  let assemblyFormat = "$relation $lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)";
}

def Tile_WhereOp : Tile_PointwiseOp<"where"> {
  let summary = "Picks each element from one of two tiles";
  let arguments = (ins Tile_Tile:$condition, Tile_Tile:$if_true, Tile_Tile:$if_false);
  let assemblyFormat = [{
    $condition `,` $if_true `,` $if_false attr-dict `:` type($condition) `,` type($if_true) `,` type($if_false) `->`
    type($result)
  }];
}

def Tile_CastOp : Tile_PointwiseOp<"cast"> {
  let summary = "Converts each element, with one rounding";
  let description = [{
    Casts to integers, FP8 and FP4 saturate, infinities included. NaN becomes 0 in an integer, +6 in FP4 and NaN in FP8.
    A cast to a boolean tests for nonzero. E8M0 takes the magnitude: code 0 is 2^-127, 255 is NaN, and a tie rounds up.
  }];
  let arguments = (ins Tile_Tile:$source,
                   DefaultValuedAttr<Tile_Rounding, "::tilec::Rounding::NearestEven">:$rounding);
  let assemblyFormat = "$source ($rounding^)? attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Tile_BitcastOp : Tile_PointwiseOp<"bitcast"> {
  let summary = "Reads each element's bits as another type of the same width";
  let description = [{ An `i32` may also stand for a 16-bit float, which is its low half. The other half is then 0. }];
  let arguments = (ins Tile_Tile:$source);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_BroadcastOp : Tile_PointwiseOp<"broadcast"> {
  let summary = "Repeats a tile along its axes of size 1, to a static size";
  let arguments = (ins Tile_Tile:$source);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Tile_TransposeOp : Tile_Op<"transpose", [Pure]> {
  let summary = "Reorders the axes, and the valid box with them";
  let description = [{ Axis `i` of the result is axis `order[i]` of the source. }];
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$order);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source $order attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_ReshapeOp : Tile_Op<"reshape", [Pure]> {
  let summary = "The same elements, in row-major order, in another shape";
  let description = [{
    If only axes of size 1 come or go, the other axes keep their extents, and `?` is allowed; when one of size 1 is
    empty, so is the result's first axis. Otherwise both shapes are static. They are cut into the shortest runs of
    axes that hold equally many elements. In each run, the result's first axis covers the whole slices that lie in
    the source's valid prefix, and its other axes are whole. Below the program level only the first form appears.
  }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
  let extraClassDeclaration = [{ bool changesOnlyUnitAxes(); }];
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure]> {
  let summary = "The sum, largest or least of the valid elements along an axis";
  let description = [{
    The axis stays, with size 1, and is valid. An empty reduction gives the identity: 0, an infinity, or the type's
    limit. The elements are `f32`, `i32` or `i64`, and the order of summation is the target's. `extent` stands for the
    valid box between the program and the scheduled level; in a schedule every element takes part.
  }];
  let arguments = (ins Tile_ReduceKind:$kind, Tile_Tile:$source, I64Attr:$axis, Optional<I64>:$extent);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $kind $source `along` $axis (`extent` $extent^)? attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_ScanOp : Tile_Op<"scan", [Pure, AttrSizedOperandSegments]> {
  let summary = "The running sum, product, largest or least of the valid elements along an axis";
  let description = [{
    The elements are `f32`, `i32` or `i64`, and how they are grouped is the target's choice. A sum may have `factors`,
    of the source's type, and is then the linear recurrence `y = factor * y + source`, in which a `y` of 0 stays 0
    under any factor. The valid box is the intersection of the two's boxes.

    In a schedule every element takes part. The running value starts at `initial` if there is one, and `last` is then
    its value at the end of the axis. Both have size 1 along the axis.
  }];
  let arguments = (ins Tile_ScanKind:$kind, Tile_Tile:$source, Optional<Tile_Tile>:$factors,
                   Optional<Tile_Tile>:$initial, I64Attr:$axis);
  let results = (outs Tile_Tile:$result, Optional<Tile_Tile>:$last);
  let assemblyFormat = [{
    $kind $source (`times` $factors^ `:` type($factors))? (`from` $initial^ `:` type($initial))? `along` $axis
    attr-dict `:` type($source) `->` type($result) (`,` type($last)^)?
  }];
  let hasVerifier = 1;
}

def Tile_MatmulOp : Tile_Op<"matmul", [Pure, AttrSizedOperandSegments]> {
  let summary = "The product of two matrices, summed in `f32`, or `i32` for `i8`";
  let description = [{
    `a` is [M, K], or [K, M] with `a_trans`; `b` is [K, N], or [N, K] with `b_trans`. Leading axes are a batch, and
    broadcast. The sum runs over the K that is valid in both, and the valid box has `a`'s rows and `b`'s columns. Both
    operands have one type. `tf32` lets a target drop the low 13 bits of `f32` operands. `hint` is
    [m0, m1, k0, k1, n0, n1, split_k], in which 0 leaves the choice to the compiler.

    `depth` stands for the valid K between the program and the scheduled level. In a schedule the operands have rank
    2, all of K takes part, and the product is added to `accumulator` if there is one.

    A `scaled_mm` that the target has an instruction for becomes a `matmul` with both scales, whose operands may differ
    in type. While it has a `depth`, each scale is a load that repeats its elements to its operand's shape. In a
    schedule they are loads of [M, blocks] and [N, blocks], with zeros for the blocks past the valid K.
  }];
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Optional<Tile_Tile>:$accumulator, Optional<I64>:$depth,
                   Optional<Tile_Tile>:$scale_a, Optional<Tile_Tile>:$scale_b, UnitAttr:$a_trans, UnitAttr:$b_trans,
                   UnitAttr:$tf32, OptionalAttr<DenseI64ArrayAttr>:$hint);
  let results = (outs Tile_Tile:$result);
  let builders = [OpBuilder<(ins "Type":$type, "Value":$a, "Value":$b, "Value":$accumulator, "Value":$depth,
                                 "bool":$aTrans, "bool":$bTrans, "bool":$tf32, "DenseI64ArrayAttr":$hint), [{
    build($_builder, $_state, type, a, b, accumulator, depth, Value(), Value(), aTrans, bTrans, tf32, hint);
  }]>];
  let assemblyFormat = [{
    $a (`scaled` $scale_a^ `:` type($scale_a))? `,` $b (`scaled` $scale_b^ `:` type($scale_b))?
    (`into` $accumulator^ `:` type($accumulator))? (`depth` $depth^)? attr-dict `:` type($a) `,` type($b) `->`
    type($result)
  }];
  let hasVerifier = 1;
}
