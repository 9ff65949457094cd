// RUN: tilec opt %s --tile-split-masked-loops | FileCheck %s --implicit-check-not=scf.for --implicit-check-not=tile.mask --implicit-check-not=tile.where

!tile = tensor<64x64xf32>
!row = tensor<1x64xi64>
!mask = tensor<1x64xi1>

// Whole iterations go without the mask, and a second loop goes on from their result.
// CHECK-LABEL: "ragged_end"
// CHECK: %[[WHOLE:.+]] = scf.for %{{.+}} = %c0_i64 to %[[MIDDLE:[0-9]+]]
// CHECK: scf.for %{{.+}} = %[[MIDDLE]] {{.*}}= %[[WHOLE]])
// CHECK: tile.mask
tile.kernel "ragged_end" {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N"
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  %zeros = tile.full(0.0 : f32) : !tile
  %ones = tile.full(1.0 : f32) : !tile
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> (!tile) : i64 {
    %left = arith.subi %n, %k : i64
    %cut = tile.mask %ones[%c64, %left] (0.0 : f32) : !tile
    %next = tile.matmul %cut, %ones into %acc : !tile : !tile, !tile -> !tile
    scf.yield %next : !tile
  }
  tile.store %sum, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !tile, !tile.tensor<64x64xf32>
}

// A mask that cuts only the first iteration stays only there.
// CHECK-LABEL: "ragged_start"
// CHECK: %[[FIRST:.+]] = scf.for %{{.+}} = %c0_i64 to %c64_i64
// CHECK-NEXT: tile.mask
// CHECK: scf.for %{{.+}} = %c64_i64 to %c1024_i64 {{.*}}= %[[FIRST]])
tile.kernel "ragged_start" {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %c1024 = arith.constant 1024 : i64
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  %zeros = tile.full(0.0 : f32) : !tile
  %ones = tile.full(1.0 : f32) : !tile
  %sum = scf.for %k = %c0 to %c1024 step %c64 iter_args(%acc = %zeros) -> (!tile) : i64 {
    %cut = tile.mask %ones[%c64, %k] (0.0 : f32) : !tile
    %next = tile.matmul %cut, %ones into %acc : !tile : !tile, !tile -> !tile
    scf.yield %next : !tile
  }
  tile.store %sum, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !tile, !tile.tensor<64x64xf32>
}

// A conjunction leaves three loops. Only the iterations from 256 to 768 lie wholly within 192 < key <= 767.
// CHECK-LABEL: "window"
// CHECK: %[[BEFORE:.+]] = scf.for %{{.+}} = %c0_i64 to %c256_i64
// CHECK: tile.where
// CHECK: %[[INSIDE:.+]] = scf.for %{{.+}} = %c256_i64 to %c768_i64 {{.*}}= %[[BEFORE]])
// CHECK-NEXT: tile.matmul
// CHECK: scf.for %{{.+}} = %c768_i64 to %c1024_i64 {{.*}}= %[[INSIDE]])
// CHECK: tile.where
tile.kernel "window" {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %c1024 = arith.constant 1024 : i64
  %columns = tile.iota 1 : !row
  %low = tile.full(192 : i64) : tensor<i64>
  %high = tile.full(767 : i64) : tensor<i64>
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  %zeros = tile.full(0.0 : f32) : !tile
  %ones = tile.full(1.0 : f32) : !tile
  %sum = scf.for %k = %c0 to %c1024 step %c64 iter_args(%acc = %zeros) -> (!tile) : i64 {
    %offset = tile.splat %k : i64 -> tensor<i64>
    %keys = tile.binary add %columns, %offset : !row, tensor<i64> -> !row
    %after = tile.compare gt %keys, %low : !row, tensor<i64> -> !mask
    %before = tile.compare le %keys, %high : !row, tensor<i64> -> !mask
    %inside = tile.binary and %after, %before : !mask, !mask -> !mask
    %cut = tile.where %inside, %ones, %zeros : !mask, !tile, !tile -> !tile
    %next = tile.matmul %cut, %ones into %acc : !tile : !tile, !tile -> !tile
    scf.yield %next : !tile
  }
  tile.store %sum, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !tile, !tile.tensor<64x64xf32>
}

// A disjunction does not hold for one interval, so the loop stays.
// CHECK-LABEL: "disjunction"
// CHECK: scf.for %{{.+}} = %c0_i64 to %c1024_i64
// CHECK: tile.where
tile.kernel "disjunction" {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %c1024 = arith.constant 1024 : i64
  %columns = tile.iota 1 : !row
  %low = tile.full(192 : i64) : tensor<i64>
  %high = tile.full(767 : i64) : tensor<i64>
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  %zeros = tile.full(0.0 : f32) : !tile
  %ones = tile.full(1.0 : f32) : !tile
  %sum = scf.for %k = %c0 to %c1024 step %c64 iter_args(%acc = %zeros) -> (!tile) : i64 {
    %offset = tile.splat %k : i64 -> tensor<i64>
    %keys = tile.binary add %columns, %offset : !row, tensor<i64> -> !row
    %early = tile.compare lt %keys, %low : !row, tensor<i64> -> !mask
    %late = tile.compare gt %keys, %high : !row, tensor<i64> -> !mask
    %outside = tile.binary or %early, %late : !mask, !mask -> !mask
    %cut = tile.where %outside, %ones, %zeros : !mask, !tile, !tile -> !tile
    %next = tile.matmul %cut, %ones into %acc : !tile : !tile, !tile -> !tile
    scf.yield %next : !tile
  }
  tile.store %sum, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !tile, !tile.tensor<64x64xf32>
}

// An extent that each iteration reads cannot be foreseen, so the loop stays.
// CHECK-LABEL: "extent_from_data"
// CHECK: scf.for %{{.+}} = %c0_i64 to %c1024_i64
// CHECK: tile.mask
tile.kernel "extent_from_data" {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %c1024 = arith.constant 1024 : i64
  %lengths = tile.argument input "lengths"[%c1024] : !tile.tensor<1024xi32>
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  %zeros = tile.full(0.0 : f32) : !tile
  %ones = tile.full(1.0 : f32) : !tile
  %sum = scf.for %k = %c0 to %c1024 step %c64 iter_args(%acc = %zeros) -> (!tile) : i64 {
    %length = tile.read %lengths[%k] : !tile.tensor<1024xi32>
    %cut = tile.mask %ones[%c64, %length] (0.0 : f32) : !tile
    %next = tile.matmul %cut, %ones into %acc : !tile : !tile, !tile -> !tile
    scf.yield %next : !tile
  }
  tile.store %sum, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !tile, !tile.tensor<64x64xf32>
}
