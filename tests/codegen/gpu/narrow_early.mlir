// RUN: tilec opt %s --tile-narrow-early | FileCheck %s

!sum = tensor<64x256xf32, #tile.layout<2, registers [[2, 1, 1], [2, 0, 8], [32, 1, 8]], threads [[4, 1, 2], [8, 0, 1], [4, 0, 16]]>>
#operand = #tile.layout<2, registers [[2, 1, 1], [2, 0, 8], [2, 1, 8]], threads [[4, 1, 2], [8, 0, 1], [4, 0, 16]]>
!whole = tensor<64x16xf32, #operand>
!narrow = tensor<64x16xbf16, #operand>
!right = !tile.buffer<16, 256, bf16, contiguous 1>

// CHECK: tile.binary mul
// CHECK-NEXT: tile.cast
// CHECK-NEXT: tile.cast
// CHECK-NEXT: tile.multiply
// CHECK-NEXT: tile.multiply
tile.kernel "both_operands_are_narrowed_before_either_multiply" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128} {
      %right = tile.buffer 0 : !right
      %zeros = tile.full(0.0 : f32) : !sum
      %last = scf.for %i = %c0 to %core step %c1 iter_args(%sum = %zeros) -> !sum : i64 {
        %p = tile.full(1.0 : f32) : !whole
        %first = tile.cast %p : !whole -> !narrow
        %once = tile.multiply %first, %right into %sum : !sum : !narrow, !right -> !sum
        %square = tile.binary mul %p, %p : !whole, !whole -> !whole
        %second = tile.cast %square : !whole -> !narrow
        %twice = tile.multiply %second, %right into %once : !sum : !narrow, !right -> !sum
        scf.yield %twice : !sum
      }
    }
  }
}
