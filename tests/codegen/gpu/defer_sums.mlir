// RUN: tilec opt %s --tile-defer-sums | FileCheck %s

!terms = tensor<16x128xf32>
!totals = tensor<16x1xf32>

// CHECK: %[[FIRST:.+]] = tile.where
// CHECK: %[[ALL:[^:]+]]:2 = scf.for {{.*}} iter_args(%{{[^ ]+}} = %[[FIRST]],
// CHECK-NOT: tile.reduce
// CHECK: scf.yield
// CHECK: %[[TOTALS:.+]] = tile.reduce sum %[[ALL]]#0 along 1
// CHECK: tile.store %[[TOTALS]]
tile.kernel "rows_are_added_after_the_loop" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c16 = arith.constant 16 : i64
  %out = tile.argument output "out"[%c16, %c1] : !tile.tensor<16x1xf32>
  %ones = tile.full(1.0 : f32) : !totals
  %twos = tile.full(2.0 : f32) : !terms
  %last:2 = scf.for %i = %c0 to %c16 step %c1 iter_args(%total = %ones, %terms = %twos) -> (!totals, !terms) : i64 {
    %sum = tile.reduce sum %terms along 1 : !terms -> !totals
    %next = tile.binary add %total, %sum : !totals, !totals -> !totals
    scf.yield %next, %terms : !totals, !terms
  }
  tile.store %last#0, %out[%c0, %c0] extents[%c16, %c1] axes [0, 1] : !totals, !tile.tensor<16x1xf32>
}
