// RUN: tilec opt %s --tile-fold-loads=target=sm_90a | FileCheck %s

// CHECK-LABEL: "a_gather_by_blocks_repeats_its_elements"
// CHECK: tile.load {{.*}} axes [0, 1] {repeats = array<i64: 1, 32>, zeroed = array<i64: 1>}
// CHECK: tile.load {{.*}} axes [0, -1] at
tile.kernel "a_gather_by_blocks_repeats_its_elements" {
  %c0 = arith.constant 0 : i64
  %c16 = arith.constant 16 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%n, %n] : !tile.tensor<?x?xf32>
  %y = tile.argument output "y"[%n, %n] : !tile.tensor<?x?xf32>
  %block = tile.full(32 : i64) : tensor<i64>
  %ramp = tile.iota 1 : tensor<1x64xi64>
  scf.for %k = %c0 to %n step %c64 : i64 {
    %first = tile.splat %k : i64 -> tensor<i64>
    %0 = tile.binary add %ramp, %first : tensor<1x64xi64>, tensor<i64> -> tensor<1x64xi64>
    %1 = tile.binary div %0, %block : tensor<1x64xi64>, tensor<i64> -> tensor<1x64xi64>
    %2 = tile.load %x[%c0, %c0] extents[%n, %n] axes [0, -1] at %1 : tensor<1x64xi64> {indexed_axis = 1 : i64} : !tile.tensor<?x?xf32> -> tensor<8x64xf32>
    tile.store %2, %y[%c0, %c0] extents[%n, %n] axes [0, 1] : tensor<8x64xf32>, !tile.tensor<?x?xf32>
  }
  // This one may start within a block.
  scf.for %k = %c0 to %n step %c16 : i64 {
    %first = tile.splat %k : i64 -> tensor<i64>
    %0 = tile.binary add %ramp, %first : tensor<1x64xi64>, tensor<i64> -> tensor<1x64xi64>
    %1 = tile.binary div %0, %block : tensor<1x64xi64>, tensor<i64> -> tensor<1x64xi64>
    %2 = tile.load %x[%c0, %c0] extents[%n, %n] axes [0, -1] at %1 : tensor<1x64xi64> {indexed_axis = 1 : i64} : !tile.tensor<?x?xf32> -> tensor<8x64xf32>
    tile.store %2, %y[%c0, %c0] extents[%n, %n] axes [0, 1] : tensor<8x64xf32>, !tile.tensor<?x?xf32>
  }
}

// CHECK-LABEL: "one_operand_of_integers_keeps_its_mask"
// CHECK: %[[A:.+]] = tile.cast
// CHECK: %[[B:.+]] = tile.mask
// CHECK: tile.matmul %[[A]], %[[B]]
tile.kernel "one_operand_of_integers_keeps_its_mask" {
  %c0 = arith.constant 0 : i64
  %all = arith.constant 9223372036854775807 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%n, %n] : !tile.tensor<?x?xi8>
  %y = tile.argument output "y"[%n, %n] : !tile.tensor<?x?xf32>
  %0 = tile.load %x[%c0, %c0] extents[%n, %n] axes [0, 1] : !tile.tensor<?x?xi8> -> tensor<64x64xi8>
  %1 = tile.binary add %0, %0 : tensor<64x64xi8>, tensor<64x64xi8> -> tensor<64x64xi8>
  %2 = tile.cast %1 : tensor<64x64xi8> -> tensor<64x64xf16>
  %3 = tile.mask %2[%all, %n](0.0 : f16) : tensor<64x64xf16>
  %4 = tile.mask %2[%n, %all](0.0 : f16) : tensor<64x64xf16>
  %5 = tile.matmul %3, %4 : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
  tile.store %5, %y[%c0, %c0] extents[%n, %n] axes [0, 1] : tensor<64x64xf32>, !tile.tensor<?x?xf32>
}
