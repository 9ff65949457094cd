// RUN: tilec opt %s --tile-skip-selections | FileCheck %s

// CHECK-LABEL: "a_mask_by_position_is_branched_around"
// CHECK: %[[X:.+]] = tile.full(1.0
// CHECK: scf.if
// CHECK-NEXT: scf.yield %[[X]]
// CHECK-NEXT: } else {
// CHECK: tile.where
tile.kernel "a_mask_by_position_is_branched_around" {
  %n = tile.size "N"
  %x = tile.full(1.0 : f32) : tensor<128x128xf32>
  %zero = tile.full(0.0 : f32) : tensor<f32>
  %columns = tile.iota 1 : tensor<1x128xi64>
  %last = tile.splat %n : i64 -> tensor<i64>
  %seen = tile.compare le %columns, %last : tensor<1x128xi64>, tensor<i64> -> tensor<1x128xi1>
  %0 = tile.where %seen, %x, %zero : tensor<1x128xi1>, tensor<128x128xf32>, tensor<f32> -> tensor<128x128xf32>
}

// CHECK-LABEL: "a_mask_by_value_is_not"
// CHECK-NOT: scf.if
// CHECK: tile.where
tile.kernel "a_mask_by_value_is_not" {
  %x = tile.full(1.0 : f32) : tensor<128x128xf32>
  %zero = tile.full(0.0 : f32) : tensor<f32>
  %seen = tile.compare le %x, %zero : tensor<128x128xf32>, tensor<f32> -> tensor<128x128xi1>
  %0 = tile.where %seen, %x, %zero : tensor<128x128xi1>, tensor<128x128xf32>, tensor<f32> -> tensor<128x128xf32>
}
