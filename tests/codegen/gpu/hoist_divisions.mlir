// RUN: tilec opt %s --tile-hoist-divisions | FileCheck %s

!list = tensor<128xi64>

// A pixel's row is the same for every tap. The quotient that changes with the tap stays.
// CHECK-LABEL: "rows_of_pixels"
// CHECK: tile.binary div
// CHECK-NEXT: scf.for
// CHECK: tile.binary add
// CHECK-NEXT: tile.binary rem
tile.kernel "rows_of_pixels" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c9 = arith.constant 9 : i64
  %c128 = arith.constant 128 : i64
  %width = tile.scalar "width" of i32 : i64
  %out = tile.argument output "out"[%c9, %c128] : !tile.tensor<9x128xi64>
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %pixels = tile.iota 0 : !list
      scf.for %tap = %c0 to %c9 step %c1 : i64 {
        %widths = tile.splat %width : i64 -> tensor<i64>
        %rows = tile.binary div %pixels, %widths : !list, tensor<i64> -> !list
        %shift = tile.splat %tap : i64 -> tensor<i64>
        %shifted = tile.binary add %rows, %shift : !list, tensor<i64> -> !list
        %wrapped = tile.binary rem %shifted, %widths : !list, tensor<i64> -> !list
        tile.store %wrapped, %out[%tap, %c0] extents[%c1, %c128] axes [1] : !list, !tile.tensor<9x128xi64>
      }
    }
  }
}
