// RUN: tilec opt %s --tile-assign-warps=target=sm_100a | FileCheck %s

// The producer and the matrix role fit in one warpgroup, and two warpgroups read an accumulator of 128 rows.
// CHECK-LABEL: "three_roles"
// CHECK: tile.role load attributes {threads = 64 : i64}
// CHECK: tile.role matrix attributes {threads = 32 : i64}
// CHECK: tile.role compute attributes {threads = 256 : i64}
tile.kernel "three_roles" {
  %c1 = arith.constant 1 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    %accumulators = tile.ring 2 slots of 65536 at 0 from matrix
    tile.role load {
    }
    tile.role matrix {
    }
    tile.role compute {
      %started = arith.constant true
      %slot = tile.wait %accumulators : !tile.buffer<128, 128, f32, contiguous 1>
      %sum = tile.collect %slot started %started : !tile.buffer<128, 128, f32, contiguous 1> -> tensor<128x128xf32>
    }
  }
}
