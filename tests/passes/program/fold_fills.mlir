// RUN: tilec opt %s --tile-resolve-extents --tile-fold-fills | FileCheck %s

// CHECK-LABEL: "a_border_and_its_middle_are_one_store"
// CHECK: %[[SHIFTED:.+]] = tile.load %{{.+}}[%c-1_i64] starts[%c1_i64] {{.*}} -> tensor<10xf32>
// CHECK-NEXT: %[[PADDED:.+]] = tile.mask %[[SHIFTED]] starts[%c1_i64] [%c9_i64] (7.0
// CHECK-NEXT: tile.store %[[PADDED]]
// CHECK-NOT: tile.store
tile.kernel "a_border_and_its_middle_are_one_store" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %c10 = arith.constant 10 : i64
  %x = tile.argument input "x"[%c8] : !tile.tensor<8xf32>
  %out = tile.argument output "out"[%c10] : !tile.tensor<10xf32>
  %sevens = tile.full(7.0 : f32) : tensor<10xf32>
  tile.assemble %sevens, %out[%c0] : tensor<10xf32>, !tile.tensor<10xf32>
  %0 = tile.view %x[%c0] : !tile.tensor<8xf32> -> tensor<8xf32>
  tile.assemble %0, %out[%c1] : tensor<8xf32>, !tile.tensor<10xf32>
}

// CHECK-LABEL: "a_copy_that_goes_further_stays"
// CHECK-COUNT-2: tile.store
tile.kernel "a_copy_that_goes_further_stays" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %c10 = arith.constant 10 : i64
  %x = tile.argument input "x"[%c8] : !tile.tensor<8xf32>
  %out = tile.argument output "out"[%c10] : !tile.tensor<10xf32>
  %sevens = tile.full(7.0 : f32) : tensor<4xf32>
  tile.assemble %sevens, %out[%c0] : tensor<4xf32>, !tile.tensor<10xf32>
  %0 = tile.view %x[%c0] : !tile.tensor<8xf32> -> tensor<8xf32>
  tile.assemble %0, %out[%c1] : tensor<8xf32>, !tile.tensor<10xf32>
}
