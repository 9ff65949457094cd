// RUN: tilec opt %s --tile-place-barriers | FileCheck %s

// CHECK: tile.role compute
// CHECK-NOT: tile.barrier
// CHECK: tile.store
// CHECK-NEXT: tile.buffer
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.write
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.transpose
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.store
// CHECK-NEXT: tile.barrier
tile.kernel "only_what_is_touched_twice_is_fenced" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument inout "x"[%c8, %c8] : !tile.tensor<8x8xf16>
  %out = tile.argument output "out"[%c8, %c8] : !tile.tensor<8x8xf16>
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %0 = tile.load %x[%c0, %c0] extents[%c8, %c8] axes [0, 1] : !tile.tensor<8x8xf16> -> tensor<8x8xf16>
      tile.store %0, %out[%c0, %c0] extents[%c8, %c8] axes [0, 1] : tensor<8x8xf16>, !tile.tensor<8x8xf16>
      %buffer = tile.buffer 0 : !tile.buffer<8, 8, f16, contiguous 1>
      tile.write %0, %buffer : tensor<8x8xf16>, !tile.buffer<8, 8, f16, contiguous 1>
      %1 = tile.transpose %0 [1, 0] : tensor<8x8xf16> -> tensor<8x8xf16>
      tile.store %1, %x[%c0, %c0] extents[%c8, %c8] axes [0, 1] : tensor<8x8xf16>, !tile.tensor<8x8xf16>
    }
  }
}
