// RUN: tilec opt %s --tile-split-masked-loops | FileCheck %s

// CHECK-LABEL: "whole_trips_go_without_their_mask"
// CHECK: %[[FIRST:.+]] = scf.for %{{.+}} = %{{.+}} to %[[MIDDLE:[0-9]+]]
// CHECK-NOT: tile.mask
// CHECK: scf.yield
// CHECK: scf.for %{{.+}} = %[[MIDDLE]] {{.*}}= %[[FIRST]])
// CHECK: tile.mask
tile.kernel "whole_trips_go_without_their_mask" {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N"
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  %zeros = tile.full(0.0 : f32) : tensor<64x64xf32>
  %ones = tile.full(1.0 : f32) : tensor<64x64xf32>
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%sofar = %zeros) -> (tensor<64x64xf32>) : i64 {
    %left = arith.subi %n, %k : i64
    %cut = tile.mask %ones[%c64, %left] (0.0 : f32) : tensor<64x64xf32>
    %next = tile.matmul %cut, %ones into %sofar : tensor<64x64xf32> : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : tensor<64x64xf32>, !tile.tensor<64x64xf32>
}

// CHECK-LABEL: "a_mask_that_cuts_the_first_trips_stays"
// CHECK: scf.for
// CHECK-NEXT: tile.mask
// CHECK-NOT: scf.for
tile.kernel "a_mask_that_cuts_the_first_trips_stays" {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N"
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  %zeros = tile.full(0.0 : f32) : tensor<64x64xf32>
  %ones = tile.full(1.0 : f32) : tensor<64x64xf32>
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%sofar = %zeros) -> (tensor<64x64xf32>) : i64 {
    %cut = tile.mask %ones[%c64, %k] (0.0 : f32) : tensor<64x64xf32>
    %next = tile.matmul %cut, %ones into %sofar : tensor<64x64xf32> : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : tensor<64x64xf32>, !tile.tensor<64x64xf32>
}
