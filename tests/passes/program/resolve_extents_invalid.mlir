// RUN: tilec opt %s --tile-resolve-extents --split-input-file --verify-diagnostics

tile.kernel "k" {
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  %c4 = arith.constant 4 : i64
  // expected-error @below {{is not of the program level}}
  %0 = tile.mask %f32_4[%c4](0.0 : f32) : tensor<4xf32>
}

// -----

tile.kernel "k" {
  // expected-error @below {{is not of the program level}}
  %0 = tile.buffer 0 : !tile.buffer<4, 8, f16, contiguous 1>
}

// -----

tile.kernel "k" {
  %f32_4x4 = tile.full(1.0 : f32) : tensor<4x4xf32>
  // expected-error @below {{takes no accumulator at the program level}}
  %0 = tile.matmul %f32_4x4, %f32_4x4 into %f32_4x4 : tensor<4x4xf32> : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c4, %c8] : !tile.tensor<4x8xf32>
  // expected-error @below {{a reshape cannot have more elements than its source, but found 64 and 32}}
  %0 = tile.reshape_tensor %x[%c8, %c8] : !tile.tensor<4x8xf32> -> !tile.tensor<8x8xf32>
}

// -----

tile.kernel "k" {
  %c0 = arith.constant 0 : i64
  %n = tile.size "N"
  %c4 = arith.constant 4 : i64
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c4, %c8] : !tile.tensor<4x8xf32>
  %0 = scf.for %i = %c0 to %n step %c4 iter_args(%t = %f32_4) -> (tensor<4xf32>) : i64 {
    // expected-note @below {{the valid box of this one varies first}}
    %1 = tile.view %x[%c0, %i] : !tile.tensor<4x8xf32> -> tensor<4xf32>
    // expected-error @below {{is decided inside the loop that carries it}}
    %2 = tile.binary add %t, %1 : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
    scf.yield %2 : tensor<4xf32>
  }
}

// -----

tile.kernel "k" {
  %a = tile.full(1.0 : f8E4M3FN) : tensor<4x32xf8E4M3FN>
  %scales = tile.full(1.0 : f8E8M0FNU) : tensor<4x1xf8E8M0FNU>
  // expected-error @below {{takes no scales at the program level; use tile.scaled_mm}}
  %0 = tile.matmul %a scaled %scales : tensor<4x1xf8E8M0FNU>, %a scaled %scales : tensor<4x1xf8E8M0FNU> {b_trans} : tensor<4x32xf8E4M3FN>, tensor<4x32xf8E4M3FN> -> tensor<4x4xf32>
}

// -----

tile.kernel "k" {
  %x = tile.full(1.0 : f32) : tensor<1xf32>
  // expected-error @below {{takes no initial value at the program level}}
  %0, %1 = tile.scan sum %x from %x : tensor<1xf32> along 0 : tensor<1xf32> -> tensor<1xf32>, tensor<1xf32>
}
