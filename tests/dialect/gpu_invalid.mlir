// RUN: tilec opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a digit needs a positive size, and an axis of the tile}}
#layout = #tile.layout<1, registers [[2, 1, 1]], threads []>

// -----

#runs = #tile.layout<1, registers [[2, 0, 1]], threads [[32, 0, 2]]>
#strides = #tile.layout<1, registers [[2, 0, 32]], threads [[32, 0, 1]]>
tile.kernel "k" {
  %ones = tile.full(1.0 : f32) : tensor<64xf32, #runs>
  // expected-error @below {{needs operands in the layout of its result}}
  %0 = tile.unary exp %ones : tensor<64xf32, #runs> -> tensor<64xf32, #strides>
}

// -----

!square = !tile.buffer<8, 8, f16, contiguous 1>
tile.kernel "k" {
  %a = tile.buffer 0 : !square
  // expected-error @below {{gives 'tensor<8x8xf32>', not 'tensor<8x4xf32>'}}
  %sum, %token = tile.start_multiply %a, %a : !square, !square -> tensor<8x4xf32>
}

// -----

tile.kernel "k" {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c8, %c8] : !tile.tensor<8x8xf32>
  %slot = tile.buffer 0 : !tile.buffer<8, 8, f16, contiguous 1>
  // expected-error @below {{the tile has element type 'f16', but needs 'f32'}}
  %token = tile.copy tma %x[%c0, %c0] extents[%c8, %c8] axes [0, 1] to %slot : !tile.tensor<8x8xf32>, !tile.buffer<8, 8, f16, contiguous 1>
}

// -----

tile.kernel "k" {
  %ones = tile.full(1.0 : f32) : tensor<64xf32>
  // expected-error @below {{gives 'tensor<64xf32>', not 'tensor<8x8xf32>'}}
  %0 = tile.convert_layout %ones : tensor<64xf32> -> tensor<8x8xf32>
}

// -----

tile.kernel "k" {
  %one = tile.full(1.0 : f32) : tensor<f32>
  // expected-error @below {{needs parts that have an axis}}
  %0 = tile.join %one, %one : tensor<f32>, tensor<f32> -> tensor<2xf32>
}

// -----

tile.kernel "k" {
  %ones = tile.full(1.0 : f32) : tensor<64xf32>
  // expected-error @below {{the result has element type 'f16', but needs 'f32'}}
  %0 = tile.join %ones, %ones : tensor<64xf32>, tensor<64xf32> -> tensor<128xf16>
}

// -----

tile.kernel "k" {
  %c0 = arith.constant 0 : i64
  // expected-error @below {{has 1 slopes, but needs 2}}
  %0 = tile.triangle %c0 slopes [1] : tensor<8x8xi1>
}

// -----

tile.kernel "k" {
  %slot = tile.buffer 0 : !tile.buffer<8, 8, f16, contiguous 1>
  // expected-error @below {{needs a matrix whose sizes are multiples of its buffer's}}
  %0 = tile.fetch %slot : !tile.buffer<8, 8, f16, contiguous 1> -> tensor<8x12xf16>
}
