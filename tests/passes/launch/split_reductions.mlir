// RUN: tilec opt %s --tile-split-reductions="schedule=parts=4" | FileCheck %s
// RUN: tilec opt %s --tile-split-reductions | FileCheck %s --check-prefix=WHOLE --implicit-check-not=tile.arrive
// RUN: tilec opt %s --tile-split-reductions="target=metal schedule=parts=4" | FileCheck %s --check-prefix=WHOLE --implicit-check-not=tile.arrive

// Nothing is cut unless the schedule asks, and the target can count arrivals.
// WHOLE-COUNT-2: tile.launch %c1_i64
// WHOLE: tile.launch %c132_i64

!vector = tensor<256xf32>
!accumulator = tensor<64x64xf32>
!operand = tensor<64x64xbf16>

// Four cores each sum a part, reduce it and store it. The last to arrive adds up the parts and stores the result.
// CHECK-LABEL: "sum"
// CHECK: %[[PARTS:.+]] = tile.temporary{{.*}} : !tile.tensor<4x1xf32>
// CHECK: %[[COUNTERS:.+]] = tile.temporary{{.*}} {tile.counters}
// CHECK: tile.launch %c4_i64
// CHECK: %[[OWN:.+]] = scf.for
// CHECK: %[[PART:.+]] = tile.reduce sum %[[OWN]]
// CHECK: %[[IS_LAST:.+]] = scf.if
// CHECK: tile.store %[[PART]], %[[PARTS]]
// CHECK-NEXT: tile.arrive %[[COUNTERS]]
// CHECK: scf.if %[[IS_LAST]]
// CHECK: %[[TOTAL:.+]] = scf.for
// CHECK: tile.load %[[PARTS]]
// CHECK: tile.binary add
// CHECK: tile.store %[[TOTAL]]
tile.kernel "sum" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c256 = arith.constant 256 : i64
  %n = tile.size "N" {bound = 1048576}
  %x = tile.argument input "x"[%n] : !tile.tensor<?xf32>
  %out = tile.argument output "out"[%c1] : !tile.tensor<1xf32>
  tile.launch %c1 {
  ^bb0(%core: i64):
    %zeros = tile.full(0.0 : f32) : !vector
    %sums = scf.for %i = %c0 to %n step %c256 iter_args(%acc = %zeros) -> (!vector) : i64 {
      %values = tile.load %x[%i] extents[%c256] axes [0] : !tile.tensor<?xf32> -> !vector
      %next = tile.binary add %acc, %values : !vector, !vector -> !vector
      scf.yield %next : !vector
    } {tile.schedule = 0}
    %total = tile.reduce sum %sums along 0 : !vector -> tensor<1xf32>
    tile.store %total, %out[%c0] extents[%c1] axes [0] : tensor<1xf32>, !tile.tensor<1xf32>
  }
}

// Only the first part of a minimum starts from the program's value. The others start from infinity.
// CHECK-LABEL: "minimum"
// CHECK: %[[CAP:.+]] = tile.full(6.0
// CHECK: %[[INFINITY:.+]] = tile.full(0x7F800000
// CHECK: %[[IS_LATER:.+]] = tile.compare gt
// CHECK: %[[START:.+]] = tile.where %[[IS_LATER]], %[[INFINITY]], %[[CAP]]
// CHECK: scf.for {{.*}} = %[[START]])
// CHECK: tile.arrive
// CHECK: %[[LEAST:.+]] = scf.for
// CHECK: tile.mask {{.*}} (0x7F800000 : f32)
// CHECK: tile.reduce min
// CHECK: tile.binary min
// CHECK: tile.store %[[LEAST]]
tile.kernel "minimum" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c256 = arith.constant 256 : i64
  %n = tile.size "N" {bound = 1048576}
  %x = tile.argument input "x"[%n] : !tile.tensor<?xf32>
  %out = tile.argument output "out"[%c256] : !tile.tensor<256xf32>
  tile.launch %c1 {
  ^bb0(%core: i64):
    %cap = tile.full(6.0 : f32) : !vector
    %least = scf.for %i = %c0 to %n step %c256 iter_args(%acc = %cap) -> (!vector) : i64 {
      %values = tile.load %x[%i] extents[%c256] axes [0] : !tile.tensor<?xf32> -> !vector
      %next = tile.binary min %acc, %values : !vector, !vector -> !vector
      scf.yield %next : !vector
    } {tile.schedule = 0}
    tile.store %least, %out[%c0] extents[%c256] axes [0] : !vector, !tile.tensor<256xf32>
  }
}

// Of 140 tiles on 132 SMs, only the last 8 are cut along K, which makes 132 + 8 * 4 work items. The cast follows the join.
// CHECK-LABEL: "matmul"
// CHECK: %[[PARTS:.+]] = tile.temporary{{.*}} : !tile.tensor<32x64x64xf32>
// CHECK: tile.launch %c132_i64
// CHECK: scf.for %{{.+}} to %c164_i64
// CHECK: %[[PART:.+]] = scf.for
// CHECK: tile.matmul
// CHECK: tile.store %[[PART]], %[[PARTS]]
// CHECK: tile.arrive
// CHECK: %[[TOTAL:.+]] = scf.for
// CHECK: tile.load %[[PARTS]]
// CHECK: tile.binary add
// CHECK: tile.cast %[[TOTAL]]
tile.kernel "matmul" {
  %c0 = arith.constant 0 : i64
  %c64 = arith.constant 64 : i64
  %sms = arith.constant 132 : i64
  %tiles = arith.constant 140 : i64
  %depth = tile.size "K" {bound = 1048576}
  %a = tile.argument input "a"[%tiles, %c64, %depth] : !tile.tensor<140x64x?xbf16>
  %out = tile.argument output "out"[%tiles, %c64, %c64] : !tile.tensor<140x64x64xbf16>
  tile.launch %sms {
  ^bb0(%core: i64):
    scf.for %item = %core to %tiles step %sms : i64 {
      %zeros = tile.full(0.0 : f32) : !accumulator
      %sum = scf.for %k = %c0 to %depth step %c64 iter_args(%acc = %zeros) -> (!accumulator) : i64 {
        %rows = tile.load %a[%item, %c0, %k] extents[%c64, %c64, %c64] axes [1, 2] : !tile.tensor<140x64x?xbf16> -> !operand
        %next = tile.matmul %rows, %rows into %acc : !accumulator {b_trans} : !operand, !operand -> !accumulator
        scf.yield %next : !accumulator
      } {tile.schedule = 0}
      %rounded = tile.cast %sum : !accumulator -> !operand
      tile.store %rounded, %out[%item, %c0, %c0] extents[%c64, %c64, %c64] axes [1, 2] : !operand, !tile.tensor<140x64x64xbf16>
    } {tile.parallel}
  }
}
