// RUN: tilec opt %s --tile-resolve-extents --tile-number-statements --tile-split-keys="schedule=split=4" | FileCheck %s

!tile = tensor<16x16xf32>
!column = tensor<16x1xf32>

// CHECK-LABEL: "parts_and_then_their_join"
// CHECK: scf.for %{{.+}} = %c0_i64 to %c32_i64 step %c16_i64
// CHECK: scf.for %{{.+}} = %c0_i64 to %c4_i64
// CHECK: %[[PART:.+]]:2 = scf.for
// CHECK: tile.matmul
// CHECK: tile.store %[[PART]]#0, %[[PEAKS:[0-9]+]]
// CHECK: tile.store %[[PART]]#1, %[[SUMS:[0-9]+]]
// CHECK: scf.for %{{.+}} = %c0_i64 to %c32_i64 step %c16_i64
// CHECK-NOT: tile.matmul
// CHECK: tile.load %[[PEAKS]]{{.*}} -> tensor<4x16x1xf32>
// CHECK: tile.load %[[SUMS]]
// CHECK: tile.unary exp
// CHECK: tile.reduce sum {{.*}} along 0
// CHECK: tile.unary log
tile.kernel "parts_and_then_their_join" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c16 = arith.constant 16 : i64
  %c32 = arith.constant 32 : i64
  %c1024 = arith.constant 1024 : i64
  %q = tile.argument input "q"[%c32, %c16] : !tile.tensor<32x16xf32>
  %k = tile.argument input "k"[%c16, %c1024] : !tile.tensor<16x1024xf32>
  %out = tile.argument output "out"[%c32, %c1] : !tile.tensor<32x1xf32>
  scf.for %m = %c0 to %c32 step %c16 : i64 {
    %floor = tile.full(-1.0e30 : f32) : !column
    %zeros = tile.full(0.0 : f32) : !column
    %last:2 = scf.for %n = %c0 to %c1024 step %c16 iter_args(%peak = %floor, %sum = %zeros) -> (!column, !column) : i64 {
      %queries = tile.view %q[%m, %c0] : !tile.tensor<32x16xf32> -> !tile
      %keys = tile.view %k[%c0, %n] : !tile.tensor<16x1024xf32> -> !tile
      %scores = tile.matmul %queries, %keys : !tile, !tile -> !tile
      %greatest = tile.reduce max %scores along 1 : !tile -> !column
      %next_peak = tile.binary max %peak, %greatest : !column, !column -> !column
      %shifted = tile.binary sub %scores, %next_peak : !tile, !column -> !tile
      %weights = tile.unary exp %shifted : !tile -> !tile
      %added = tile.reduce sum %weights along 1 : !tile -> !column
      %gap = tile.binary sub %peak, %next_peak : !column, !column -> !column
      %fade = tile.unary exp %gap : !column -> !column
      %faded = tile.binary mul %sum, %fade : !column, !column -> !column
      %next_sum = tile.binary add %faded, %added : !column, !column -> !column
      scf.yield %next_peak, %next_sum : !column, !column
    }
    %logarithm = tile.unary log %last#1 : !column -> !column
    tile.assemble %logarithm, %out[%m, %c0] : !column, !tile.tensor<32x1xf32>
  }
}
