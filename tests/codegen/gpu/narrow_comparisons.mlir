// RUN: tilec opt %s --tile-narrow-comparisons | FileCheck %s --implicit-check-not=tile.compare --implicit-check-not=tile.triangle

!column = tensor<8x1xi64>
!row = tensor<1x8xi64>
!mask = tensor<8x8xi1>

// first_key + column <= row becomes -first_key + row - column >= 0, and the tiles of positions go.
// CHECK-LABEL: "causal"
// CHECK: %[[FIRST_KEY:.+]] = tile.scalar
// CHECK-NOT: tile.iota
// CHECK: %[[OFFSET:.+]] = arith.muli %[[FIRST_KEY]], %c-1_i64
// CHECK-NEXT: %[[VISIBLE:.+]] = tile.triangle %[[OFFSET]] slopes [1, -1]
// CHECK-NEXT: tile.store %[[VISIBLE]]
tile.kernel "causal" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %first_key = tile.scalar "first_key" of i32 : i64
  %out = tile.argument output "out"[%c8, %c8] : !tile.tensor<8x8xi1>
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %queries = tile.iota 0 : !column
      %columns = tile.iota 1 : !row
      %offset = tile.splat %first_key : i64 -> tensor<i64>
      %keys = tile.binary add %columns, %offset : !row, tensor<i64> -> !row
      %visible = tile.compare le %keys, %queries : !row, !column -> !mask
      tile.store %visible, %out[%c0, %c0] extents[%c8, %c8] axes [0, 1] : !mask, !tile.tensor<8x8xi1>
    }
  }
}

// A strict comparison takes 1 from the offset. The mask is made just before its use.
// CHECK-LABEL: "strict"
// CHECK: tile.barrier
// CHECK-NEXT: %[[VISIBLE:.+]] = tile.triangle %c-1_i64{{[_0-9]*}} slopes [-1, 1]
// CHECK-NEXT: tile.store %[[VISIBLE]]
tile.kernel "strict" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %out = tile.argument output "out"[%c8, %c8] : !tile.tensor<8x8xi1>
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %rows = tile.iota 0 : !column
      %columns = tile.iota 1 : !row
      %visible = tile.compare gt %columns, %rows : !row, !column -> !mask
      tile.barrier
      tile.store %visible, %out[%c0, %c0] extents[%c8, %c8] axes [0, 1] : !mask, !tile.tensor<8x8xi1>
    }
  }
}

// An offset that may be any index can make a position wrap, so the comparison stays.
// CHECK-LABEL: "may_wrap"
// CHECK: tile.compare le {{.*}} : tensor<1x8xi64>, tensor<8x1xi64>
tile.kernel "may_wrap" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %first_key = tile.scalar "first_key" of i64 : i64
  %out = tile.argument output "out"[%c8, %c8] : !tile.tensor<8x8xi1>
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %queries = tile.iota 0 : !column
      %columns = tile.iota 1 : !row
      %offset = tile.splat %first_key : i64 -> tensor<i64>
      %keys = tile.binary add %columns, %offset : !row, tensor<i64> -> !row
      %visible = tile.compare le %keys, %queries : !row, !column -> !mask
      tile.store %visible, %out[%c0, %c0] extents[%c8, %c8] axes [0, 1] : !mask, !tile.tensor<8x8xi1>
    }
  }
}

// Positions that are loaded lie on no line, so the comparison stays.
// CHECK-LABEL: "loaded_positions"
// CHECK: tile.compare le {{.*}} : tensor<1x8xi64>, tensor<8x1xi64>
tile.kernel "loaded_positions" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %positions = tile.argument input "positions"[%c8] : !tile.tensor<8xi64>
  %out = tile.argument output "out"[%c8, %c8] : !tile.tensor<8x8xi1>
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %queries = tile.iota 0 : !column
      %keys = tile.load %positions[%c0] extents[%c8] axes [-1, 0] : !tile.tensor<8xi64> -> !row
      %visible = tile.compare le %keys, %queries : !row, !column -> !mask
      tile.store %visible, %out[%c0, %c0] extents[%c8, %c8] axes [0, 1] : !mask, !tile.tensor<8x8xi1>
    }
  }
}
