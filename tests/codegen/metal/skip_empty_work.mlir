// RUN: tilec opt %s --tile-skip-empty-work=target=metal | FileCheck %s --implicit-check-not=scf.if
// RUN: not tilec opt %s --tile-skip-empty-work=target=sm_90a 2>&1 | FileCheck %s --check-prefix=OTHER

// OTHER: sm_90a has no pass tile-skip-empty-work

!operand = !tile.buffer<32, 32, bf16, contiguous 1>
!tile = tensor<32x32xf32>

// A work item reads its store's extents first, and multiplies only if it has something to store.
// CHECK-LABEL: "ragged_rows"
// CHECK: scf.for
// CHECK-NEXT: %[[ROWS:.+]] = tile.read
// CHECK: arith.cmpi sgt, %[[ROWS]], %c0_i64
// CHECK: scf.if
// CHECK-NEXT: tile.buffer
// CHECK-NEXT: tile.multiply
// CHECK-NEXT: tile.store
tile.kernel "ragged_rows" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %c32 = arith.constant 32 : i64
  %lengths = tile.argument input "lengths"[%c8] : !tile.tensor<8xi32>
  %out = tile.argument output "out"[%c8, %c32, %c32] : !tile.tensor<8x32x32xf32>
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128} {
      scf.for %item = %core to %c8 step %c1 : i64 {
        %a = tile.buffer 0 : !operand
        %result = tile.multiply %a, %a : !operand, !operand -> !tile
        %rows = tile.read %lengths[%item] : !tile.tensor<8xi32>
        tile.store %result, %out[%item, %c0, %c0] extents[%c1, %rows, %c32] axes [1, 2] : !tile, !tile.tensor<8x32x32xf32>
      } {tile.parallel}
    }
  }
}

// Work without a multiply is not worth the branch.
// CHECK-LABEL: "no_multiply"
// CHECK: tile.store
tile.kernel "no_multiply" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %c32 = arith.constant 32 : i64
  %lengths = tile.argument input "lengths"[%c8] : !tile.tensor<8xi32>
  %out = tile.argument output "out"[%c8, %c32, %c32] : !tile.tensor<8x32x32xf32>
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128} {
      scf.for %item = %core to %c8 step %c1 : i64 {
        %result = tile.full(1.0 : f32) : !tile
        %rows = tile.read %lengths[%item] : !tile.tensor<8xi32>
        tile.store %result, %out[%item, %c0, %c0] extents[%c1, %rows, %c32] axes [1, 2] : !tile, !tile.tensor<8x32x32xf32>
      } {tile.parallel}
    }
  }
}

// An extent that the loop itself writes cannot be read first.
// CHECK-LABEL: "written_extent"
// CHECK: tile.multiply
// CHECK: tile.read
tile.kernel "written_extent" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %c32 = arith.constant 32 : i64
  %lengths = tile.argument inout "lengths"[%c8] : !tile.tensor<8xi32>
  %out = tile.argument output "out"[%c8, %c32, %c32] : !tile.tensor<8x32x32xf32>
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128} {
      scf.for %item = %core to %c8 step %c1 : i64 {
        %a = tile.buffer 0 : !operand
        %result = tile.multiply %a, %a : !operand, !operand -> !tile
        %ones = tile.full(1 : i32) : tensor<1xi32>
        tile.store %ones, %lengths[%item] extents[%c1] axes [0] : tensor<1xi32>, !tile.tensor<8xi32>
        %rows = tile.read %lengths[%item] : !tile.tensor<8xi32>
        tile.store %result, %out[%item, %c0, %c0] extents[%c1, %rows, %c32] axes [1, 2] : !tile, !tile.tensor<8x32x32xf32>
      } {tile.parallel}
    }
  }
}
