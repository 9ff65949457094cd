// RUN: tilec opt %s --tile-fuse-sibling-loops | FileCheck %s

// CHECK-LABEL: "independent_sums_share_a_loop_and_a_load"
// CHECK: :2 = scf.for
// CHECK-NEXT: tile.load
// CHECK-NEXT: tile.matmul
// CHECK-NEXT: tile.matmul
tile.kernel "independent_sums_share_a_loop_and_a_load" {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%c64, %n] : !tile.tensor<64x?xbf16>
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  %zero = tile.full(0.0 : f32) : tensor<64x64xf32>
  %gate = scf.for %k = %c0 to %n step %c64 iter_args(%sum = %zero) -> (tensor<64x64xf32>) : i64 {
    %a = tile.load %x[%c0, %k] extents[%c64, %c64] axes [0, 1] : !tile.tensor<64x?xbf16> -> tensor<64x64xbf16>
    %next = tile.matmul %a, %a into %sum : tensor<64x64xf32> : tensor<64x64xbf16>, tensor<64x64xbf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %up = scf.for %k = %c0 to %n step %c64 iter_args(%sum = %zero) -> (tensor<64x64xf32>) : i64 {
    %a = tile.load %x[%c0, %k] extents[%c64, %c64] axes [0, 1] : !tile.tensor<64x?xbf16> -> tensor<64x64xbf16>
    %next = tile.matmul %a, %a into %sum : tensor<64x64xf32> {b_trans} : tensor<64x64xbf16>, tensor<64x64xbf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %both = tile.binary mul %gate, %up : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  tile.store %both, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : tensor<64x64xf32>, !tile.tensor<64x64xf32>
}

// CHECK-LABEL: "a_sum_that_starts_from_the_other_does_not"
// CHECK-COUNT-2: scf.for
tile.kernel "a_sum_that_starts_from_the_other_does_not" {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%c64, %n] : !tile.tensor<64x?xbf16>
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  %zero = tile.full(0.0 : f32) : tensor<64x64xf32>
  %gate = scf.for %k = %c0 to %n step %c64 iter_args(%sum = %zero) -> (tensor<64x64xf32>) : i64 {
    %a = tile.load %x[%c0, %k] extents[%c64, %c64] axes [0, 1] : !tile.tensor<64x?xbf16> -> tensor<64x64xbf16>
    %next = tile.matmul %a, %a into %sum : tensor<64x64xf32> : tensor<64x64xbf16>, tensor<64x64xbf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %up = scf.for %k = %c0 to %n step %c64 iter_args(%sum = %gate) -> (tensor<64x64xf32>) : i64 {
    %a = tile.load %x[%c0, %k] extents[%c64, %c64] axes [0, 1] : !tile.tensor<64x?xbf16> -> tensor<64x64xbf16>
    %next = tile.matmul %a, %a into %sum : tensor<64x64xf32> {b_trans} : tensor<64x64xbf16>, tensor<64x64xbf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %both = tile.binary mul %gate, %up : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  tile.store %both, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : tensor<64x64xf32>, !tile.tensor<64x64xf32>
}
