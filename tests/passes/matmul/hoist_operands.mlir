// RUN: tilec opt %s --tile-resolve-extents --tile-number-statements > %t
// RUN: tilec opt %t --tile-hoist-operands="schedule=ahead=1" | FileCheck %s
// RUN: tilec opt %t --tile-hoist-operands | FileCheck %s --check-prefix=FUSED

// FUSED-NOT: tile.temporary

// CHECK: %[[AHEAD:.+]] = tile.temporary
// CHECK: %[[POWERS:.+]] = tile.unary exp
// CHECK: tile.store %[[POWERS]], %[[AHEAD]][
// CHECK: scf.for
// CHECK-NOT: tile.unary
// CHECK: %[[LEFT:.+]] = tile.load %[[AHEAD]][
// CHECK: tile.matmul %[[LEFT]],
tile.kernel "what_each_iteration_repeats_comes_first" {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%c64, %c64] : !tile.tensor<64x64xbf16>
  %w = tile.argument input "w"[%c64, %n] : !tile.tensor<64x?xbf16>
  %out = tile.argument output "out"[%c64, %n] : !tile.tensor<64x?xf32>
  scf.for %j = %c0 to %n step %c64 : i64 {
    %0 = tile.view %x[%c0, %c0] : !tile.tensor<64x64xbf16> -> tensor<64x64xbf16>
    %1 = tile.unary exp %0 : tensor<64x64xbf16> -> tensor<64x64xbf16>
    %2 = tile.view %w[%c0, %j] : !tile.tensor<64x?xbf16> -> tensor<64x64xbf16>
    %3 = tile.matmul %1, %2 : tensor<64x64xbf16>, tensor<64x64xbf16> -> tensor<64x64xf32>
    tile.assemble %3, %out[%c0, %j] : tensor<64x64xf32>, !tile.tensor<64x?xf32>
  }
}
