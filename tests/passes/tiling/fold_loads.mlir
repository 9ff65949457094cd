// RUN: tilec opt %s --tile-fold-loads | FileCheck %s

// CHECK-LABEL: "a_transpose_and_a_mask_of_zeros_join_the_load"
// CHECK: %[[X:.+]] = tile.load {{.*}} axes [1, 0] {zeroed = array<i64: 0>}
// CHECK-NEXT: tile.store %[[X]]
tile.kernel "a_transpose_and_a_mask_of_zeros_join_the_load" {
  %c0 = arith.constant 0 : i64
  %all = arith.constant 9223372036854775807 : i64
  %n = tile.size "N"
  %x = tile.argument inout "x"[%n, %n] : !tile.tensor<?x?xf32>
  %0 = tile.load %x[%c0, %c0] extents[%n, %n] axes [0, 1] : !tile.tensor<?x?xf32> -> tensor<4x8xf32>
  %1 = tile.transpose %0 [1, 0] : tensor<4x8xf32> -> tensor<8x4xf32>
  %2 = tile.mask %1[%all, %n](0.0 : f32) : tensor<8x4xf32>
  tile.store %2, %x[%c0, %c0] extents[%n, %n] axes [0, 1] : tensor<8x4xf32>, !tile.tensor<?x?xf32>
}

// CHECK-LABEL: "a_load_does_not_move_past_a_write"
// CHECK: tile.load
// CHECK-NEXT: tile.store
// CHECK-NEXT: tile.transpose
tile.kernel "a_load_does_not_move_past_a_write" {
  %c0 = arith.constant 0 : i64
  %n = tile.size "N"
  %x = tile.argument inout "x"[%n, %n] : !tile.tensor<?x?xf32>
  %0 = tile.load %x[%c0, %c0] extents[%n, %n] axes [0, 1] : !tile.tensor<?x?xf32> -> tensor<4x8xf32>
  tile.store %0, %x[%c0, %c0] extents[%n, %n] axes [1, 0] : tensor<4x8xf32>, !tile.tensor<?x?xf32>
  %1 = tile.transpose %0 [1, 0] : tensor<4x8xf32> -> tensor<8x4xf32>
  tile.store %1, %x[%c0, %c0] extents[%n, %n] axes [1, 0] : tensor<8x4xf32>, !tile.tensor<?x?xf32>
}
