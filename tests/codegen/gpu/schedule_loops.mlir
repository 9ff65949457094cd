// RUN: tilec opt %s --tile-schedule-loops | FileCheck %s

!slot = !tile.buffer<128, 128, bf16, contiguous 1>
#rows = #tile.layout<2, registers [[2, 1, 1], [2, 0, 8], [16, 1, 8]], threads [[4, 1, 2], [8, 0, 1], [4, 0, 16], [2, 0, 64]]>
!accumulator = tensor<128x128xf32, #rows>
!f32_slot = !tile.buffer<128, 128, f32, contiguous 1>

// Each iteration starts its multiply before it awaits the one before, and only then releases that one's slot.
// CHECK-LABEL: "matmul"
// CHECK: %[[NONE:.+]] = tile.no_token
// CHECK: %[[LAST:.+]]:2 = scf.for %[[K:[a-z0-9]+]] = {{.*}} iter_args(%[[ACC:.+]] = %{{.+}}, %[[BEFORE:.+]] = %[[NONE]])
// CHECK-NEXT: tile.wait %[[RING:.+]] :
// CHECK-NEXT: %[[NEXT:.+]], %[[TOKEN:.+]] = tile.start_multiply {{.*}} into %[[ACC]]
// CHECK-NEXT: %[[IS_LATER:.+]] = arith.cmpi ne, %[[K]], %c0_i64
// CHECK-NEXT: tile.await %[[BEFORE]] {pending = 1 : i64}
// CHECK-NEXT: tile.release %[[RING]] if %[[IS_LATER]]
// CHECK-NEXT: scf.yield %[[NEXT]], %[[TOKEN]]
// CHECK: tile.await %[[LAST]]#1 for %[[LAST]]#0
// CHECK-NEXT: tile.release %[[RING]]
tile.kernel "matmul" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c128 = arith.constant 128 : i64
  %n = tile.size "N"
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 4 slots of 32768 at 0
    tile.role compute attributes {threads = 256, registers = 232} {
      %zeros = tile.full(0.0 : f32) : !accumulator
      %sum = scf.for %k = %c0 to %n step %c128 iter_args(%acc = %zeros) -> (!accumulator) : i64 {
        %slot = tile.wait %ring : !slot
        %next = tile.multiply %slot, %slot into %acc : !accumulator : !slot, !slot -> !accumulator
        tile.release %ring
        scf.yield %next : !accumulator
      }
      %result = tile.unary exp %sum : !accumulator -> !accumulator
    }
  }
}

// With one slot, holding it into the next iteration would deadlock, so each multiply is awaited in its own.
// CHECK-LABEL: "one_slot"
// CHECK: %[[NEXT:.+]], %[[TOKEN:.+]] = tile.start_multiply
// CHECK-NEXT: %[[READY:.+]] = tile.await %[[TOKEN]] for %[[NEXT]]
// CHECK-NEXT: tile.release
// CHECK-NEXT: scf.yield %[[READY]]
tile.kernel "one_slot" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c128 = arith.constant 128 : i64
  %n = tile.size "N"
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 1 slots of 32768 at 0
    tile.role compute attributes {threads = 256, registers = 232} {
      %zeros = tile.full(0.0 : f32) : !accumulator
      %sum = scf.for %k = %c0 to %n step %c128 iter_args(%acc = %zeros) -> (!accumulator) : i64 {
        %slot = tile.wait %ring : !slot
        %next = tile.multiply %slot, %slot into %acc : !accumulator : !slot, !slot -> !accumulator
        tile.release %ring
        scf.yield %next : !accumulator
      }
      %result = tile.unary exp %sum : !accumulator -> !accumulator
    }
  }
}

// A second multiply moves above the vector work on the first one's result, and runs meanwhile.
// CHECK-LABEL: "independent_pair"
// CHECK: %[[SCORES:.+]], %[[FIRST:.+]] = tile.start_multiply
// CHECK-NEXT: %[[GRADIENTS:.+]], %[[SECOND:.+]] = tile.start_multiply
// CHECK-NEXT: %[[READY:.+]] = tile.await %[[FIRST]] for %[[SCORES]] {{.*}} {pending = 1 : i64}
// CHECK-NEXT: tile.unary exp %[[READY]]
// CHECK-NEXT: tile.await %[[SECOND]] for %[[GRADIENTS]]
// CHECK-NEXT: tile.binary mul
tile.kernel "independent_pair" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c128 = arith.constant 128 : i64
  %n = tile.size "N"
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 256, registers = 232} {
      %a = tile.buffer 0 : !slot
      %b = tile.buffer 32768 : !slot
      scf.for %k = %c0 to %n step %c128 : i64 {
        %scores = tile.multiply %a, %a : !slot, !slot -> !accumulator
        %weights = tile.unary exp %scores : !accumulator -> !accumulator
        %gradients = tile.multiply %b, %b : !slot, !slot -> !accumulator
        %both = tile.binary mul %weights, %gradients : !accumulator, !accumulator -> !accumulator
      }
    }
  }
}

// The tensor cores have no multiply of f32, so it stays synchronous.
// CHECK-LABEL: "no_instruction"
// CHECK: tile.wait
// CHECK-NEXT: tile.multiply
// CHECK-NEXT: tile.release
// CHECK-NOT: tile.await
tile.kernel "no_instruction" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c128 = arith.constant 128 : i64
  %n = tile.size "N"
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 65536 at 0
    tile.role compute attributes {threads = 256, registers = 232} {
      %zeros = tile.full(0.0 : f32) : !accumulator
      %sum = scf.for %k = %c0 to %n step %c128 iter_args(%acc = %zeros) -> (!accumulator) : i64 {
        %slot = tile.wait %ring : !f32_slot
        %next = tile.multiply %slot, %slot into %acc : !accumulator : !f32_slot, !f32_slot -> !accumulator
        tile.release %ring
        scf.yield %next : !accumulator
      }
      %result = tile.unary exp %sum : !accumulator -> !accumulator
    }
  }
}
