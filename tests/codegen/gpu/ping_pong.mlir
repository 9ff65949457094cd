// RUN: tilec opt %s --tile-ping-pong | FileCheck %s --implicit-check-not=_turn

!slot = !tile.buffer<128, 128, bf16, contiguous 1>
#rows = #tile.layout<2, registers [[2, 1, 1], [2, 0, 8], [16, 1, 8]], threads [[4, 1, 2], [8, 0, 1], [4, 0, 16], [2, 0, 64]]>
!accumulator = tensor<128x128xf32, #rows>
!operand = tensor<128x128xbf16, #rows>
!scalar = tensor<f32, #tile.layout<0, registers [], threads [[4, -1, 0], [8, -1, 0], [4, -1, 0], [2, -1, 0]]>>

// Attention with ReLU in place of softmax: one warpgroup has the turn for its vector work while the other multiplies.
// CHECK-LABEL: "relu_attention"
// CHECK: tile.start_multiply
// CHECK-NEXT: tile.take_turn
// CHECK-NEXT: tile.await
// CHECK: tile.binary max
// CHECK: tile.pass_turn
// CHECK-NEXT: tile.start_multiply
tile.kernel "relu_attention" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c128 = arith.constant 128 : i64
  %n = tile.size "N"
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 4 slots of 32768 at 32768
    tile.role compute attributes {threads = 256, registers = 232} {
      %queries = tile.buffer 0 : !slot
      %scale = tile.full(0.088 : f32) : !scalar
      %zero = tile.full(0.0 : f32) : !scalar
      %zeros = tile.full(0.0 : f32) : !accumulator
      %sum = scf.for %k = %c0 to %n step %c128 iter_args(%acc = %zeros) -> (!accumulator) : i64 {
        %keys = tile.wait %ring : !slot
        %running, %first = tile.start_multiply %queries, %keys {b_trans} : !slot, !slot -> !accumulator
        %scores = tile.await %first for %running : !accumulator -> !accumulator
        tile.release %ring
        %scaled = tile.binary mul %scores, %scale : !accumulator, !scalar -> !accumulator
        %positive = tile.binary max %scaled, %zero : !accumulator, !scalar -> !accumulator
        %weights = tile.cast %positive : !accumulator -> !operand
        %values = tile.wait %ring : !slot
        %adding, %second = tile.start_multiply %weights, %values into %acc : !accumulator : !operand, !slot -> !accumulator
        %next = tile.await %second for %adding : !accumulator -> !accumulator
        tile.release %ring
        scf.yield %next : !accumulator
      }
    }
  }
}

// A barrier would put the two back in step at each iteration, so they take no turns.
// CHECK-LABEL: "with_a_barrier"
// CHECK: tile.barrier
tile.kernel "with_a_barrier" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c128 = arith.constant 128 : i64
  %n = tile.size "N"
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 4 slots of 32768 at 32768
    tile.role compute attributes {threads = 256, registers = 232} {
      %queries = tile.buffer 0 : !slot
      %scale = tile.full(0.088 : f32) : !scalar
      %zero = tile.full(0.0 : f32) : !scalar
      %zeros = tile.full(0.0 : f32) : !accumulator
      %sum = scf.for %k = %c0 to %n step %c128 iter_args(%acc = %zeros) -> (!accumulator) : i64 {
        %keys = tile.wait %ring : !slot
        %running, %first = tile.start_multiply %queries, %keys {b_trans} : !slot, !slot -> !accumulator
        %scores = tile.await %first for %running : !accumulator -> !accumulator
        tile.release %ring
        %scaled = tile.binary mul %scores, %scale : !accumulator, !scalar -> !accumulator
        %positive = tile.binary max %scaled, %zero : !accumulator, !scalar -> !accumulator
        %weights = tile.cast %positive : !accumulator -> !operand
        tile.barrier
        %values = tile.wait %ring : !slot
        %adding, %second = tile.start_multiply %weights, %values into %acc : !accumulator : !operand, !slot -> !accumulator
        %next = tile.await %second for %adding : !accumulator -> !accumulator
        tile.release %ring
        scf.yield %next : !accumulator
      }
    }
  }
}

// Two multiplies with no vector work between them take no turns.
// CHECK-LABEL: "no_vector_work"
// CHECK-COUNT-2: tile.start_multiply
tile.kernel "no_vector_work" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c128 = arith.constant 128 : i64
  %n = tile.size "N"
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 256, registers = 232} {
      %a = tile.buffer 0 : !slot
      scf.for %k = %c0 to %n step %c128 : i64 {
        %running, %first = tile.start_multiply %a, %a : !slot, !slot -> !accumulator
        %half = tile.await %first for %running : !accumulator -> !accumulator
        %adding, %second = tile.start_multiply %a, %a into %half : !accumulator : !slot, !slot -> !accumulator
        %sum = tile.await %second for %adding : !accumulator -> !accumulator
      }
    }
  }
}
