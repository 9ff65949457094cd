// RUN: tilec opt %s --tile-split-reductions="schedule=parts=2" | FileCheck %s

!tile = tensor<64x64xf32>
!column = tensor<64x1xf32>

// Each part stores its maximum and its sum. Two sums are rescaled to the greater maximum before they are added.
// CHECK-LABEL: "online_softmax"
// CHECK: tile.launch %c2_i64
// CHECK: %[[PART:.+]]:2 = scf.for
// CHECK: tile.store %[[PART]]#0, %[[PEAKS:[0-9]+]]
// CHECK: tile.store %[[PART]]#1, %[[SUMS:[0-9]+]]
// CHECK: tile.arrive
// CHECK: %[[JOINED:.+]]:2 = scf.for
// CHECK: %[[NEW_PEAK:.+]] = tile.load %[[PEAKS]]
// CHECK: %[[NEW_SUM:.+]] = tile.load %[[SUMS]]
// CHECK: %[[OLD_PEAK:.+]] = tile.where
// CHECK: %[[OLD_SUM:.+]] = tile.where
// CHECK: %[[PEAK:.+]] = tile.binary max %[[OLD_PEAK]], %[[NEW_PEAK]]
// CHECK-DAG: %[[OLD_DIFFERENCE:.+]] = tile.binary sub %[[OLD_PEAK]], %[[PEAK]]
// CHECK-DAG: %[[OLD_GAP:.+]] = tile.where %{{.+}}, %{{.+}}, %[[OLD_DIFFERENCE]]
// CHECK-DAG: %[[OLD_FADE:.+]] = tile.unary exp %[[OLD_GAP]]
// CHECK-DAG: %[[OLD:.+]] = tile.binary mul %[[OLD_SUM]], %[[OLD_FADE]]
// CHECK-DAG: %[[NEW_DIFFERENCE:.+]] = tile.binary sub %[[NEW_PEAK]], %[[PEAK]]
// CHECK-DAG: %[[NEW_GAP:.+]] = tile.where %{{.+}}, %{{.+}}, %[[NEW_DIFFERENCE]]
// CHECK-DAG: %[[NEW_FADE:.+]] = tile.unary exp %[[NEW_GAP]]
// CHECK-DAG: %[[NEW:.+]] = tile.binary mul %[[NEW_SUM]], %[[NEW_FADE]]
// CHECK: %[[SUM:.+]] = tile.binary add %[[OLD]], %[[NEW]]
// CHECK: %[[LAST_PEAK:.+]] = tile.binary max %[[PEAK]],
// CHECK: tile.binary mul %[[SUM]],
// CHECK: scf.yield %[[LAST_PEAK]],
// CHECK: tile.unary log %[[JOINED]]#1
tile.kernel "online_softmax" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N" {bound = 1048576}
  %x = tile.argument input "x"[%c64, %n] : !tile.tensor<64x?xf32>
  tile.launch %c1 {
  ^bb0(%core: i64):
    %floor = tile.full(-1.0e30 : f32) : !column
    %zeros = tile.full(0.0 : f32) : !column
    %last:2 = scf.for %k = %c0 to %n step %c64 iter_args(%peak = %floor, %sum = %zeros) -> (!column, !column) : i64 {
      %scores = tile.load %x[%c0, %k] extents[%c64, %c64] axes [0, 1] : !tile.tensor<64x?xf32> -> !tile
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
    } {tile.schedule = 0}
    %logarithm = tile.unary log %last#1 : !column -> !column
  }
}

// A sum that fades by another base than its weights depends on where it is cut, so it stays whole.
// CHECK-LABEL: "mixed_bases"
// CHECK: tile.launch %c1_i64
// CHECK-NOT: tile.arrive
tile.kernel "mixed_bases" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N" {bound = 1048576}
  %x = tile.argument input "x"[%c64, %n] : !tile.tensor<64x?xf32>
  tile.launch %c1 {
  ^bb0(%core: i64):
    %floor = tile.full(-1.0e30 : f32) : !column
    %zeros = tile.full(0.0 : f32) : !column
    %last:2 = scf.for %k = %c0 to %n step %c64 iter_args(%peak = %floor, %sum = %zeros) -> (!column, !column) : i64 {
      %scores = tile.load %x[%c0, %k] extents[%c64, %c64] axes [0, 1] : !tile.tensor<64x?xf32> -> !tile
      %greatest = tile.reduce max %scores along 1 : !tile -> !column
      %next_peak = tile.binary max %peak, %greatest : !column, !column -> !column
      %shifted = tile.binary sub %scores, %next_peak : !tile, !column -> !tile
      %weights = tile.unary exp %shifted : !tile -> !tile
      %added = tile.reduce sum %weights along 1 : !tile -> !column
      %gap = tile.binary sub %peak, %next_peak : !column, !column -> !column
      %fade = tile.unary exp2 %gap : !column -> !column
      %faded = tile.binary mul %sum, %fade : !column, !column -> !column
      %next_sum = tile.binary add %faded, %added : !column, !column -> !column
      scf.yield %next_peak, %next_sum : !column, !column
    } {tile.schedule = 0}
    %logarithm = tile.unary log %last#1 : !column -> !column
  }
}
