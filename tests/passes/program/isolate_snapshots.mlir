// RUN: tilec opt %s --tile-resolve-extents --tile-isolate-snapshots | FileCheck %s

// CHECK-LABEL: "a_view_that_outlives_a_write_is_copied"
// CHECK: %[[X:.+]] = tile.argument inout
// CHECK: %[[OLD:.+]] = tile.load %[[X]]
// CHECK: %[[COPY:.+]] = tile.temporary
// CHECK: tile.store %[[OLD]], %[[COPY]]
// CHECK: %[[KEPT:.+]] = tile.load %[[COPY]]
// CHECK: tile.store %[[KEPT]], %[[X]]
tile.kernel "a_view_that_outlives_a_write_is_copied" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = tile.size "N"
  %x = tile.argument inout "x"[%n] : !tile.tensor<?xf32>
  %0 = tile.view %x[%c0] : !tile.tensor<?xf32> -> tensor<?xf32>
  tile.assemble %0, %x[%c1] : tensor<?xf32>, !tile.tensor<?xf32>
}

// CHECK-LABEL: "an_update_in_place_is_not"
// CHECK-NOT: tile.temporary
// CHECK: tile.store
tile.kernel "an_update_in_place_is_not" {
  %c0 = arith.constant 0 : i64
  %n = tile.size "N"
  %x = tile.argument inout "x"[%n] : !tile.tensor<?xf32>
  %0 = tile.view %x[%c0] : !tile.tensor<?xf32> -> tensor<?xf32>
  %1 = tile.unary neg %0 : tensor<?xf32> -> tensor<?xf32>
  tile.assemble %1, %x[%c0] : tensor<?xf32>, !tile.tensor<?xf32>
}
