// RUN: tilec opt %s --tile-select-stores | FileCheck %s --implicit-check-not=tile.by_tma

!matrix = !tile.tensor<64x64xf32>
!accumulator = tensor<64x64xf32, #tile.layout<2, registers [[2, 1, 1], [2, 0, 8], [8, 1, 8]], threads [[4, 1, 2], [8, 0, 1], [4, 0, 16]]>>
!blocked = tensor<64x64xf32, #tile.layout<2, registers [[4, 1, 1], [8, 0, 8]], threads [[16, 1, 4], [8, 0, 1]]>>

// A tile in an accumulator's layout goes to an aligned tensor by TMA.
// CHECK-LABEL: "accumulator"
// CHECK: tile.store {{.*}} {tile.by_tma}
tile.kernel "accumulator" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %out = tile.argument output "out"[%c64, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 16384 at 0
    tile.role compute attributes {threads = 128} {
      %result = tile.full(1.0 : f32) : !accumulator
      tile.store %result, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !accumulator, !matrix
    }
  }
}

// A tile in another layout is stored by its threads.
// CHECK-LABEL: "blocked"
// CHECK: tile.store
tile.kernel "blocked" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %out = tile.argument output "out"[%c64, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 16384 at 0
    tile.role compute attributes {threads = 128} {
      %result = tile.full(1.0 : f32) : !blocked
      tile.store %result, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !blocked, !matrix
    }
  }
}

// So is one whose tensor has unknown alignment.
// CHECK-LABEL: "unaligned"
// CHECK: tile.store
tile.kernel "unaligned" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %out = tile.argument output "out"[%c64, %c64] {contiguous_axis = 1 : i64} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 16384 at 0
    tile.role compute attributes {threads = 128} {
      %result = tile.full(1.0 : f32) : !accumulator
      tile.store %result, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !accumulator, !matrix
    }
  }
}

// TMA adds floats too.
// CHECK-LABEL: "atomic"
// CHECK: tile.store {{.*}} {add, tile.by_tma}
tile.kernel "atomic" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %out = tile.argument inout "out"[%c64, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 16384 at 0
    tile.role compute attributes {threads = 128} {
      %result = tile.full(1.0 : f32) : !accumulator
      tile.store %result, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] {add} : !accumulator, !matrix
    }
  }
}

// So is one that the launch reads back, since a TMA store may not have landed by then.
// CHECK-LABEL: "read_back"
// CHECK: tile.store
tile.kernel "read_back" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %out = tile.argument inout "out"[%c64, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 16384 at 0
    tile.role compute attributes {threads = 128} {
      %result = tile.full(1.0 : f32) : !accumulator
      tile.store %result, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !accumulator, !matrix
      %again = tile.load %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !matrix -> !accumulator
    }
  }
}
