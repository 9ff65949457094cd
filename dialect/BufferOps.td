// The buffer level: on-chip memory, and roles that hand it to each other.

def Tile_Buffer : TypeDef<Tile_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "matrix in on-chip memory";
  let description = [{
    `!tile.buffer<128, 64, bf16, contiguous 1>`. With `, padded 8` each element takes that many bits, though it has
    fewer. The target decides how it is laid out beyond that.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, "::mlir::Type":$elementType, "int64_t":$contiguousAxis,
                    DefaultValuedParameter<"int64_t", "0">:$paddedBits);
  let builders = [TypeBuilder<(ins "int64_t":$rows, "int64_t":$columns, "::mlir::Type":$elementType,
                                   "int64_t":$contiguousAxis), [{
    return $_get($_ctxt, rows, columns, elementType, contiguousAxis, int64_t(0));
  }]>];
  let assemblyFormat = [{
    `<` $rows `,` $columns `,` $elementType `,` `contiguous` $contiguousAxis (`,` `padded` $paddedBits^)? `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// Every buffer starts at a multiple of this, and its size is rounded up to it.
    static constexpr int64_t kAlignment = 1024;
    int64_t getSize(int64_t axis) const { return axis == 0 ? getRows() : getColumns(); }
    int64_t getElementBits() const { return std::max<int64_t>(storageBits(getElementType()), getPaddedBits()); }
    int64_t getBytes() const { return llvm::alignTo(getRows() * getColumns() * getElementBits() / 8, kAlignment); }
  }];
}

def Tile_Ring : TypeDef<Tile_Dialect, "Ring"> {
  let mnemonic = "ring";
  let summary = "ring of slots between two roles";
}

def Tile_Engine : Tile_Enum<"Engine", [["Load", "load"], ["Compute", "compute"], ["Matrix", "matrix"]]>;

def Tile_RoleOp : Tile_Op<"role", [NoTerminator, SingleBlock, NoRegionArguments, RecursiveMemoryEffects,
                                     HasParent<"LaunchOp">]> {
  let summary = "Part of a core's work, which runs on one engine alongside the other roles";
  let description = [{
    At the GPU level it has `threads`, each with `registers` (0 leaves those as the block started). With several
    `groups`, each has that many threads and runs the whole body, and slot s of each ring belongs to group s % `groups`.
  }];
  let arguments = (ins Tile_Engine:$engine, DefaultValuedAttr<I64Attr, "0">:$threads,
                   DefaultValuedAttr<I64Attr, "1">:$groups, DefaultValuedAttr<I64Attr, "0">:$registers);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$engine attr-dict-with-keyword $region";
}

def Tile_BufferOp : Tile_Op<"buffer", [Pure]> {
  let summary = "The buffer at an address of on-chip memory";
  let arguments = (ins I64Attr:$address);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = "$address attr-dict `:` qualified(type($result))";
}

def Tile_SubviewOp : Tile_Op<"subview", [Pure]> {
  let summary = "The part of a buffer that starts at a row and a column";
  let arguments = (ins Tile_Buffer:$source, DenseI64ArrayAttr:$offsets);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = "$source $offsets attr-dict `:` qualified(type($source)) `->` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_Token : TypeDef<Tile_Dialect, "Token"> {
  let mnemonic = "token";
  let summary = "stands for the end of an asynchronous copy or multiply";
}

def Tile_RingOp : Tile_Op<"ring", [HasParent<"LaunchOp">]> {
  let summary = "A ring of `depth` slots of on-chip memory, from one role to another";
  let description = [{
    The producer acquires a slot, fills it and commits it. The consumer waits for it, reads it and releases it. Both take
    the slots in order, and see the same buffers in each, one after another from the slot's start.

    It runs from the `load` engine to the `compute` engine unless it says otherwise. One from the `matrix` engine holds
    sums, and its address is in that engine's own memory. So is that of one `in_sum_memory`, which holds left operands
    for it. Where a launch has no `load` or `matrix` role, the `compute`
    role plays that part too.
  }];
  let arguments = (ins I64Attr:$address, I64Attr:$slot_bytes, I64Attr:$depth,
                   DefaultValuedAttr<Tile_Engine, "::tilec::Engine::Load">:$producer,
                   DefaultValuedAttr<Tile_Engine, "::tilec::Engine::Compute">:$consumer, UnitAttr:$in_sum_memory);
  let results = (outs Tile_Ring:$result);
  let assemblyFormat = [{
    $depth `slots` `of` $slot_bytes `at` $address (`from` $producer^)? (`to` $consumer^)? attr-dict
  }];
  let extraClassDeclaration = [{
    bool isInMatrixUnit() { return getInSumMemory() || getProducer() == Engine::Matrix; }
  }];
  let hasVerifier = 1;
}

class Tile_TakeSlotOp<string mnemonic> : Tile_Op<mnemonic> {
  let arguments = (ins Tile_Ring:$ring);
  let results = (outs Variadic<Tile_Buffer>:$buffers);
  let assemblyFormat = "$ring attr-dict `:` type($buffers)";
}

def Tile_AcquireOp : Tile_TakeSlotOp<"acquire"> { let summary = "Waits until the next slot is free"; }

def Tile_CommitOp : Tile_Op<"commit"> {
  let summary = "Hands over the slot that was acquired last, once its copies have landed";
  let arguments = (ins Tile_Ring:$ring, Variadic<Tile_Token>:$copies);
  let assemblyFormat = "$ring (`after` $copies^)? attr-dict";
}

def Tile_WaitOp : Tile_TakeSlotOp<"wait"> { let summary = "Waits until the next slot is full"; }

def Tile_ReleaseOp : Tile_Op<"release"> {
  let summary = "Frees the oldest slot that the consumer holds, unless a condition is false";
  let arguments = (ins Tile_Ring:$ring, Optional<I1>:$condition);
  let builders = [OpBuilder<(ins "Value":$ring), [{ build($_builder, $_state, ring, Value()); }]>];
  let assemblyFormat = "$ring (`if` $condition^)? attr-dict";
}

def Tile_WriteOp : Tile_Op<"write"> {
  let summary = "Fills a buffer with a tile";
  let description = [{
    In a `load` role the tile is the result of a `load`, and the two become one `copy` at the GPU level.
  }];
  let arguments = (ins Tile_Tile:$source, Arg<Tile_Buffer, "", [MemWrite]>:$buffer);
  let assemblyFormat = "$source `,` $buffer attr-dict `:` type($source) `,` qualified(type($buffer))";
  let hasVerifier = 1;
}

def Tile_FetchOp : Tile_Op<"fetch"> {
  let summary = "Reads a tile from a buffer";
  let description = [{
    Along an axis on which the tile is longer than the buffer, each element is repeated to fill it. With `shift`, the
    buffer is the start of lines of 16 bytes, and is moved along them by so many elements, a multiple of its length.
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$buffer, Optional<I64>:$shift);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$buffer (`shift` $shift^)? attr-dict `:` qualified(type($buffer)) `->` type($result)";
  let hasVerifier = 1;
}

class Tile_MultiplyBase<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat([DeclareOpInterfaceMethods<MemoryEffectsOpInterface>], traits)> {
  dag factors = (ins AnyTypeOf<[Tile_Buffer, Tile_Tile]>:$a, Tile_Buffer:$b, Optional<Tile_Tile>:$accumulator,
                 UnitAttr:$a_trans, UnitAttr:$b_trans, UnitAttr:$tf32);
  string factorsFormat = "$a `,` $b (`into` $accumulator^ `:` type($accumulator))?";
  string typesFormat = "attr-dict `:` type($a) `,` qualified(type($b)) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_MultiplyOp : Tile_MultiplyBase<"multiply", [AttrSizedOperandSegments]> {
  let summary = "A `matmul` whose right operand and scales, and perhaps its left operand, are in buffers";
  let arguments = !con(factors, (ins Optional<Tile_Buffer>:$scale_a, Optional<Tile_Buffer>:$scale_b));
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = factorsFormat # [{
    (`scaled` $scale_a^ `,` $scale_b `:` qualified(type($scale_a)) `,` qualified(type($scale_b)))?
  }] # typesFormat;
}

def Tile_AccumulateOp : Tile_Op<"accumulate", [AttrSizedOperandSegments]> {
  let summary = "A `matmul` of buffers, into a sum that the matrix engine keeps";
  let description = [{
    The result replaces what `sum` holds, or is added to it if `started`. `f32` operands lose their low 13 bits.

    With `paired`, the two cores of a cluster make one multiply. Each has its own `a`, `sum` and scales, but only half
    of the columns of `b`: the first core has the first half.
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$a, Arg<Tile_Buffer, "", [MemRead]>:$b,
                   Arg<Tile_Buffer, "", [MemRead, MemWrite]>:$sum, I1:$started,
                   Arg<Optional<Tile_Buffer>, "", [MemRead]>:$scale_a,
                   Arg<Optional<Tile_Buffer>, "", [MemRead]>:$scale_b, UnitAttr:$a_trans, UnitAttr:$b_trans,
                   UnitAttr:$paired);
  let assemblyFormat = [{
    $a (`scaled` $scale_a^ `:` qualified(type($scale_a)))? `,` $b (`scaled` $scale_b^ `:` qualified(type($scale_b)))?
    `into` $sum `started` $started attr-dict `:` qualified(type($a)) `,` qualified(type($b)) `->` qualified(type($sum))
  }];
  let hasVerifier = 1;
}

def Tile_CollectOp : Tile_Op<"collect"> {
  let summary = "Reads a sum from the matrix engine's memory";
  let description = [{ It counts as zeros unless `started`. It is added to `addend` if there is one. }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$sum, I1:$started, Optional<Tile_Tile>:$addend);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $sum `started` $started (`onto` $addend^ `:` type($addend))? attr-dict `:` qualified(type($sum)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_BarrierOp : Tile_Op<"barrier"> {
  let summary = "Orders what a role did to memory before it with what the role does after";
  let assemblyFormat = "attr-dict";
}
