// RUN: tilec opt %s --tile-fold-fp4-bias | FileCheck %s --implicit-check-not=bias_in_scale --implicit-check-not=scf.if

!activations = !tile.buffer<16, 64, bf16, contiguous 1>
!weights = !tile.buffer<64, 64, f4E2M1FN, contiguous 1>
!powers = !tile.buffer<64, 2, f8E8M0FNU, contiguous 1>
!packed = tensor<64x64xf4E2M1FN>
!scales = tensor<64x64xf8E8M0FNU>
!operand = tensor<64x64xbf16>
!accumulator = tensor<64x16xf32>

// The second loop also stores its scales, which must have their own values.
// CHECK-LABEL: "two_loops"
// CHECK: %[[GREATEST:.+]] = tile.warp_max
// CHECK: %[[FITS:.+]] = arith.cmpi sle, %[[GREATEST]], %c128_i64
// CHECK: scf.if %[[FITS]]
// CHECK-COUNT-2: tile.cast {{.*}}tile.bias_in_scale
// CHECK: tile.multiply
// CHECK: else
// CHECK: tile.multiply
// CHECK: tile.release
tile.kernel "two_loops" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c4096 = arith.constant 4096 : i64
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  %seen = tile.argument output "seen"[%c64, %c64] : !tile.tensor<64x64xbf16>
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 4 slots of 8192 at 0
    tile.role compute attributes {threads = 128, tile.few_columns} {
      %start = tile.full(0.0 : f32) : !accumulator
      %first = scf.for %k = %c0 to %c4096 step %c64 iter_args(%acc = %start) -> (!accumulator) : i64 {
        %x, %slot, %powers = tile.wait %ring : !activations, !weights, !powers
        %scales = tile.fetch %powers : !powers -> !scales
        %packed = tile.fetch %slot : !weights -> !packed
        %codes = tile.cast %packed : !packed -> !operand
        %factors = tile.cast %scales : !scales -> !operand
        %weights = tile.binary mul %codes, %factors : !operand, !operand -> !operand
        %next = tile.multiply %weights, %x into %acc : !accumulator {b_trans} : !operand, !activations -> !accumulator
        tile.release %ring
        scf.yield %next : !accumulator
      }
      %sum = scf.for %k = %c0 to %c4096 step %c64 iter_args(%acc = %first) -> (!accumulator) : i64 {
        %x, %slot, %powers = tile.wait %ring : !activations, !weights, !powers
        %scales = tile.fetch %powers : !powers -> !scales
        %packed = tile.fetch %slot : !weights -> !packed
        %codes = tile.cast %packed : !packed -> !operand
        %factors = tile.cast %scales : !scales -> !operand
        %weights = tile.binary mul %codes, %factors : !operand, !operand -> !operand
        %next = tile.multiply %weights, %x into %acc : !accumulator {b_trans} : !operand, !activations -> !accumulator
        tile.store %factors, %seen[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !operand, !tile.tensor<64x64xbf16>
        tile.release %ring
        scf.yield %next : !accumulator
      }
      tile.store %sum, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !accumulator, !tile.tensor<64x64xf32>
    }
  }
}
