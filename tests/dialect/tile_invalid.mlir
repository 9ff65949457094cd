// RUN: tilec opt %s --split-input-file --verify-diagnostics

tile.kernel "k" {
  // expected-error @below {{must be tile of rank 5 or less, with positive sizes}}
  %0 = tile.full(1.0 : f32) : tensor<0xf32>
}

// -----

tile.kernel "k" {
  // expected-error @below {{the value has element type 'f16', but needs 'f32'}}
  %0 = tile.full(1.0 : f16) : tensor<4xf32>
}

// -----

tile.kernel "k" {
  // expected-error @below {{has 0 sizes, but needs 1}}
  %0 = tile.full(1.0 : f32) : tensor<?xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %p = tile.scalar "p" of i64 : i64
  // expected-error @below {{needs sizes that are computed from named sizes and constants}}
  %0 = tile.splat %c4[%p] : i64 -> tensor<?xi64>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  // expected-error @below {{the value has element type 'i64', but needs 'f32'}}
  %0 = tile.splat %c4 : i64 -> tensor<4xf32>
}

// -----

tile.kernel "k" {
  // expected-error @below {{the result has element type 'i32', but needs 'i64'}}
  %0 = tile.iota 0 : tensor<4xi32>
}

// -----

tile.kernel "k" {
  // expected-error @below {{axis 1 is outside rank 1}}
  %0 = tile.iota 1 : tensor<4xi64>
}

// -----

tile.kernel "k" {
  %i32_4 = tile.full(1 : i32) : tensor<4xi32>
  // expected-error @below {{exp does not take 'i32'; cast it first}}
  %0 = tile.unary exp %i32_4 : tensor<4xi32> -> tensor<4xi32>
}

// -----

tile.kernel "k" {
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{the result has element type 'f16', but needs 'f32'}}
  %0 = tile.unary neg %f32_4 : tensor<4xf32> -> tensor<4xf16>
}

// -----

tile.kernel "k" {
  %e4_4 = tile.full(1.0 : f8E4M3FN) : tensor<4xf8E4M3FN>
  // expected-error @below {{add does not take 'f8E4M3FN'; cast it first}}
  %0 = tile.binary add %e4_4, %e4_4 : tensor<4xf8E4M3FN>, tensor<4xf8E4M3FN> -> tensor<4xf8E4M3FN>
}

// -----

tile.kernel "k" {
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  %f16_4 = tile.full(1.0 : f16) : tensor<4xf16>
  // expected-error @below {{the right operand has element type 'f16', but needs 'f32'}}
  %0 = tile.binary add %f32_4, %f16_4 : tensor<4xf32>, tensor<4xf16> -> tensor<4xf32>
}

// -----

tile.kernel "k" {
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  %f32_8 = tile.full(1.0 : f32) : tensor<8xf32>
  // expected-error @below {{cannot broadcast 'tensor<8xf32>' to 'tensor<4xf32>'}}
  %0 = tile.binary add %f32_4, %f32_8 : tensor<4xf32>, tensor<8xf32> -> tensor<4xf32>
}

// -----

tile.kernel "k" {
  %f32_1 = tile.full(1.0 : f32) : tensor<1xf32>
  // expected-error @below {{gives 'tensor<1xf32>', not 'tensor<4xf32>'}}
  %0 = tile.binary add %f32_1, %f32_1 : tensor<1xf32>, tensor<1xf32> -> tensor<4xf32>
}

// -----

tile.kernel "k" {
  %i1_4 = tile.full(true) : tensor<4xi1>
  // expected-error @below {{lt does not take 'i1'; cast it first}}
  %0 = tile.compare lt %i1_4, %i1_4 : tensor<4xi1>, tensor<4xi1> -> tensor<4xi1>
}

// -----

tile.kernel "k" {
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{the result has element type 'f32', but needs 'i1'}}
  %0 = tile.compare eq %f32_4, %f32_4 : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
}

// -----

tile.kernel "k" {
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{the condition has element type 'f32', but needs 'i1'}}
  %0 = tile.where %f32_4, %f32_4, %f32_4 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
}

// -----

tile.kernel "k" {
  %i1_4 = tile.full(true) : tensor<4xi1>
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  %f16_4 = tile.full(1.0 : f16) : tensor<4xf16>
  // expected-error @below {{the second choice has element type 'f16', but needs 'f32'}}
  %0 = tile.where %i1_4, %f32_4, %f16_4 : tensor<4xi1>, tensor<4xf32>, tensor<4xf16> -> tensor<4xf32>
}

// -----

tile.kernel "k" {
  %f32_1 = tile.full(1.0 : f32) : tensor<1xf32>
  // expected-error @below {{gives 'tensor<1xf16>', not 'tensor<4xf16>'}}
  %0 = tile.cast %f32_1 : tensor<1xf32> -> tensor<4xf16>
}

// -----

tile.kernel "k" {
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{needs types of one width, or i32 and a 16-bit float, not 'f32' and 'f16'}}
  %0 = tile.bitcast %f32_4 : tensor<4xf32> -> tensor<4xf16>
}

// -----

tile.kernel "k" {
  %f32_1 = tile.full(1.0 : f32) : tensor<1xf32>
  // expected-error @below {{gives 'tensor<1xf32>', not 'tensor<?xf32>'}}
  %0 = tile.broadcast %f32_1 : tensor<1xf32> -> tensor<?xf32>
}

// -----

tile.kernel "k" {
  %f32_4x8 = tile.full(1.0 : f32) : tensor<4x8xf32>
  // expected-error @below {{needs an order that names each of the 2 axes once}}
  %0 = tile.transpose %f32_4x8 [0, 0] : tensor<4x8xf32> -> tensor<4x4xf32>
}

// -----

tile.kernel "k" {
  %f32_4x8 = tile.full(1.0 : f32) : tensor<4x8xf32>
  // expected-error @below {{gives 'tensor<8x4xf32>', not 'tensor<4x8xf32>'}}
  %0 = tile.transpose %f32_4x8 [1, 0] : tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %f32_1 = tile.full(1.0 : f32) : tensor<1xf32>
  // expected-error @below {{cannot give rank 0, which has no extent to keep}}
  %0 = tile.reshape %f32_1 : tensor<1xf32> -> tensor<f32>
}

// -----

tile.kernel "k" {
  %f32_4x8 = tile.full(1.0 : f32) : tensor<4x8xf32>
  // expected-error @below {{needs static shapes with equally many elements, not 'tensor<4x8xf32>' and 'tensor<8xf32>'}}
  %0 = tile.reshape %f32_4x8 : tensor<4x8xf32> -> tensor<8xf32>
}

// -----

tile.kernel "k" {
  %f16_4 = tile.full(1.0 : f16) : tensor<4xf16>
  // expected-error @below {{takes f32, i32 or i64, not 'f16'}}
  %0 = tile.reduce sum %f16_4 along 0 : tensor<4xf16> -> tensor<1xf16>
}

// -----

tile.kernel "k" {
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{axis 1 is outside rank 1}}
  %0 = tile.reduce sum %f32_4 along 1 : tensor<4xf32> -> tensor<1xf32>
}

// -----

tile.kernel "k" {
  %f32_4x8 = tile.full(1.0 : f32) : tensor<4x8xf32>
  // expected-error @below {{gives 'tensor<4x1xf32>', not 'tensor<4xf32>'}}
  %0 = tile.reduce max %f32_4x8 along 1 : tensor<4x8xf32> -> tensor<4xf32>
}

// -----

tile.kernel "k" {
  %i32_4x4 = tile.full(1 : i32) : tensor<4x4xi32>
  // expected-error @below {{does not multiply 'i32'}}
  %0 = tile.matmul %i32_4x4, %i32_4x4 : tensor<4x4xi32>, tensor<4x4xi32> -> tensor<4x4xi32>
}

// -----

tile.kernel "k" {
  %f16_4x4 = tile.full(1.0 : f16) : tensor<4x4xf16>
  %f32_4x4 = tile.full(1.0 : f32) : tensor<4x4xf32>
  // expected-error @below {{the right operand has element type 'f32', but needs 'f16'}}
  %0 = tile.matmul %f16_4x4, %f32_4x4 : tensor<4x4xf16>, tensor<4x4xf32> -> tensor<4x4xf32>
}

// -----

tile.kernel "k" {
  %f16_4x4 = tile.full(1.0 : f16) : tensor<4x4xf16>
  // expected-error @below {{the result has element type 'f16', but needs 'f32'}}
  %0 = tile.matmul %f16_4x4, %f16_4x4 : tensor<4x4xf16>, tensor<4x4xf16> -> tensor<4x4xf16>
}

// -----

tile.kernel "k" {
  %f32_4x4 = tile.full(1.0 : f32) : tensor<4x4xf32>
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{needs an accumulator of the result's type}}
  %0 = tile.matmul %f32_4x4, %f32_4x4 into %f32_4 : tensor<4xf32> : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
}

// -----

tile.kernel "k" {
  %f32_4x4 = tile.full(1.0 : f32) : tensor<4x4xf32>
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{needs operands of one rank, at least 2, not 2 and 1}}
  %0 = tile.matmul %f32_4x4, %f32_4 : tensor<4x4xf32>, tensor<4xf32> -> tensor<4xf32>
}

// -----

tile.kernel "k" {
  %f32_4x8 = tile.full(1.0 : f32) : tensor<4x8xf32>
  // expected-error @below {{has operands that differ in K: 8 and 4}}
  %0 = tile.matmul %f32_4x8, %f32_4x8 : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %f32_4x4 = tile.full(1.0 : f32) : tensor<4x4xf32>
  // expected-error @below {{needs a hint of 7 numbers, none negative}}
  %0 = tile.matmul %f32_4x4, %f32_4x4 {hint = array<i64: 64>} : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
}

// -----

tile.kernel "k" {
  %f32_2x4x4 = tile.full(1.0 : f32) : tensor<2x4x4xf32>
  %f32_3x4x4 = tile.full(1.0 : f32) : tensor<3x4x4xf32>
  // expected-error @below {{has operands that differ in a batch size: 2 and 3}}
  %0 = tile.matmul %f32_2x4x4, %f32_3x4x4 : tensor<2x4x4xf32>, tensor<3x4x4xf32> -> tensor<2x4x4xf32>
}

// -----

tile.kernel "k" {
  %f32_4x8 = tile.full(1.0 : f32) : tensor<4x8xf32>
  // expected-error @below {{gives 'tensor<4x4xf32>', not 'tensor<8x8xf32>'}}
  %0 = tile.matmul %f32_4x8, %f32_4x8 {b_trans} : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<8x8xf32>
}

// -----

tile.kernel "k" {
  %x = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{takes factors only for a sum, and of the source's type}}
  %0 = tile.scan max %x times %x : tensor<4xf32> along 0 : tensor<4xf32> -> tensor<4xf32>
}

// -----

tile.kernel "k" {
  %x = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{needs both an initial and a last value, each like one slice of the source, or neither}}
  %0, %1 = tile.scan sum %x along 0 : tensor<4xf32> -> tensor<4xf32>, tensor<1xf32>
}
