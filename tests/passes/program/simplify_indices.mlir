// RUN: tilec opt %s --tile-simplify-indices | FileCheck %s

// CHECK-LABEL: "an_index_leaves_the_loop_and_is_shared"
// CHECK: %[[N:.+]] = tile.size "N"
// CHECK: %[[TWICE:.+]] = arith.addi %[[N]], %[[N]]
// CHECK: scf.for
// CHECK-NOT: arith.addi
// CHECK: tile.assemble %{{.+}}[%[[TWICE]], %[[TWICE]]]
tile.kernel "an_index_leaves_the_loop_and_is_shared" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = tile.size "N"
  %out = tile.argument output "out"[%n, %n] : !tile.tensor<?x?xf32>
  %one = tile.full(1.0 : f32) : tensor<1xf32>
  scf.for %i = %c0 to %n step %c1 : i64 {
    %row = arith.addi %n, %n : i64
    %column = arith.addi %n, %n : i64
    tile.assemble %one, %out[%row, %column] : tensor<1xf32>, !tile.tensor<?x?xf32>
  }
}

// CHECK-LABEL: "only_a_provable_minimum_folds"
// CHECK: scf.for %[[I:[^ ]+]] =
// CHECK: %[[KEPT:.+]] = arith.minsi %[[I]], %c1
// CHECK: tile.assemble %{{.+}}[%[[I]], %[[KEPT]]]
tile.kernel "only_a_provable_minimum_folds" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = tile.size "N"
  %out = tile.argument output "out"[%n, %n] : !tile.tensor<?x?xf32>
  %one = tile.full(1.0 : f32) : tensor<1xf32>
  scf.for %i = %c0 to %n step %c1 : i64 {
    %row = arith.minsi %i, %n : i64
    %column = arith.minsi %i, %c1 : i64
    tile.assemble %one, %out[%row, %column] : tensor<1xf32>, !tile.tensor<?x?xf32>
  }
}
