// RUN: tilec opt %s --tile-split-depth-in-block | FileCheck %s --implicit-check-not=tile.deal --implicit-check-not=tile.sum_groups

!activations = !tile.buffer<16, 64, bf16, contiguous 1>
!weights = !tile.buffer<64, 64, f4E2M1FN, contiguous 1>
!packed = tensor<64x64xf4E2M1FN>
!operand = tensor<64x64xbf16>
!accumulator = tensor<64x16xf32>

// Four warpgroups share K of a gated pair of matmuls. Both accumulators are added up before the first group gates them.
// CHECK-LABEL: "gated_pair"
// CHECK: tile.role compute attributes {groups = 4 : i64
// CHECK: %[[OWN:.+]] = tile.deal
// CHECK: %[[FIRST:.+]] = arith.muli %[[OWN]], %c64_i64
// CHECK: %[[PARTS:.+]]:2 = scf.for %{{.+}} = %[[FIRST]] to %c4096_i64 step %c256_i64
// CHECK: %[[GATE:.+]] = tile.sum_groups %[[PARTS]]#0
// CHECK-NEXT: %[[UP:.+]] = tile.sum_groups %[[PARTS]]#1
// CHECK-NEXT: %[[GROUP:.+]] = tile.group
// CHECK: %[[IS_FIRST:.+]] = arith.cmpi eq, %[[GROUP]], %c0_i64
// CHECK-NEXT: scf.if %[[IS_FIRST]]
// CHECK-NEXT: %[[OPENING:.+]] = tile.unary sigmoid %[[GATE]]
// CHECK-NEXT: tile.binary mul %[[OPENING]], %[[UP]]
// CHECK-NEXT: tile.store
tile.kernel "gated_pair" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c16 = arith.constant 16 : i64
  %c64 = arith.constant 64 : i64
  %c4096 = arith.constant 4096 : i64
  %out = tile.argument output "out"[%c64, %c16] : !tile.tensor<64x16xf32>
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 8 slots of 6144 at 0
    tile.role compute attributes {threads = 128} {
      %start = tile.full(0.0 : f32) : !accumulator
      %sums:2 = scf.for %k = %c0 to %c4096 step %c64 iter_args(%gate = %start, %up = %start) -> (!accumulator, !accumulator) : i64 {
        %x, %gate_slot, %up_slot = tile.wait %ring : !activations, !weights, !weights
        %gate_packed = tile.fetch %gate_slot : !weights -> !packed
        %gate_weights = tile.cast %gate_packed : !packed -> !operand
        %next_gate = tile.multiply %gate_weights, %x into %gate : !accumulator {b_trans} : !operand, !activations -> !accumulator
        %up_packed = tile.fetch %up_slot : !weights -> !packed
        %up_weights = tile.cast %up_packed : !packed -> !operand
        %next_up = tile.multiply %up_weights, %x into %up : !accumulator {b_trans} : !operand, !activations -> !accumulator
        tile.release %ring
        scf.yield %next_gate, %next_up : !accumulator, !accumulator
      }
      %opening = tile.unary sigmoid %sums#0 : !accumulator -> !accumulator
      %result = tile.binary mul %opening, %sums#1 : !accumulator, !accumulator -> !accumulator
      tile.store %result, %out[%c0, %c0] extents[%c64, %c16] axes [0, 1] : !accumulator, !tile.tensor<64x16xf32>
    }
  }
}

// Each group needs two slots of its own, so five slots become four, for two groups.
// CHECK-LABEL: "short_ring"
// CHECK: tile.ring 4 slots
// CHECK: tile.role compute attributes {groups = 2 : i64
// CHECK: tile.deal
// CHECK: tile.sum_groups
tile.kernel "short_ring" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c4096 = arith.constant 4096 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 5 slots of 4096 at 0
    tile.role compute attributes {threads = 128} {
      %start = tile.full(0.0 : f32) : !accumulator
      %sum = scf.for %k = %c0 to %c4096 step %c64 iter_args(%acc = %start) -> (!accumulator) : i64 {
        %x, %slot = tile.wait %ring : !activations, !weights
        %packed = tile.fetch %slot : !weights -> !packed
        %weights = tile.cast %packed : !packed -> !operand
        %next = tile.multiply %weights, %x into %acc : !accumulator {b_trans} : !operand, !activations -> !accumulator
        tile.release %ring
        scf.yield %next : !accumulator
      }
    }
  }
}

// An accumulator that does not start from zero would be counted once for each group, so the loop stays whole.
// CHECK-LABEL: "starts_from_one"
// CHECK: tile.role compute attributes {threads = 128 : i64}
// CHECK: scf.for %{{.+}} = %c0_i64 to %c4096_i64 step %c64_i64
tile.kernel "starts_from_one" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c4096 = arith.constant 4096 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 8 slots of 4096 at 0
    tile.role compute attributes {threads = 128} {
      %start = tile.full(1.0 : f32) : !accumulator
      %sum = scf.for %k = %c0 to %c4096 step %c64 iter_args(%acc = %start) -> (!accumulator) : i64 {
        %x, %slot = tile.wait %ring : !activations, !weights
        %packed = tile.fetch %slot : !weights -> !packed
        %weights = tile.cast %packed : !packed -> !operand
        %next = tile.multiply %weights, %x into %acc : !accumulator {b_trans} : !operand, !activations -> !accumulator
        tile.release %ring
        scf.yield %next : !accumulator
      }
    }
  }
}
