// The GPU level: tiles with layouts, and copies and multiplies that run asynchronously.

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "which thread, and which of its registers, holds each element of a tile";
  let description = [{
    `#tile.layout<2, registers [[2, 1, 1], [2, 0, 2]], threads [[4, 1, 2], [2, 0, 1]]>` has the rank, and then the
    digits of a register's number and of a thread's, each as [size, axis, stride]; see dialect/Layout.h. At the GPU
    level it is the encoding of every tile's type. An operand of a pointwise op has the layout of the result, less the
    axes along which it is repeated.
  }];
  let parameters = (ins "::tilec::Layout":$layout);
  let hasCustomAssemblyFormat = 1;
}

def Tile_ConvertLayoutOp : Tile_Op<"convert_layout", [Pure]> {
  let summary = "The same tile in another layout";
  let description = [{
    It goes through shared memory, unless each thread already holds what it needs, or the source is the result with
    its registers spread over lanes that hold the same elements. That takes only shuffles.
  }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_JoinOp : Tile_Op<"join", [Pure, SameTypeOperands]> {
  let summary = "Tiles side by side along the last axis";
  let arguments = (ins Variadic<Tile_Tile>:$parts);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$parts attr-dict `:` type($parts) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_PinOp : Tile_Op<"pin", [SameOperandsAndResultType]> {
  let summary = "The same tile, which must have been computed by here, so that its operands' registers are free";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
}

def Tile_TriangleOp : Tile_Op<"triangle", [Pure]> {
  let summary = "A mask that is true on one side of a line, as a causal mask is";
  let description = [{
    An element is true if `offset`, plus its position along each axis times that axis's slope, is not negative. The sum
    is exact.
  }];
  let arguments = (ins I64:$offset, DenseI64ArrayAttr:$slopes);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$offset `slopes` $slopes attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_CopyKind : Tile_Enum<"CopyKind", [["Tma", "tma"], ["TmaIfWhole", "tma_if_whole"], ["Gather", "gather"],
    ["Async", "async"], ["Plain", "plain"]]>;

def Tile_CopyOp : Tile_Op<"copy", [AttrSizedOperandSegments]> {
  let summary = "Starts to fill a buffer from a tensor";
  let description = [{
    Elements map as for `load`. With `tma` one thread asks for a whole box, and with `gather` for each four rows. With
    `async` the role's threads copy 16 bytes at a time without using registers, and with `plain` they load and store.
    `tma_if_whole` is `tma` where no element has to be zeroed, and otherwise `async`.
  }];
  let arguments = !con((ins Tile_CopyKind:$kind, Arg<Tile_Tensor, "", [MemRead]>:$tensor), accessArguments,
                       (ins DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$zeroed,
                        Arg<Tile_Buffer, "", [MemWrite]>:$buffer));
  let results = (outs Tile_Token:$token);
  let assemblyFormat = !strconcat("$kind", accessFormat, [{
    `to` $buffer attr-dict `:` qualified(type($tensor)) `,` qualified(type($buffer))
  }]);
  let hasVerifier = 1;
}

def Tile_StartMultiplyOp : Tile_MultiplyBase<"start_multiply"> {
  let summary = "A `multiply` that runs while its warps go on";
  let description = [{
    Multiplies end in the order in which they start. Until this one has, its operands must not change, and its result
    may only be another's accumulator, be carried by a loop, or pass through an `await`.
  }];
  let arguments = factors;
  let results = (outs Tile_Tile:$result, Tile_Token:$token);
  let assemblyFormat = factorsFormat # typesFormat;
}

def Tile_AwaitOp : Tile_Op<"await", [AllTypesMatch<["tiles", "results"]>]> {
  let summary = "Waits for the multiply that gave a token, and gives the results of those that have thus ended";
  let description = [{ `pending` multiplies whose tokens are used have started since that one, and may go on. }];
  let arguments = (ins Tile_Token:$token, Variadic<Tile_Tile>:$tiles, DefaultValuedAttr<I64Attr, "0">:$pending);
  let results = (outs Variadic<Tile_Tile>:$results);
  let assemblyFormat = "$token (`for` $tiles^ `:` type($tiles))? attr-dict (`->` type($results)^)?";
}

def Tile_NoTokenOp : Tile_Op<"no_token", [Pure]> {
  let summary = "A token that stands for nothing, which a loop's first iteration awaits";
  let results = (outs Tile_Token:$token);
  let assemblyFormat = "attr-dict";
}

def Tile_TakeTurnOp : Tile_Op<"take_turn"> {
  let summary = "Waits until the role's other warpgroup has passed the turn; the first warpgroup starts with it";
  let assemblyFormat = "attr-dict";
}

def Tile_PassTurnOp : Tile_Op<"pass_turn"> {
  let summary = "Gives the turn to the role's other warpgroup";
  let assemblyFormat = "attr-dict";
}

def Tile_GroupOp : Tile_Op<"group", [Pure]> {
  let summary = "The number of this thread's group in its role";
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_DealOp : Tile_Op<"deal"> {
  let summary = "Deals `count` iterations round the groups of a role, and gives the first that falls to this group";
  let description = [{ It starts with the group after the one that the last deal ended with. }];
  let arguments = (ins I64:$count);
  let results = (outs I64:$first);
  let assemblyFormat = "$count attr-dict";
}

def Tile_SumGroupsOp : Tile_Op<"sum_groups", [SameOperandsAndResultType]> {
  let summary = "The sum of what each group of a role gives, in the groups' order";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
}

def Tile_WarpMaxOp : Tile_Op<"warp_max"> {
  let summary = "The greatest bits, as an unsigned number, of the elements that this thread's warp holds";
  let description = [{ The elements have at most 8 bits. }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs I64:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}
