// RUN: tilec opt %s --split-input-file --verify-diagnostics

tile.kernel "k" {
  // expected-error @below {{a buffer needs positive sizes, an element type, and a contiguous axis of 0 or 1}}
  %0 = tile.buffer 0 : !tile.buffer<4, 8, f16, contiguous 2>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  tile.launch %c4 {
  ^bb0(%core: i64):
    // expected-error @below {{needs a slot or more, of a byte or more, at an address that is not negative}}
    %0 = tile.ring 0 slots of 1024 at 0
  }
}

// -----

tile.kernel "k" {
  %f32_4x8 = tile.full(1.0 : f32) : tensor<4x8xf32>
  %buffer = tile.buffer 0 : !tile.buffer<4, 8, f16, contiguous 1>
  // expected-error @below {{cannot fill '!tile.buffer<4, 8, f16, contiguous 1>' with 'tensor<4x8xf32>'}}
  tile.write %f32_4x8, %buffer : tensor<4x8xf32>, !tile.buffer<4, 8, f16, contiguous 1>
}

// -----

tile.kernel "k" {
  %buffer = tile.buffer 0 : !tile.buffer<4, 8, f16, contiguous 1>
  // expected-error @below {{needs matrices with one element type and one K, not 'tensor<4x8xf16>' and 'tensor<4x8xf16>'}}
  %0 = tile.multiply %buffer, %buffer : !tile.buffer<4, 8, f16, contiguous 1>, !tile.buffer<4, 8, f16, contiguous 1> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %f16_4x4 = tile.full(1.0 : f16) : tensor<4x4xf16>
  %buffer = tile.buffer 0 : !tile.buffer<4, 8, f16, contiguous 1>
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{needs an accumulator of the result's type}}
  %0 = tile.multiply %f16_4x4, %buffer into %f32_4 : tensor<4xf32> : tensor<4x4xf16>, !tile.buffer<4, 8, f16, contiguous 1> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %f16_4x4 = tile.full(1.0 : f16) : tensor<4x4xf16>
  %buffer = tile.buffer 0 : !tile.buffer<4, 8, f16, contiguous 1>
  // expected-error @below {{gives 'tensor<4x8xf32>', not 'tensor<4x4xf32>'}}
  %0 = tile.multiply %f16_4x4, %buffer : tensor<4x4xf16>, !tile.buffer<4, 8, f16, contiguous 1> -> tensor<4x4xf32>
}

// -----

tile.kernel "k" {
  %a = tile.buffer 0 : !tile.buffer<4, 64, f8E4M3FN, contiguous 1>
  %scales = tile.buffer 0 : !tile.buffer<4, 4, f8E8M0FNU, contiguous 1>
  %sum = tile.buffer 0 : !tile.buffer<4, 4, f32, contiguous 1>
  %no = arith.constant false
  // expected-error @below {{needs two scales of one type, with an element for each block of each row and column}}
  tile.accumulate %a scaled %scales : !tile.buffer<4, 4, f8E8M0FNU, contiguous 1>, %a scaled %scales : !tile.buffer<4, 4, f8E8M0FNU, contiguous 1> into %sum started %no {b_trans} : !tile.buffer<4, 64, f8E4M3FN, contiguous 1>, !tile.buffer<4, 64, f8E4M3FN, contiguous 1> -> !tile.buffer<4, 4, f32, contiguous 1>
}

// -----

tile.kernel "k" {
  %a = tile.buffer 0 : !tile.buffer<4, 4, f16, contiguous 1>
  %sum = tile.buffer 0 : !tile.buffer<4, 4, f32, contiguous 1>
  %no = arith.constant false
  // expected-error @below {{cannot keep a product of 4 by 8 in '!tile.buffer<4, 4, f32, contiguous 1>'}}
  tile.accumulate %a, %a into %sum started %no {paired} : !tile.buffer<4, 4, f16, contiguous 1>, !tile.buffer<4, 4, f16, contiguous 1> -> !tile.buffer<4, 4, f32, contiguous 1>
}

// -----

tile.kernel "k" {
  %sum = tile.buffer 0 : !tile.buffer<4, 4, f32, contiguous 1>
  %no = arith.constant false
  // expected-error @below {{needs a sum and an addend with the result's shape and elements}}
  %0 = tile.collect %sum started %no : !tile.buffer<4, 4, f32, contiguous 1> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %whole = tile.buffer 0 : !tile.buffer<4, 8, f16, contiguous 1>
  // expected-error @below {{needs a result that lies inside its source}}
  %0 = tile.subview %whole [0, 6] : !tile.buffer<4, 8, f16, contiguous 1> -> !tile.buffer<4, 4, f16, contiguous 1>
}
