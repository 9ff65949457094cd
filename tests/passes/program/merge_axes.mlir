// RUN: tilec opt %s --tile-resolve-extents --tile-merge-axes | FileCheck %s

// CHECK-LABEL: "dense_planes_become_rows"
// CHECK: tile.reshape_tensor {{.*}} -> !tile.tensor<?x1x49xf32>
// CHECK: tile.load {{.*}} -> tensor<?x1x49xf32>
// CHECK-NEXT: tile.reduce sum {{.*}} along 2 extent %c49_i64
// CHECK-NOT: tile.reduce
tile.kernel "dense_planes_become_rows" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c7 = arith.constant 7 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%n, %c7, %c7] {dense} : !tile.tensor<?x7x7xf32>
  %out = tile.argument output "out"[%n, %c1, %c1] : !tile.tensor<?x1x1xf32>
  %0 = tile.view %x[%c0, %c0, %c0] : !tile.tensor<?x7x7xf32> -> tensor<?x7x7xf32>
  %1 = tile.reduce sum %0 along 2 : tensor<?x7x7xf32> -> tensor<?x7x1xf32>
  %2 = tile.reduce sum %1 along 1 : tensor<?x7x1xf32> -> tensor<?x1x1xf32>
  tile.assemble %2, %out[%c0, %c0, %c0] : tensor<?x1x1xf32>, !tile.tensor<?x1x1xf32>
}

// CHECK-LABEL: "rows_with_gaps_stay_apart"
// CHECK-NOT: tile.reshape_tensor
tile.kernel "rows_with_gaps_stay_apart" {
  %c0 = arith.constant 0 : i64
  %c7 = arith.constant 7 : i64
  %x = tile.argument input "x"[%c7, %c7] : !tile.tensor<7x7xf32>
  %out = tile.argument output "out"[%c7, %c7] {dense} : !tile.tensor<7x7xf32>
  %0 = tile.view %x[%c0, %c0] : !tile.tensor<7x7xf32> -> tensor<7x7xf32>
  tile.assemble %0, %out[%c0, %c0] : tensor<7x7xf32>, !tile.tensor<7x7xf32>
}
