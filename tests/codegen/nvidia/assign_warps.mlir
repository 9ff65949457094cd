// RUN: tilec opt %s --tile-assign-warps=target=sm_90a | FileCheck %s

// The producer is a warpgroup, and so is the consumer of a multiply of 64 rows.
// CHECK-LABEL: "rows_for_one"
// CHECK: tile.role load attributes {threads = 128 : i64}
// CHECK: tile.role compute attributes {threads = 128 : i64}
tile.kernel "rows_for_one" {
  %c1 = arith.constant 1 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role load {
    }
    tile.role compute {
      %a = tile.buffer 0 : !tile.buffer<64, 64, bf16, contiguous 1>
      %b = tile.buffer 16384 : !tile.buffer<64, 256, bf16, contiguous 1>
      %sum = tile.multiply %a, %b : !tile.buffer<64, 64, bf16, contiguous 1>, !tile.buffer<64, 256, bf16, contiguous 1> -> tensor<64x256xf32>
    }
  }
}

// Two warpgroups share 128 rows.
// CHECK-LABEL: "rows_for_two"
// CHECK: tile.role compute attributes {threads = 256 : i64}
tile.kernel "rows_for_two" {
  %c1 = arith.constant 1 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role load {
    }
    tile.role compute {
      %a = tile.buffer 0 : !tile.buffer<128, 64, bf16, contiguous 1>
      %b = tile.buffer 16384 : !tile.buffer<64, 64, bf16, contiguous 1>
      %sum = tile.multiply %a, %b : !tile.buffer<128, 64, bf16, contiguous 1>, !tile.buffer<64, 64, bf16, contiguous 1> -> tensor<128x64xf32>
    }
  }
}

// Two warpgroups also share 64 rows that are wider than one instruction.
// CHECK-LABEL: "columns_for_two"
// CHECK: tile.role compute attributes {threads = 256 : i64}
tile.kernel "columns_for_two" {
  %c1 = arith.constant 1 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role load {
    }
    tile.role compute {
      %a = tile.buffer 0 : !tile.buffer<64, 64, bf16, contiguous 1>
      %b = tile.buffer 16384 : !tile.buffer<64, 512, bf16, contiguous 1>
      %sum = tile.multiply %a, %b : !tile.buffer<64, 64, bf16, contiguous 1>, !tile.buffer<64, 512, bf16, contiguous 1> -> tensor<64x512xf32>
    }
  }
}

// Two accumulators that are live at once, and too large for one warpgroup's registers, get a second warpgroup.
// CHECK-LABEL: "live_accumulators"
// CHECK: tile.role compute attributes {threads = 256 : i64}
tile.kernel "live_accumulators" {
  %c1 = arith.constant 1 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %a = tile.buffer 0 : !tile.buffer<64, 64, bf16, contiguous 1>
      %b = tile.buffer 16384 : !tile.buffer<64, 256, bf16, contiguous 1>
      %sum = tile.multiply %a, %b : !tile.buffer<64, 64, bf16, contiguous 1>, !tile.buffer<64, 256, bf16, contiguous 1> -> tensor<64x256xf32>
      %other = tile.multiply %a, %b : !tile.buffer<64, 64, bf16, contiguous 1>, !tile.buffer<64, 256, bf16, contiguous 1> -> tensor<64x256xf32>
      %gated = tile.binary mul %sum, %other : tensor<64x256xf32>, tensor<64x256xf32> -> tensor<64x256xf32>
    }
  }
}

// Without a multiply, a small tile gets one warp.
// CHECK-LABEL: "small_tile"
// CHECK: tile.role compute attributes {threads = 32 : i64}
tile.kernel "small_tile" {
  %c1 = arith.constant 1 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %zeros = tile.full(0.0 : f32) : tensor<64xf32>
    }
  }
}

// A large one gets two warpgroups at most.
// CHECK-LABEL: "large_tile"
// CHECK: tile.role compute attributes {threads = 256 : i64}
tile.kernel "large_tile" {
  %c1 = arith.constant 1 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %zeros = tile.full(0.0 : f32) : tensor<16384xf32>
    }
  }
}

// A kernel that has no launch has no role to give threads to.
// CHECK-LABEL: "no_launch"
// CHECK-NEXT: tile.size
// CHECK-NEXT: }
tile.kernel "no_launch" {
  %n = tile.size "N"
}
