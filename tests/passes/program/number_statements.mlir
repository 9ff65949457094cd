// RUN: tilec opt %s --tile-number-statements | FileCheck %s --implicit-check-not=tile.schedule

!tile = tensor<8x8xf32>

// A matmul and the reduction of its result are one statement.
// CHECK-LABEL: "chained"
// CHECK: tile.matmul {{.*}} {tile.schedule = 0 : i64}
// CHECK: tile.reduce {{.*}} {tile.schedule = 0 : i64}
tile.kernel "chained" {
  %ones = tile.full(1.0 : f32) : !tile
  %scores = tile.matmul %ones, %ones : !tile, !tile -> !tile
  %peaks = tile.reduce max %scores along 1 : !tile -> tensor<8x1xf32>
}

// Sharing a load does not join two statements, since each can make its own.
// CHECK-LABEL: "independent"
// CHECK: tile.matmul {{.*}} {tile.schedule = 0 : i64}
// CHECK: tile.reduce {{.*}} {tile.schedule = 1 : i64}
tile.kernel "independent" {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %x = tile.argument input "x"[%c8, %c8] : !tile.tensor<8x8xf32>
  %values = tile.load %x[%c0, %c0] extents[%c8, %c8] axes [0, 1] : !tile.tensor<8x8xf32> -> !tile
  %square = tile.matmul %values, %values : !tile, !tile -> !tile
  %peaks = tile.reduce max %values along 1 : !tile -> tensor<8x1xf32>
}

// In a nest, the loop that carries a tile is marked along with its matmul, and the loop around it is not.
// CHECK-LABEL: "nest"
// CHECK: tile.matmul {{.*}} {tile.schedule = 0 : i64}
// CHECK-NEXT: scf.yield
// CHECK-NEXT: } {tile.schedule = 0 : i64}
tile.kernel "nest" {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %n = tile.size "N"
  %ones = tile.full(1.0 : f32) : !tile
  scf.for %row = %c0 to %n step %c8 : i64 {
    %sum = scf.for %k = %c0 to %n step %c8 iter_args(%acc = %ones) -> (!tile) : i64 {
      %next = tile.matmul %ones, %ones into %acc : !tile : !tile, !tile -> !tile
      scf.yield %next : !tile
    }
  }
}

// A statement that is only pointwise has nothing to mark.
// CHECK-LABEL: "pointwise"
// CHECK: tile.unary exp
tile.kernel "pointwise" {
  %ones = tile.full(1.0 : f32) : !tile
  %powers = tile.unary exp %ones : !tile -> !tile
}
