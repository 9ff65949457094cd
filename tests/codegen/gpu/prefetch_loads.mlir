// RUN: tilec opt %s --tile-prefetch-loads | FileCheck %s

!matrix = !tile.tensor<64x?xf32>
!operand = !tile.buffer<64, 64, bf16, contiguous 1>
!accumulator = tensor<64x64xf32, #tile.layout<2, registers [[2, 1, 1], [2, 0, 8], [8, 1, 8]], threads [[4, 1, 2], [8, 0, 1], [4, 0, 16]]>>
!column = tensor<64x1xf32, #tile.layout<2, registers [[2, 0, 8]], threads [[4, -1, 0], [8, 0, 1], [4, 0, 16]]>>
!rows = tensor<64x1xi64, #tile.layout<2, registers [[4, 0, 16]], threads [[8, -1, 0], [16, 0, 1]]>>

// Each iteration uses the scales that the one before loaded. Nothing is loaded for an iteration that does not exist.
// CHECK-LABEL: "scales"
// CHECK: %[[RUNS:.+]] = arith.cmpi slt, %c0_i64, %[[N:.+]] :
// CHECK-NEXT: scf.if %[[RUNS]]
// CHECK-NEXT: %[[FIRST:.+]] = tile.load %{{.+}}[%c0_i64, %c0_i64]
// CHECK-NEXT: scf.for %[[K:[a-z0-9]+]] = {{.*}} iter_args(%[[SCALES:.+]] = %[[FIRST]])
// CHECK-DAG: %[[AFTER:.+]] = arith.addi %[[K]], %c1_i64
// CHECK-DAG: %[[LEFT:.+]] = arith.subi %[[N]], %[[K]]
// CHECK-DAG: %[[HAS_NEXT:.+]] = arith.cmpi sgt, %[[LEFT]], %c1_i64
// CHECK: %[[AHEAD:.+]] = arith.select %[[HAS_NEXT]], %[[AFTER]], %[[K]]
// CHECK-NEXT: %[[NEXT:.+]] = tile.load %{{.+}}[%c0_i64, %[[AHEAD]]]
// CHECK: tile.binary mul %{{.+}}, %[[SCALES]]
// CHECK: scf.yield %[[NEXT]]
tile.kernel "scales" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%c64, %n] : !matrix
  %out = tile.argument output "out"[%c64, %n] : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128, registers = 232} {
      %a = tile.buffer 0 : !operand
      scf.for %k = %c0 to %n step %c1 : i64 {
        %scales = tile.load %x[%c0, %k] extents[%c64, %c1] axes [0, -1] : !matrix -> !column
        %sum = tile.multiply %a, %a : !operand, !operand -> !accumulator
        %scaled = tile.binary mul %sum, %scales : !accumulator, !column -> !accumulator
        tile.store %scaled, %out[%c0, %k] extents[%c64, %c64] axes [0, 1] : !accumulator, !matrix
      }
    }
  }
}

// A producer looks up a gather's rows an iteration before it copies them.
// CHECK-LABEL: "gathered_rows"
// CHECK: %[[FIRST:.+]] = tile.load
// CHECK-NEXT: scf.for {{.*}} iter_args(%[[ROWS:.+]] = %[[FIRST]])
// CHECK: %[[NEXT:.+]] = tile.load
// CHECK: tile.copy async {{.*}} at %[[ROWS]]
// CHECK: scf.yield %[[NEXT]]
tile.kernel "gathered_rows" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N"
  %table = tile.argument input "table"[%n] : !tile.tensor<?xi64>
  %x = tile.argument input "x"[%n, %c64] : !tile.tensor<?x64xbf16>
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 2 slots of 8192 at 0
    tile.role load attributes {threads = 128, registers = 232} {
      scf.for %k = %c0 to %n step %c64 : i64 {
        %rows = tile.load %table[%k] extents[%c64] axes [0, -1] : !tile.tensor<?xi64> -> !rows
        %slot = tile.acquire %ring : !operand
        %copied = tile.copy async %x[%c0, %c0] extents[%n, %c64] axes [-1, 1] at %rows : !rows to %slot {indexed_axis = 0} : !tile.tensor<?x64xbf16>, !operand
        tile.commit %ring after %copied
      }
    }
  }
}

// A load stays where there are no registers to hold it.
// CHECK-LABEL: "no_registers"
// CHECK-NOT: tile.load
// CHECK: scf.for
// CHECK-NEXT: %[[SCALES:.+]] = tile.load
// CHECK: tile.binary mul %{{.+}}, %[[SCALES]]
tile.kernel "no_registers" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%c64, %n] : !matrix
  %out = tile.argument output "out"[%c64, %n] : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128, registers = 32} {
      %a = tile.buffer 0 : !operand
      scf.for %k = %c0 to %n step %c1 : i64 {
        %scales = tile.load %x[%c0, %k] extents[%c64, %c1] axes [0, -1] : !matrix -> !column
        %sum = tile.multiply %a, %a : !operand, !operand -> !accumulator
        %scaled = tile.binary mul %sum, %scales : !accumulator, !column -> !accumulator
        tile.store %scaled, %out[%c0, %k] extents[%c64, %c64] axes [0, 1] : !accumulator, !matrix
      }
    }
  }
}

// A load of a tensor that the launch writes stays.
// CHECK-LABEL: "written"
// CHECK-NOT: tile.load
// CHECK: scf.for
// CHECK-NEXT: %[[SCALES:.+]] = tile.load
// CHECK: tile.binary mul %{{.+}}, %[[SCALES]]
tile.kernel "written" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N"
  %x = tile.argument inout "x"[%c64, %n] : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128, registers = 232} {
      %a = tile.buffer 0 : !operand
      scf.for %k = %c0 to %n step %c1 : i64 {
        %scales = tile.load %x[%c0, %k] extents[%c64, %c1] axes [0, -1] : !matrix -> !column
        %sum = tile.multiply %a, %a : !operand, !operand -> !accumulator
        %scaled = tile.binary mul %sum, %scales : !accumulator, !column -> !accumulator
        tile.store %scaled, %x[%c0, %k] extents[%c64, %c64] axes [0, 1] : !accumulator, !matrix
      }
    }
  }
}
