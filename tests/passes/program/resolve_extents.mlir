// RUN: tilec opt %s --tile-resolve-extents | FileCheck %s

// CHECK-LABEL: "a_ragged_view_gives_its_extent_to_what_consumes_it"
// CHECK: %[[EXTENT:.+]] = arith.minsi %{{.+}}, %c32
// CHECK: %[[X:.+]] = tile.load %{{.+}} extents[%[[EXTENT]]]
// CHECK: %[[EXP:.+]] = tile.unary exp %[[X]]
// CHECK: tile.reduce sum %[[EXP]] along 0 extent %[[EXTENT]]
// CHECK: tile.mask %[[EXP]] [%[[EXTENT]]] (1.0
// CHECK: tile.store %[[EXP]], %{{.+}} extents[%[[EXTENT]]]
tile.kernel "a_ragged_view_gives_its_extent_to_what_consumes_it" {
  %c0 = arith.constant 0 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%n] : !tile.tensor<?xf32>
  %out = tile.argument output "out"[%n] : !tile.tensor<?xf32>
  %0 = tile.view %x[%c0] : !tile.tensor<?xf32> -> tensor<32xf32>
  %1 = tile.unary exp %0 : tensor<32xf32> -> tensor<32xf32>
  %2 = tile.reduce sum %1 along 0 : tensor<32xf32> -> tensor<1xf32>
  %3 = tile.fill_padding %1(1.0 : f32) : tensor<32xf32>
  tile.assemble %1, %out[%c0] : tensor<32xf32>, !tile.tensor<?xf32>
}

// CHECK-LABEL: "named_sizes_that_meet_must_agree"
// CHECK: %[[M:.+]] = tile.size "M"
// CHECK: %[[N:.+]] = tile.size "N"
// CHECK: tile.require %[[M]], %[[N]], "tiles that are combined must agree in size along axis 0"
tile.kernel "named_sizes_that_meet_must_agree" {
  %m = tile.size "M"
  %n = tile.size "N"
  %0 = tile.iota 0[%m] : tensor<?xi64>
  %1 = tile.iota 0[%n] : tensor<?xi64>
  %2 = tile.binary add %0, %1 : tensor<?xi64>, tensor<?xi64> -> tensor<?xi64>
}

// CHECK-LABEL: "a_computed_tile_is_viewed_through_a_temporary"
// CHECK: %[[TILE:.+]] = tile.iota
// CHECK: %[[COPY:.+]] = tile.temporary
// CHECK: tile.store %[[TILE]], %[[COPY]]
// CHECK: tile.load %[[COPY]][%c4_i64] extents[%c4_i64]
tile.kernel "a_computed_tile_is_viewed_through_a_temporary" {
  %c4 = arith.constant 4 : i64
  %0 = tile.iota 0 : tensor<8xi64>
  %1 = tile.view %0[%c4] : tensor<8xi64> -> tensor<6xi64>
}

// CHECK-LABEL: "an_offset_that_may_be_negative_is_clipped"
// CHECK: tile.store {{.*}}clipped = array<i64: 0>
tile.kernel "an_offset_that_may_be_negative_is_clipped" {
  %n = tile.size "N"
  %at = tile.scalar "at" of i64 : i64
  %out = tile.argument output "out"[%n] : !tile.tensor<?xi64>
  %0 = tile.iota 0 : tensor<8xi64>
  tile.assemble %0, %out[%at] : tensor<8xi64>, !tile.tensor<?xi64>
}
