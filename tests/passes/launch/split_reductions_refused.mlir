// RUN: tilec opt %s --tile-split-reductions="schedule=parts=4" | FileCheck %s --implicit-check-not=tile.arrive

!wide = tensor<64x64xf32>
!narrow = tensor<64x64xbf16>

// This loop is cut. Each of the others differs from it in one way, and stays whole.
// CHECK-LABEL: "plain_sum"
// CHECK: tile.launch %c4_i64
// CHECK: tile.arrive
tile.kernel "plain_sum" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = tile.size "N" {bound = 1048576}
  tile.launch %c1 {
  ^bb0(%core: i64):
    %halves = tile.full(0.5 : f32) : !wide
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %halves) -> (!wide) : i64 {
      %next = tile.binary add %acc, %halves : !wide, !wide -> !wide
      scf.yield %next : !wide
    } {tile.schedule = 0}
  }
}

// A decaying sum is not a reduction.
// CHECK-LABEL: "recurrence"
// CHECK: tile.launch %c1_i64
tile.kernel "recurrence" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = tile.size "N" {bound = 1048576}
  tile.launch %c1 {
  ^bb0(%core: i64):
    %halves = tile.full(0.5 : f32) : !wide
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %halves) -> (!wide) : i64 {
      %decayed = tile.binary mul %acc, %halves : !wide, !wide -> !wide
      %next = tile.binary add %decayed, %halves : !wide, !wide -> !wide
      scf.yield %next : !wide
    } {tile.schedule = 0}
  }
}

// Neither is a maximum of a running sum.
// CHECK-LABEL: "mixed_combiners"
// CHECK: tile.launch %c1_i64
tile.kernel "mixed_combiners" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = tile.size "N" {bound = 1048576}
  tile.launch %c1 {
  ^bb0(%core: i64):
    %halves = tile.full(0.5 : f32) : !wide
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %halves) -> (!wide) : i64 {
      %sum = tile.binary add %acc, %halves : !wide, !wide -> !wide
      %next = tile.binary max %sum, %halves : !wide, !wide -> !wide
      scf.yield %next : !wide
    } {tile.schedule = 0}
  }
}

// A sum in 16 bits rounds at each iteration, and parts would round differently.
// CHECK-LABEL: "narrow_sum"
// CHECK: tile.launch %c1_i64
tile.kernel "narrow_sum" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = tile.size "N" {bound = 1048576}
  tile.launch %c1 {
  ^bb0(%core: i64):
    %halves = tile.full(0.5 : bf16) : !narrow
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %halves) -> (!narrow) : i64 {
      %next = tile.binary add %acc, %halves : !narrow, !narrow -> !narrow
      scf.yield %next : !narrow
    } {tile.schedule = 0}
  }
}

// The producer could not load for a later matmul, since it does not know which part will be the last.
// CHECK-LABEL: "matmul_afterwards"
// CHECK: tile.launch %c1_i64
tile.kernel "matmul_afterwards" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = tile.size "N" {bound = 1048576}
  tile.launch %c1 {
  ^bb0(%core: i64):
    %halves = tile.full(0.5 : f32) : !wide
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %halves) -> (!wide) : i64 {
      %next = tile.binary add %acc, %halves : !wide, !wide -> !wide
      scf.yield %next : !wide
    } {tile.schedule = 0}
    %square = tile.matmul %last, %halves : !wide, !wide -> !wide
  }
}
