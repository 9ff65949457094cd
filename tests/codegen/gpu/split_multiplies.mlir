// RUN: tilec opt %s --tile-split-multiplies | FileCheck %s --implicit-check-not=tile.multiply

!matrix = !tile.tensor<256x256xf32>
!weights = !tile.buffer<64, 128, i8, contiguous 1>
!activations = !tile.buffer<64, 128, bf16, contiguous 1>
!fp8_128 = !tile.buffer<128, 128, f8E4M3FN, contiguous 1>
!fp8_256 = !tile.buffer<256, 128, f8E4M3FN, contiguous 1>
!accumulator = tensor<64x64xf32>

// A dequantised operand is fetched, converted and multiplied in pieces along K, each adding to the one before.
// CHECK-LABEL: "dequantised"
// CHECK: %[[W:.+]] = tile.buffer 0
// CHECK: %[[X:.+]] = tile.buffer 8192
// CHECK-NEXT: %[[W0:.+]] = tile.subview %[[W]] [0, 0]
// CHECK-NEXT: %[[PACKED0:.+]] = tile.fetch %[[W0]]
// CHECK-NEXT: %[[LEFT0:.+]] = tile.cast %[[PACKED0]]
// CHECK-NEXT: %[[X0:.+]] = tile.subview %[[X]] [0, 0]
// CHECK-NEXT: %[[HALF:.+]] = tile.multiply %[[LEFT0]], %[[X0]] {b_trans}
// CHECK-NEXT: %[[W1:.+]] = tile.subview %[[W]] [0, 64]
// CHECK-NEXT: %[[PACKED1:.+]] = tile.fetch %[[W1]]
// CHECK-NEXT: %[[LEFT1:.+]] = tile.cast %[[PACKED1]]
// CHECK-NEXT: %[[X1:.+]] = tile.subview %[[X]] [0, 64]
// CHECK-NEXT: %[[SUM:.+]] = tile.multiply %[[LEFT1]], %[[X1]] into %[[HALF]]
// CHECK-NEXT: tile.store %[[SUM]]
tile.kernel "dequantised" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c256 = arith.constant 256 : i64
  %out = tile.argument output "out"[%c256, %c256] : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128} {
      %w = tile.buffer 0 : !weights
      %x = tile.buffer 8192 : !activations
      %packed = tile.fetch %w : !weights -> tensor<64x128xi8>
      %weights = tile.cast %packed : tensor<64x128xi8> -> tensor<64x128xbf16>
      %sum = tile.multiply %weights, %x {b_trans} : tensor<64x128xbf16>, !activations -> !accumulator
      tile.store %sum, %out[%c0, %c0] extents[%c256, %c256] axes [0, 1] : !accumulator, !matrix
    }
  }
}

// FP8 multiplies keep few bits, so each starts from nothing and is added to the accumulator in f32.
// CHECK-LABEL: "fp8"
// CHECK: %[[ACC:.+]] = tile.full
// CHECK-NEXT: %[[FRESH:.+]] = tile.multiply %{{[0-9]+}}, %{{[0-9]+}} {b_trans}
// CHECK-NEXT: %[[ADDED:.+]] = tile.binary add %[[ACC]], %[[FRESH]]
// CHECK-NEXT: %[[SUM:.+]] = tile.pin %[[ADDED]]
// CHECK-NEXT: tile.store %[[SUM]]
tile.kernel "fp8" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c256 = arith.constant 256 : i64
  %out = tile.argument output "out"[%c256, %c256] : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 256} {
      %a = tile.buffer 0 : !fp8_128
      %b = tile.buffer 16384 : !fp8_128
      %acc = tile.full(1.0 : f32) : tensor<128x128xf32>
      %sum = tile.multiply %a, %b into %acc : tensor<128x128xf32> {b_trans} : !fp8_128, !fp8_128 -> tensor<128x128xf32>
      tile.store %sum, %out[%c0, %c0] extents[%c256, %c256] axes [0, 1] : tensor<128x128xf32>, !matrix
    }
  }
}

// A second accumulator of 256 columns would not fit, so that is done by halves.
// CHECK-LABEL: "wide_fp8"
// CHECK: tile.subview %{{.+}} [0, 0]
// CHECK-NEXT: tile.multiply {{.*}} -> tensor<128x128xf32>
// CHECK: %[[LEFT:.+]] = tile.pin
// CHECK-NEXT: tile.subview %{{.+}} [128, 0]
// CHECK-NEXT: tile.multiply {{.*}} -> tensor<128x128xf32>
// CHECK-NEXT: tile.slice %{{.+}} [0, 128]
// CHECK: %[[RIGHT:.+]] = tile.pin
// CHECK-NEXT: tile.join %[[LEFT]], %[[RIGHT]]
tile.kernel "wide_fp8" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c256 = arith.constant 256 : i64
  %out = tile.argument output "out"[%c256, %c256] : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 256} {
      %a = tile.buffer 0 : !fp8_128
      %b = tile.buffer 16384 : !fp8_256
      %acc = tile.full(1.0 : f32) : tensor<128x256xf32>
      %sum = tile.multiply %a, %b into %acc : tensor<128x256xf32> {b_trans} : !fp8_128, !fp8_256 -> tensor<128x256xf32>
      tile.store %sum, %out[%c0, %c0] extents[%c256, %c256] axes [0, 1] : tensor<128x256xf32>, !matrix
    }
  }
}

// A bf16 multiply of two buffers stays.
// CHECK-LABEL: "from_buffers"
// CHECK: %[[X:.+]] = tile.buffer
// CHECK-NEXT: %[[ACC:.+]] = tile.full
// CHECK-NEXT: tile.multiply %[[X]], %[[X]] into %[[ACC]]
tile.kernel "from_buffers" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c256 = arith.constant 256 : i64
  %out = tile.argument output "out"[%c256, %c256] : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128} {
      %x = tile.buffer 0 : !activations
      %acc = tile.full(1.0 : f32) : !accumulator
      %sum = tile.multiply %x, %x into %acc : !accumulator {b_trans} : !activations, !activations -> !accumulator
      tile.store %sum, %out[%c0, %c0] extents[%c256, %c256] axes [0, 1] : !accumulator, !matrix
    }
  }
}
