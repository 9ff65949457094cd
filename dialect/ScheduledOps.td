// Ops that appear once valid extents are explicit.

def Tile_GuardOp : Tile_Op<"guard", [Pure]> {
  let summary = "The greatest index if 0 <= position < size, and otherwise 0";
  let description = [{ Extents are minima, so this is how a condition empties one. }];
  let arguments = (ins I64:$position, I64:$size);
  let results = (outs I64:$result);
  let assemblyFormat = "$position `,` $size attr-dict";
  let hasFolder = 1;
}

// How a tile's elements map to a tensor's; dialect/Access.h gives both ops one interface.
defvar accessArguments = (ins Variadic<I64>:$offsets, Variadic<I64>:$starts, Variadic<I64>:$extents,
                          Optional<Tile_Tile>:$indices, DenseI64ArrayAttr:$axes,
                          DefaultValuedAttr<I64Attr, "-1">:$indexed_axis,
                          DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$clipped);
defvar accessFormat = [{
  $tensor `[` $offsets `]` (`starts` `[` $starts^ `]`)? `extents` `[` $extents `]` `axes` $axes
  (`at` $indices^ `:` type($indices))?
}];

def Tile_LoadOp : Tile_Op<"load", [AttrSizedOperandSegments]> {
  let summary = "Reads a tile from a tensor";
  let description = [{
    There is an offset and an extent for each axis of the tensor. Axis `d` of the tile runs along tensor axis
    `axes[d]`, or along none if that is -1. An element's **position** along a tensor axis is its coordinate on the
    tile axis that runs along it, divided by that tile axis's `repeats` if given; or its element of `indices` (`i64`,
    broadcast to the tile's shape) on `indexed_axis`; or else 0. It is read from offset + position if every position
    is in [0, extent) and not below its axis's start, and that is then inside the tensor. There is a start for each
    tensor axis in `clipped`. Starts and extents may be negative, or larger than the tile.

    No other element touches memory. Those are 0 if the position is out of range on `indexed_axis` or on one of the
    tensor axes in `zeroed`, and otherwise unspecified; making them all 0 is always right.
  }];
  let arguments = !con((ins Arg<Tile_Tensor, "", [MemRead]>:$tensor), accessArguments,
                       (ins Variadic<I64>:$sizes, DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$repeats,
                        DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$zeroed));
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = !strconcat(accessFormat, [{
    (`sizes` `[` $sizes^ `]`)? attr-dict `:` qualified(type($tensor)) `->` type($result)
  }]);
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store", [AttrSizedOperandSegments]> {
  let summary = "Writes a tile to a tensor";
  let description = [{
    Elements map as for `load`. One is written wherever `load` would read it. `add` and `combiner` are as for
    `assemble`. The indices of elements that must not be written are -1.

    `before` is as for `assemble`. Its only user is a store that follows in the same block, so that the addition is never
    repeated, and each element is stored by the thread that added it.
  }];
  let arguments = !con((ins Tile_Tile:$source, Arg<Tile_Tensor, "", [MemWrite]>:$tensor), accessArguments,
                       (ins UnitAttr:$add, OptionalAttr<DenseI64ArrayAttr>:$hint,
                        DefaultValuedAttr<Tile_ReduceKind, "::tilec::ReduceKind::Sum">:$combiner));
  let results = (outs Optional<Tile_Tile>:$before);
  let assemblyFormat = !strconcat("$source `,`", accessFormat, [{
    attr-dict `:` type($source) `,` qualified(type($tensor)) (`->` type($before)^)?
  }]);
  let hasVerifier = 1;
}

def Tile_MaskOp : Tile_Op<"mask", [Pure, AttrSizedOperandSegments, AllTypesMatch<["source", "result"]>]> {
  let summary = "Replaces with a constant each element that is before a start, or at or past an extent";
  let description = [{
    There is an extent for each axis, and a start for each axis in `clipped`. Either may be negative, or larger than
    the tile.
  }];
  let arguments = (ins Tile_Tile:$source, Variadic<I64>:$extents, Variadic<I64>:$starts, TypedAttrInterface:$value,
                   DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$clipped);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source (`starts` `[` $starts^ `]`)? `[` $extents `]` `(` $value `)` attr-dict `:` type($source)";
  // `starts` is empty, or has one for each axis, which is null where there is none.
  let builders = [OpBuilder<(ins "::mlir::Value":$source, "::mlir::ValueRange":$extents, "::mlir::TypedAttr":$value,
                             CArg<"::llvm::ArrayRef<::mlir::Value>", "{}">:$starts)>];
  let extraClassDeclaration = [{
    /// Null where nothing is cut from the front.
    ::llvm::SmallVector<::mlir::Value> getStartsByAxis();
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_SliceOp : Tile_Op<"slice", [Pure]> {
  let summary = "The part of a tile that starts at a constant position";
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$offsets);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source $offsets attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_SortRunsOp : Tile_Op<"sort_runs", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "Sorts each aligned run of `i64` elements along an axis, from the least to the largest";
  let description = [{
    `run` is a power of two. With `bitonic`, each run is known to rise and then fall. Elements at or past `extent` count
    as the largest `i64`, and so do those that fill up the last run. In a schedule there are only whole runs, and no
    extent.
  }];
  let arguments = (ins Tile_Tile:$source, I64Attr:$axis, I64Attr:$run, Optional<I64>:$extent, UnitAttr:$bitonic);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source `of` $run `along` $axis (`extent` $extent^)? attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def Tile_MeetOp : Tile_Op<"meet"> {
  let summary = "Waits for the other cores of this one's cluster, and sees all that they wrote before";
  let assemblyFormat = "attr-dict";
}

def Tile_ArriveOp : Tile_Op<"arrive"> {
  let summary = "Counts this core among `parts`, and says whether it is the last of them";
  let description = [{
    No core waits. The last sees all that the others wrote before they arrived, and sets the counter back to 0.
  }];
  let arguments = (ins Arg<Tile_Tensor, "", [MemRead, MemWrite]>:$counters, I64:$index, I64:$parts);
  let results = (outs I1:$is_last);
  let assemblyFormat = "$counters `[` $index `]` `of` $parts attr-dict `:` qualified(type($counters))";
}

def Tile_LaunchOp : Tile_Op<"launch", [NoTerminator, SingleBlock, RecursiveMemoryEffects, HasParent<"KernelOp">]> {
  let summary = "Runs its body once on each of a number of cores";
  let description = [{
    The block's argument is the core's number. Cores run in any order, and wait for each other only at a `meet`; a launch
    sees all that earlier ones wrote. Every tile inside has a static shape. From outside, the body uses only tensors, scalar
    arguments, and indices computed from named sizes and constants, as `cores` is.

    Each run of `cluster` cores takes the same path through the body, and its loads that are marked `tile.shared` read
    the same elements, so a target may make one copy for all of them. `schedule` is the launch's own, as the argument
    of that name spells it.
  }];
  let arguments = (ins I64:$cores, DefaultValuedAttr<I64Attr, "1">:$cluster, DefaultValuedStrAttr<StrAttr, "default">:$schedule);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$cores attr-dict-with-keyword $region";
  let hasVerifier = 1;
}
