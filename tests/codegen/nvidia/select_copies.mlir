// RUN: tilec opt %s --tile-select-copies | FileCheck %s --implicit-check-not=tile.write

!matrix = !tile.tensor<1024x64xbf16>
!tile = tensor<64x64xbf16>
!slot = !tile.buffer<64, 64, bf16, contiguous 1>

// A load of an aligned tensor and its write become one TMA copy, and the commit waits for that.
// CHECK-LABEL: "aligned"
// CHECK: tile.role load
// CHECK-NEXT: %[[SLOT:.+]] = tile.acquire %[[RING:.+]] :
// CHECK-NEXT: %[[COPIED:.+]] = tile.copy tma {{.*}} to %[[SLOT]]
// CHECK-NEXT: tile.commit %[[RING]] after %[[COPIED]]
tile.kernel "aligned" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c1024 = arith.constant 1024 : i64
  %x = tile.argument input "x"[%c1024, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 8192 at 0
    tile.role load {
      %tile = tile.load %x[%c0, %c0] extents[%c1024, %c64] axes [0, 1] : !matrix -> !tile
      %slot = tile.acquire %ring : !slot
      tile.write %tile, %slot : !tile, !slot
      tile.commit %ring
    }
  }
}

// TMA gives zeros only past the tensor's end, so it serves a tile that is cut sooner only when the tile is whole.
// CHECK-LABEL: "zeroed_inside"
// CHECK: tile.copy tma_if_whole
tile.kernel "zeroed_inside" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c1024 = arith.constant 1024 : i64
  %x = tile.argument input "x"[%c1024, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  %length = tile.scalar "length" of i32 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 8192 at 0
    tile.role load {
      %tile = tile.load %x[%c0, %c0] extents[%length, %c64] axes [0, 1] {zeroed = array<i64: 0>} : !matrix -> !tile
      %slot = tile.acquire %ring : !slot
      tile.write %tile, %slot : !tile, !slot
      tile.commit %ring
    }
  }
}

// Gathered rows go by cp.async.
// CHECK-LABEL: "gathered"
// CHECK: %[[ROWS:.+]] = tile.iota
// CHECK: tile.copy async {{.*}} at %[[ROWS]]
tile.kernel "gathered" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c1024 = arith.constant 1024 : i64
  %x = tile.argument input "x"[%c1024, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 8192 at 0
    tile.role load {
      %rows = tile.iota 0 : tensor<64x1xi64>
      %tile = tile.load %x[%c0, %c0] extents[%c1024, %c64] axes [-1, 1] at %rows : tensor<64x1xi64> {indexed_axis = 0} : !matrix -> !tile
      %slot = tile.acquire %ring : !slot
      tile.write %tile, %slot : !tile, !slot
      tile.commit %ring
    }
  }
}

// A tensor of unknown alignment is loaded and stored by the threads.
// CHECK-LABEL: "unaligned"
// CHECK: tile.copy plain
tile.kernel "unaligned" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c1024 = arith.constant 1024 : i64
  %x = tile.argument input "x"[%c1024, %c64] {contiguous_axis = 1 : i64} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 8192 at 0
    tile.role load {
      %tile = tile.load %x[%c0, %c0] extents[%c1024, %c64] axes [0, 1] : !matrix -> !tile
      %slot = tile.acquire %ring : !slot
      tile.write %tile, %slot : !tile, !slot
      tile.commit %ring
    }
  }
}

// A consumer's own load and write stay.
// CHECK-LABEL: "in_a_consumer"
// CHECK: %[[TILE:.+]] = tile.load
// CHECK: tile.write %[[TILE]]
tile.kernel "in_a_consumer" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c1024 = arith.constant 1024 : i64
  %x = tile.argument input "x"[%c1024, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %tile = tile.load %x[%c0, %c0] extents[%c1024, %c64] axes [0, 1] : !matrix -> !tile
      %own = tile.buffer 0 : !slot
      tile.write %tile, %own : !tile, !slot
    }
  }
}
