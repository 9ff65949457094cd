// RUN: tilec opt %s --tile-resolve-extents --tile-find-parallel-loops | FileCheck %s

// CHECK-LABEL: "disjoint_writes"
// CHECK: tile.parallel
tile.kernel "disjoint_writes" {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %n = tile.size "N"
  %x = tile.argument inout "x"[%n] : !tile.tensor<?xf32>
  scf.for %i = %c0 to %n step %c8 : i64 {
    %0 = tile.full(1.0 : f32) : tensor<8xf32>
    tile.assemble %0, %x[%i] : tensor<8xf32>, !tile.tensor<?xf32>
  }
}

// CHECK-LABEL: "overlapping_writes"
// CHECK-NOT: tile.parallel
tile.kernel "overlapping_writes" {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %n = tile.size "N"
  %x = tile.argument inout "x"[%n] : !tile.tensor<?xf32>
  scf.for %i = %c0 to %n step %c8 : i64 {
    %0 = tile.full(1.0 : f32) : tensor<9xf32>
    tile.assemble %0, %x[%i] : tensor<9xf32>, !tile.tensor<?xf32>
  }
}

// CHECK-LABEL: "overlapping_writes_with_a_promise"
// CHECK: tile.parallel
tile.kernel "overlapping_writes_with_a_promise" {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %n = tile.size "N"
  %x = tile.argument inout "x"[%n] : !tile.tensor<?xf32>
  scf.for %i = %c0 to %n step %c8 : i64 {
    %0 = tile.full(1.0 : f32) : tensor<9xf32>
    tile.assemble %0, %x[%i] : tensor<9xf32>, !tile.tensor<?xf32>
  } {tile.parallel}
}

// CHECK-LABEL: "atomic_sums"
// CHECK: tile.parallel
tile.kernel "atomic_sums" {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %n = tile.size "N"
  %x = tile.argument inout "x"[%n] : !tile.tensor<?xf32>
  scf.for %i = %c0 to %n step %c8 : i64 {
    %0 = tile.full(1.0 : f32) : tensor<8xf32>
    tile.assemble %0, %x[%c0] {add} : tensor<8xf32>, !tile.tensor<?xf32>
  }
}

// CHECK-LABEL: "a_read_of_the_last_iterations_write"
// CHECK-NOT: tile.parallel
tile.kernel "a_read_of_the_last_iterations_write" {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %n = tile.size "N"
  %x = tile.argument inout "x"[%n] : !tile.tensor<?xf32>
  scf.for %i = %c0 to %n step %c8 : i64 {
    %before = arith.subi %i, %c8 : i64
    %0 = tile.view %x[%before] : !tile.tensor<?xf32> -> tensor<8xf32>
    tile.assemble %0, %x[%i] : tensor<8xf32>, !tile.tensor<?xf32>
  }
}

// With no bound on their number, the sizes could add up to a start that wraps.
// CHECK-LABEL: "segments_with_sizes_from_data"
// CHECK: tile.parallel
tile.kernel "segments_with_sizes_from_data" {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %n = tile.size "N" {bound = 1073741824}
  %x = tile.argument inout "x"[%n] : !tile.tensor<?xf32>
  %sizes = tile.argument input "sizes"[%n] : !tile.tensor<?xi32>
  %last = scf.for %i = %c0 to %n step %c8 iter_args(%start = %c0) -> (i64) : i64 {
    %given = tile.read %sizes[%i] : !tile.tensor<?xi32>
    %size = arith.maxsi %given, %c0 : i64
    %end = arith.addi %start, %size : i64
    %0 = tile.view %x[%start] valid[%size] : !tile.tensor<?xf32> -> tensor<64xf32>
    tile.assemble %0, %x[%start] : tensor<64xf32>, !tile.tensor<?xf32>
    scf.yield %end : i64
  }
}
