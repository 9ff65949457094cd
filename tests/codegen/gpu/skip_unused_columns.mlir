// RUN: tilec opt %s --tile-skip-unused-columns | FileCheck %s --implicit-check-not=needed_columns --implicit-check-not=scf.if

!activations = !tile.buffer<16, 64, bf16, contiguous 1>
!weights = !tile.buffer<64, 64, f4E2M1FN, contiguous 1>
!packed = tensor<64x64xf4E2M1FN>
!operand = tensor<64x64xbf16>
!accumulator = tensor<64x16xf32>

// CHECK-LABEL: "any_count"
// CHECK: %[[IS_WIDE:.+]] = arith.cmpi sgt, %{{.+}}, %c8_i64
// CHECK: scf.if %[[IS_WIDE]]
// CHECK: tile.multiply
// CHECK: else
// CHECK: tile.multiply {{.*}}tile.needed_columns = 8
tile.kernel "any_count" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c4096 = arith.constant 4096 : i64
  %tokens = tile.size "T"
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 4 slots of 4096 at 0
    tile.role compute attributes {threads = 128, tile.few_columns} {
      %start = tile.full(0.0 : f32) : !accumulator
      %sum = scf.for %k = %c0 to %c4096 step %c64 iter_args(%acc = %start) -> (!accumulator) : i64 {
        %x, %slot = tile.wait %ring : !activations, !weights
        %packed = tile.fetch %slot : !weights -> !packed
        %weights = tile.cast %packed : !packed -> !operand
        %next = tile.multiply %weights, %x into %acc : !accumulator {b_trans} : !operand, !activations -> !accumulator
        tile.release %ring
        scf.yield %next : !accumulator
      }
      tile.store %sum, %out[%c0, %c0] extents[%c64, %tokens] axes [0, 1] : !accumulator, !tile.tensor<64x64xf32>
    }
  }
}

// CHECK-LABEL: "one_token"
// CHECK: tile.multiply {{.*}}tile.needed_columns = 8
tile.kernel "one_token" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c4096 = arith.constant 4096 : i64
  %tokens = arith.constant 1 : i64
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 4 slots of 4096 at 0
    tile.role compute attributes {threads = 128, tile.few_columns} {
      %start = tile.full(0.0 : f32) : !accumulator
      %sum = scf.for %k = %c0 to %c4096 step %c64 iter_args(%acc = %start) -> (!accumulator) : i64 {
        %x, %slot = tile.wait %ring : !activations, !weights
        %packed = tile.fetch %slot : !weights -> !packed
        %weights = tile.cast %packed : !packed -> !operand
        %next = tile.multiply %weights, %x into %acc : !accumulator {b_trans} : !operand, !activations -> !accumulator
        tile.release %ring
        scf.yield %next : !accumulator
      }
      tile.store %sum, %out[%c0, %c0] extents[%c64, %tokens] axes [0, 1] : !accumulator, !tile.tensor<64x64xf32>
    }
  }
}

// One column is stored, but it needs them all.
// CHECK-LABEL: "summed_columns"
// CHECK: tile.multiply
tile.kernel "summed_columns" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c4096 = arith.constant 4096 : i64
  %tokens = arith.constant 1 : i64
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xf32>
  tile.launch %c1 {
  ^bb0(%core: i64):
    %ring = tile.ring 4 slots of 4096 at 0
    tile.role compute attributes {threads = 128, tile.few_columns} {
      %start = tile.full(0.0 : f32) : !accumulator
      %sum = scf.for %k = %c0 to %c4096 step %c64 iter_args(%acc = %start) -> (!accumulator) : i64 {
        %x, %slot = tile.wait %ring : !activations, !weights
        %packed = tile.fetch %slot : !weights -> !packed
        %weights = tile.cast %packed : !packed -> !operand
        %next = tile.multiply %weights, %x into %acc : !accumulator {b_trans} : !operand, !activations -> !accumulator
        tile.release %ring
        scf.yield %next : !accumulator
      }
      %totals = tile.reduce sum %sum along 1 : !accumulator -> tensor<64x1xf32>
      tile.store %totals, %out[%c0, %c0] extents[%c64, %tokens] axes [0, 1] : tensor<64x1xf32>, !tile.tensor<64x64xf32>
    }
  }
}
