// RUN: tilec opt %s --tile-share-loads=target=sm_90a | FileCheck %s --check-prefixes=CHECK,HOPPER --implicit-check-not=tile.load
// RUN: tilec opt %s --tile-share-loads=target=sm_100a | FileCheck %s --check-prefixes=CHECK,BLACKWELL --implicit-check-not=tile.load

!matrix = !tile.tensor<?x128xbf16>
!whole = tensor<64x128xbf16>
!half = tensor<64x64xbf16>

// Two loads of one place become one, which zeroes what either of them did.
// CHECK-LABEL: "same_place"
// CHECK: %[[Q:.+]] = tile.load {{.*}} {zeroed = array<i64: 0>}
// CHECK-NEXT: tile.matmul %[[Q]], %[[Q]] {b_trans}
// CHECK-NEXT: tile.matmul %[[Q]], %[[Q]] {a_trans}
tile.kernel "same_place" {
  %c0 = arith.constant 0 : i64
  %c128 = arith.constant 128 : i64
  %n = tile.size "N"
  %q = tile.argument input "q"[%n, %c128] : !matrix
  %plain = tile.load %q[%c0, %c0] extents[%n, %c128] axes [0, 1] : !matrix -> !whole
  %scores = tile.matmul %plain, %plain {b_trans} : !whole, !whole -> tensor<64x64xf32>
  %padded = tile.load %q[%c0, %c0] extents[%n, %c128] axes [0, 1] {zeroed = array<i64: 0>} : !matrix -> !whole
  %gram = tile.matmul %padded, %padded {a_trans} : !whole, !whole -> tensor<128x128xf32>
}

// Values that are the first columns of the keys are a slice of them, except where a multiply takes whole buffers.
// CHECK-LABEL: "first_columns"
// CHECK: %[[KEYS:.+]] = tile.load
// HOPPER: %[[VALUES:.+]] = tile.slice %[[KEYS]] [0, 0] : tensor<64x128xbf16> -> tensor<64x64xbf16>
// BLACKWELL: %[[VALUES:.+]] = tile.load
// CHECK-NEXT: tile.matmul %[[VALUES]], %[[VALUES]]
tile.kernel "first_columns" {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %c128 = arith.constant 128 : i64
  %n = tile.size "N"
  %cache = tile.argument input "cache"[%n, %c128] : !matrix
  %keys = tile.load %cache[%c0, %c0] extents[%n, %c128] axes [0, 1] : !matrix -> !whole
  %scores = tile.matmul %keys, %keys {b_trans} : !whole, !whole -> tensor<64x64xf32>
  %values = tile.load %cache[%c0, %c0] extents[%n, %c64] axes [0, 1] : !matrix -> !half
  %mixed = tile.matmul %values, %values : !half, !half -> tensor<64x64xf32>
}

// Loads that start at one place but are cut at different rows both stay.
// CHECK-LABEL: "different_extents"
// CHECK-COUNT-2: tile.load
tile.kernel "different_extents" {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %c128 = arith.constant 128 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%n, %c128] : !matrix
  %few = tile.load %x[%c0, %c0] extents[%c8, %c128] axes [0, 1] : !matrix -> !whole
  %all = tile.load %x[%c0, %c0] extents[%n, %c128] axes [0, 1] : !matrix -> !whole
  %scores = tile.matmul %few, %all {b_trans} : !whole, !whole -> tensor<64x64xf32>
}

// A load after a store to its tensor stays.
// CHECK-LABEL: "written_between"
// CHECK: tile.load
// CHECK: tile.store
// CHECK: tile.load
tile.kernel "written_between" {
  %c0 = arith.constant 0 : i64
  %c128 = arith.constant 128 : i64
  %n = tile.size "N"
  %x = tile.argument inout "x"[%n, %c128] : !matrix
  %ones = tile.full(1.0 : bf16) : !whole
  %before = tile.load %x[%c0, %c0] extents[%n, %c128] axes [0, 1] : !matrix -> !whole
  %first = tile.matmul %before, %before {b_trans} : !whole, !whole -> tensor<64x64xf32>
  tile.store %ones, %x[%c0, %c0] extents[%n, %c128] axes [0, 1] : !whole, !matrix
  %after = tile.load %x[%c0, %c0] extents[%n, %c128] axes [0, 1] : !matrix -> !whole
  %second = tile.matmul %after, %after {b_trans} : !whole, !whole -> tensor<64x64xf32>
}
