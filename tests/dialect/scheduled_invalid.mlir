// RUN: tilec opt %s --split-input-file --verify-diagnostics

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c4, %c8] : !tile.tensor<4x8xf32>
  %c0 = arith.constant 0 : i64
  // expected-error @below {{has 1 extents, but needs 2}}
  %0 = tile.load %x[%c0, %c0] extents[%c4] axes [0, 1] : !tile.tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c4, %c8] : !tile.tensor<4x8xf32>
  %c0 = arith.constant 0 : i64
  // expected-error @below {{has 1 axes, but needs 2}}
  %0 = tile.load %x[%c0, %c0] extents[%c4, %c8] axes [0] : !tile.tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c4, %c8] : !tile.tensor<4x8xf32>
  %c0 = arith.constant 0 : i64
  // expected-error @below {{has 1 repeats, but needs 2}}
  %0 = tile.load %x[%c0, %c0] extents[%c4, %c8] axes [0, 1] {repeats = array<i64: 2>} : !tile.tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c4, %c8] : !tile.tensor<4x8xf32>
  %c0 = arith.constant 0 : i64
  // expected-error @below {{needs positive repeats}}
  %0 = tile.load %x[%c0, %c0] extents[%c4, %c8] axes [0, 1] {repeats = array<i64: 1, 0>} : !tile.tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c4, %c8] : !tile.tensor<4x8xf32>
  %c0 = arith.constant 0 : i64
  // expected-error @below {{cannot run along tensor axis 1}}
  %0 = tile.load %x[%c0, %c0] extents[%c4, %c8] axes [1, 1] : !tile.tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c4, %c8] : !tile.tensor<4x8xf32>
  %c0 = arith.constant 0 : i64
  // expected-error @below {{cannot zero tensor axis 2}}
  %0 = tile.load %x[%c0, %c0] extents[%c4, %c8] axes [0, 1] {zeroed = array<i64: 2>} : !tile.tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c4, %c8] : !tile.tensor<4x8xf32>
  %c0 = arith.constant 0 : i64
  // expected-error @below {{needs indices that broadcast to the tile exactly when it has an indexed axis}}
  %0 = tile.load %x[%c0, %c0] extents[%c4, %c8] axes [-1, 1] {indexed_axis = 0 : i64} : !tile.tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c4, %c8] : !tile.tensor<4x8xf32>
  %c0 = arith.constant 0 : i64
  %i32_4x1 = tile.full(1 : i32) : tensor<4x1xi32>
  // expected-error @below {{the tile of indices has element type 'i32', but needs 'i64'}}
  %0 = tile.load %x[%c0, %c0] extents[%c4, %c8] axes [-1, 1] at %i32_4x1 : tensor<4x1xi32> {indexed_axis = 0 : i64} : !tile.tensor<4x8xf32> -> tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c4, %c8] : !tile.tensor<4x8xf32>
  %c0 = arith.constant 0 : i64
  // expected-error @below {{has 0 sizes, but needs 1}}
  %0 = tile.load %x[%c0, %c0] extents[%c4, %c8] axes [0, 1] : !tile.tensor<4x8xf32> -> tensor<?x8xf32>
}

// -----

tile.kernel "k" {
  %f16_4x8 = tile.full(1.0 : f16) : tensor<4x8xf16>
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %out = tile.argument output "out"[%c4, %c8] : !tile.tensor<4x8xf32>
  %c0 = arith.constant 0 : i64
  // expected-error @below {{the tile has element type 'f16', but needs 'f32'}}
  tile.store %f16_4x8, %out[%c0, %c0] extents[%c4, %c8] axes [0, 1] : tensor<4x8xf16>, !tile.tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %f32_4x8 = tile.full(1.0 : f32) : tensor<4x8xf32>
  %c4 = arith.constant 4 : i64
  // expected-error @below {{has 1 extents, but needs 2}}
  %0 = tile.mask %f32_4x8[%c4](0.0 : f32) : tensor<4x8xf32>
}

// -----

tile.kernel "k" {
  %f32_4 = tile.full(1.0 : f32) : tensor<4xf32>
  %c4 = arith.constant 4 : i64
  // expected-error @below {{the value has element type 'i32', but needs 'f32'}}
  %0 = tile.mask %f32_4[%c4](0 : i32) : tensor<4xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  // expected-error @below {{needs one block argument, an i64}}
  tile.launch %c4 {
    tile.barrier
  }
}

// -----

tile.kernel "k" {
  %p = tile.scalar "p" of i64 : i64
  // expected-error @below {{needs a number of cores that is computed from named sizes and constants}}
  tile.launch %p {
  ^bb0(%core: i64):
  }
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %ones = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{cannot clip axis 1}}
  %0 = tile.mask %ones starts[%c4] [%c4] (0.0 : f32) {clipped = array<i64: 1>} : tensor<4xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %ones = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{has 1 starts, but needs 0}}
  %0 = tile.mask %ones starts[%c4] [%c4] (0.0 : f32) : tensor<4xf32>
}

// -----

tile.kernel "k" {
  %ones = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{needs a result that lies inside its source}}
  %0 = tile.slice %ones [3] : tensor<4xf32> -> tensor<2xf32>
}

// -----

tile.kernel "k" {
  %c4 = arith.constant 4 : i64
  %out = tile.argument output "out"[%c4] : !tile.tensor<4xf32>
  %ones = tile.full(1.0 : f32) : tensor<4xf32>
  // expected-error @below {{needs one store in its block to take what was there before}}
  %0 = tile.store %ones, %out[%c4] extents[%c4] axes [0] {add} : tensor<4xf32>, !tile.tensor<4xf32> -> tensor<4xf32>
}

// -----

tile.kernel "k" {
  %keys = tile.full(1) : tensor<6xi64>
  // expected-error @below {{needs an axis of its source, and a run that is a power of two}}
  %0 = tile.sort_runs %keys of 3 along 0 : tensor<6xi64>
}
