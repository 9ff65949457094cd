// RUN: tilec opt %s --tile-resolve-extents --tile-narrow-positions | FileCheck %s

// CHECK-LABEL: "a_long_row_is_swept_once"
// CHECK-NOT: tile.reduce
// CHECK: tile.reduce max {{.*}} : tensor<16384xi64> -> tensor<1xi64>
// CHECK-NOT: tile.reduce
tile.kernel "a_long_row_is_swept_once" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %length = arith.constant 16384 : i64
  %x = tile.argument input "x"[%length] : !tile.tensor<16384xi32>
  %out = tile.argument output "out"[%c1] : !tile.tensor<1xi64>
  %row = tile.view %x[%c0] : !tile.tensor<16384xi32> -> tensor<16384xi32>
  %peak = tile.reduce max %row along 0 : tensor<16384xi32> -> tensor<1xi32>
  %hit = tile.compare eq %row, %peak : tensor<16384xi32>, tensor<1xi32> -> tensor<16384xi1>
  %positions = tile.iota 0 : tensor<16384xi64>
  %none = tile.full(9223372036854775807) : tensor<i64>
  %found = tile.where %hit, %positions, %none : tensor<16384xi1>, tensor<16384xi64>, tensor<i64> -> tensor<16384xi64>
  %first = tile.reduce min %found along 0 : tensor<16384xi64> -> tensor<1xi64>
  tile.assemble %first, %out[%c0] : tensor<1xi64>, !tile.tensor<1xi64>
}
