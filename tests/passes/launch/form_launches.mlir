// RUN: tilec opt %s --tile-form-launches --verify-diagnostics | FileCheck %s

// CHECK-LABEL: "a_nest_is_one_list_of_work"
// CHECK-DAG: %[[SLICES:.+]] = tile.temporary[%[[CORES:[^,]+]], %{{.+}}] : !tile.tensor<?x?xf32>
// CHECK-DAG: %[[SMALL:.+]] = tile.temporary[%c8_i64] {tile.on_chip = 0 : i64}
// CHECK: tile.launch %[[CORES]]
// CHECK-NEXT: ^bb0(%[[CORE:.+]]: i64)
// CHECK: scf.for %{{.+}} = %[[CORE]] to %{{.+}} step %[[CORES]]
// CHECK-NOT: scf.for
// CHECK: tile.store %{{.+}}, %[[SLICES]][%[[CORE]], %{{.+}}]
// CHECK: tile.store %{{.+}}, %[[SMALL]][%c0_i64]
tile.kernel "a_nest_is_one_list_of_work" {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %n = tile.size "N"
  scf.for %i = %c0 to %n step %c8 : i64 {
    scf.for %j = %c0 to %n step %c8 : i64 {
      %scratch = tile.temporary[%n] : !tile.tensor<?xf32>
      %small = tile.temporary[%c8] : !tile.tensor<8xf32>
      %0 = tile.full(1.0 : f32) : tensor<8xf32>
      tile.store %0, %scratch[%c0] extents[%n] axes [0] : tensor<8xf32>, !tile.tensor<?xf32>
      tile.store %0, %small[%c0] extents[%c8] axes [0] : tensor<8xf32>, !tile.tensor<8xf32>
    } {tile.parallel}
  } {tile.parallel}
}

// CHECK-LABEL: "a_loop_in_order_takes_one_core"
// CHECK: tile.launch %c1_i64
// CHECK: tile.launch
tile.kernel "a_loop_in_order_takes_one_core" {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %n = tile.size "N"
  %out = tile.argument output "out"[%n] : !tile.tensor<?xf32>
  %0 = tile.full(1.0 : f32) : tensor<8xf32>
  // expected-warning @below {{this loop runs on one core}}
  scf.for %i = %c0 to %n step %c8 : i64 {
    tile.store %0, %out[%c0] extents[%n] axes [0] : tensor<8xf32>, !tile.tensor<?xf32>
  }
  scf.for %i = %c0 to %n step %c8 : i64 {
    %left = arith.subi %n, %i : i64
    tile.store %0, %out[%i] extents[%left] axes [0] : tensor<8xf32>, !tile.tensor<?xf32>
  } {tile.parallel}
}
