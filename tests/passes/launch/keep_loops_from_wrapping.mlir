// RUN: tilec opt %s --tile-keep-loops-from-wrapping | FileCheck %s

// A loop between any two indices counts its iterations from 0, and computes its index from the count.
// CHECK-LABEL: "far_end"
// CHECK: %[[FIRST:.+]] = tile.scalar "first"
// CHECK: scf.for %[[COUNT:.+]] = %c0_i64 to %{{.+}} step %c1_i64
// CHECK-NEXT: %[[DISTANCE:.+]] = arith.muli %[[COUNT]], %c8_i64
// CHECK-NEXT: %[[INDEX:.+]] = arith.addi %[[FIRST]], %[[DISTANCE]]
// CHECK-NEXT: tile.splat %[[INDEX]]
tile.kernel "far_end" {
  %c8 = arith.constant 8 : i64
  %first = tile.scalar "first" of i64 : i64
  %end = tile.scalar "end" of i64 : i64
  scf.for %index = %first to %end step %c8 : i64 {
    %position = tile.splat %index : i64 -> tensor<i64>
  }
}

// The greatest index as a step becomes one that still passes the end, but can be added without wrapping.
// CHECK-LABEL: "huge_step"
// CHECK: scf.for %[[INDEX:.+]] = %c8_i64 to %{{.+}} step %c{{[4-6][0-9]{18} ?}}_i64
// CHECK-NEXT: tile.splat %[[INDEX]]
tile.kernel "huge_step" {
  %c8 = arith.constant 8 : i64
  %greatest = arith.constant 9223372036854775807 : i64
  %n = tile.size "N" {bound = 1024}
  scf.for %index = %c8 to %n step %greatest : i64 {
    %position = tile.splat %index : i64 -> tensor<i64>
  }
}

// A step of 1 cannot pass any end, and short steps from 0 never reach a far one, so both loops stay.
// CHECK-LABEL: "cannot_wrap"
// CHECK: %[[FIRST:.+]] = tile.scalar "first"
// CHECK-NEXT: %[[END:.+]] = tile.scalar "end"
// CHECK-NEXT: scf.for %{{.+}} = %[[FIRST]] to %[[END]] step %c1_i64
// CHECK: scf.for %{{.+}} = %c0_i64 to %[[END]] step %c8_i64
tile.kernel "cannot_wrap" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %first = tile.scalar "first" of i64 : i64
  %end = tile.scalar "end" of i64 : i64
  scf.for %index = %first to %end step %c1 : i64 {
  }
  scf.for %index = %c0 to %end step %c8 : i64 {
  }
}
