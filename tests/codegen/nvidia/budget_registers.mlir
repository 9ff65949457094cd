// RUN: tilec opt %s --tile-budget-registers | FileCheck %s

// A block of 384 threads starts with 168 registers each, so a producer's thread and two of a consumer share 504.
// FileCheck has no inequalities, so `max(x, y)` checks that a count is x and at least y, and `min` that it is at most y.

!matrix = !tile.tensor<64x64xbf16>
!slot = !tile.buffer<64, 64, bf16, contiguous 1>
!wide = tensor<128x256xf32, #tile.layout<2, registers [[2, 1, 1], [2, 0, 8], [32, 1, 8]], threads [[4, 1, 2], [8, 0, 1], [4, 0, 16], [2, 0, 64]]>>
!narrow = tensor<128x64xf32, #tile.layout<2, registers [[2, 1, 1], [2, 0, 8], [8, 1, 8]], threads [[4, 1, 2], [8, 0, 1], [4, 0, 16], [2, 0, 64]]>>
!short = tensor<64x256xf32, #tile.layout<2, registers [[2, 1, 1], [2, 0, 8], [32, 1, 8]], threads [[4, 1, 2], [8, 0, 1], [4, 0, 16]]>>

// A producer that only asks for TMA copies gives up registers, and the consumer gets all of those.
// CHECK-LABEL: "tma_producer"
// CHECK: tile.role load attributes {registers = [[#%u,OF_TMA:]] :
// CHECK: tile.role compute attributes {registers = [[#max(div(504 - OF_TMA, 2), 200)]] :
tile.kernel "tma_producer" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %x = tile.argument input "x"[%c64, %c64] : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 8192 at 0
    tile.role load attributes {threads = 128} {
      %slot = tile.acquire %ring : !slot
      %copied = tile.copy tma %x[%c0, %c0] extents[%c64, %c64] axes [0, 1] to %slot : !matrix, !slot
      tile.commit %ring after %copied
    }
    tile.role compute attributes {threads = 256} {
      %a = tile.buffer 16384 : !tile.buffer<128, 64, bf16, contiguous 1>
      %b = tile.buffer 32768 : !tile.buffer<64, 256, bf16, contiguous 1>
      %sum = tile.multiply %a, %b : !tile.buffer<128, 64, bf16, contiguous 1>, !tile.buffer<64, 256, bf16, contiguous 1> -> !wide
      %result = tile.unary exp %sum : !wide -> !wide
    }
  }
}

// A producer whose threads copy keeps more, where little is live in the consumer.
// CHECK-LABEL: "copying_producer"
// CHECK: tile.role load attributes {registers = [[#%u,OF_ASYNC:]] :
// CHECK: tile.role compute attributes {registers = [[#min(div(504 - OF_ASYNC, 2), div(504 - OF_TMA, 2) - 8)]] :
tile.kernel "copying_producer" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %x = tile.argument input "x"[%c64, %c64] : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 8192 at 0
    tile.role load attributes {threads = 128} {
      %slot = tile.acquire %ring : !slot
      %copied = tile.copy async %x[%c0, %c0] extents[%c64, %c64] axes [0, 1] to %slot : !matrix, !slot
      tile.commit %ring after %copied
    }
    tile.role compute attributes {threads = 256} {
      %a = tile.buffer 16384 : !tile.buffer<128, 64, bf16, contiguous 1>
      %b = tile.buffer 32768 : !tile.buffer<64, 64, bf16, contiguous 1>
      %sum = tile.multiply %a, %b : !tile.buffer<128, 64, bf16, contiguous 1>, !tile.buffer<64, 64, bf16, contiguous 1> -> !narrow
      %result = tile.unary exp %sum : !narrow -> !narrow
    }
  }
}

// The same producer gives more up to a consumer with a wide accumulator.
// CHECK-LABEL: "crowded_consumer"
// CHECK: tile.role load attributes {registers = [[#%u,BESIDE_WIDE:]] :
// CHECK: tile.role compute attributes {registers = [[#max(div(504 - BESIDE_WIDE, 2), div(504 - OF_ASYNC, 2) + 8)]] :
tile.kernel "crowded_consumer" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %x = tile.argument input "x"[%c64, %c64] : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 8192 at 0
    tile.role load attributes {threads = 128} {
      %slot = tile.acquire %ring : !slot
      %copied = tile.copy async %x[%c0, %c0] extents[%c64, %c64] axes [0, 1] to %slot : !matrix, !slot
      tile.commit %ring after %copied
    }
    tile.role compute attributes {threads = 256} {
      %a = tile.buffer 16384 : !tile.buffer<128, 64, bf16, contiguous 1>
      %b = tile.buffer 32768 : !tile.buffer<64, 256, bf16, contiguous 1>
      %sum = tile.multiply %a, %b : !tile.buffer<128, 64, bf16, contiguous 1>, !tile.buffer<64, 256, bf16, contiguous 1> -> !wide
      %result = tile.unary exp %sum : !wide -> !wide
    }
  }
}

// In a block of two warpgroups each thread can have the most that there is, so nothing is traded.
// CHECK-LABEL: "two_warpgroups"
// CHECK: tile.role load attributes {registers = 255 :
// CHECK: tile.role compute attributes {registers = 255 :
tile.kernel "two_warpgroups" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %x = tile.argument input "x"[%c64, %c64] : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 8192 at 0
    tile.role load attributes {threads = 128} {
      %slot = tile.acquire %ring : !slot
      %copied = tile.copy tma %x[%c0, %c0] extents[%c64, %c64] axes [0, 1] to %slot : !matrix, !slot
      tile.commit %ring after %copied
    }
    tile.role compute attributes {threads = 128} {
      %a = tile.buffer 16384 : !tile.buffer<64, 64, bf16, contiguous 1>
      %b = tile.buffer 32768 : !tile.buffer<64, 256, bf16, contiguous 1>
      %sum = tile.multiply %a, %b : !tile.buffer<64, 64, bf16, contiguous 1>, !tile.buffer<64, 256, bf16, contiguous 1> -> !short
      %result = tile.unary exp %sum : !short -> !short
    }
  }
}

// With no multiply and small tiles, two blocks of 256 threads share an SM. A tile that fills the registers keeps them.
// CHECK-LABEL: "vector_blocks"
// CHECK: tile.role compute attributes {registers = 128 :
// CHECK: tile.role compute attributes {registers = 255 :
!sums = tensor<128x1xf32, #tile.layout<2, registers [[2, 0, 8]], threads [[4, -1, 0], [8, 0, 1], [4, 0, 16], [2, 0, 64]]>>
tile.kernel "vector_blocks" {
  %c1 = arith.constant 1 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 256} {
      %ones = tile.full(1.0 : f32) : !narrow
      %sums = tile.reduce sum %ones along 1 : !narrow -> !sums
    }
  }
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 256} {
      %ones = tile.full(1.0 : f32) : !wide
      %powers = tile.unary exp %ones : !wide -> !wide
      %sums = tile.reduce sum %powers along 1 : !wide -> !sums
      %shares = tile.binary div %powers, %sums : !wide, !sums -> !wide
    }
  }
}
