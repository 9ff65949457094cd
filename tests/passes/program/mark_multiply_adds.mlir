// RUN: tilec opt %s --tile-mark-multiply-adds | FileCheck %s

!row = tensor<1x64xf32>
!one = tensor<1x1xf32>

// CHECK-LABEL: "sums"
// CHECK: tile.binary add {{.*}} {tile.fuses = 0 : i64}
// CHECK: tile.binary sub {{.*}} {tile.fuses = 1 : i64}
// CHECK-NOT: tile.fuses
tile.kernel "sums" {
  %x = tile.full(3.0 : f32) : !row
  %peak = tile.full(9.0 : f32) : !one
  %first = tile.binary mul %x, %x : !row, !row -> !row
  %biased = tile.binary add %first, %peak : !row, !one -> !row
  %second = tile.binary mul %biased, %x : !row, !row -> !row
  %rest = tile.binary sub %x, %second : !row, !row -> !row

  // A product with another user is rounded, and so is one that a row's value is taken from.
  %shared = tile.binary mul %rest, %x : !row, !row -> !row
  %twice = tile.binary add %shared, %x : !row, !row -> !row
  %scores = tile.binary mul %shared, %twice : !row, !row -> !row
  %gaps = tile.binary sub %peak, %scores : !one, !row -> !row
}
