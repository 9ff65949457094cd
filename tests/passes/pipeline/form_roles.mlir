// RUN: tilec opt %s --tile-form-roles=target=sm_90a | FileCheck %s
// RUN: tilec opt %s --tile-form-roles=target=metal | FileCheck %s --check-prefix=SHALLOW --implicit-check-not=tile.ring
// RUN: not tilec opt %s --tile-form-roles=target=cpu 2>&1 | FileCheck %s --check-prefix=NONE

// SHALLOW-COUNT-2: tile.multiply
// NONE: cpu has no buffer level

// CHECK-LABEL: "an_input_is_loaded_ahead"
// CHECK: %[[RING:.+]] = tile.ring
// CHECK: tile.role load
// CHECK: %[[EMPTY:.+]] = tile.acquire %[[RING]]
// CHECK: tile.write %{{.+}}, %[[EMPTY]]
// CHECK: tile.commit %[[RING]]
// CHECK: tile.role compute
// CHECK-NEXT: %[[FULL:.+]] = tile.wait %[[RING]]
// CHECK-NEXT: tile.multiply %[[FULL]], %[[FULL]]
// CHECK-NEXT: tile.release %[[RING]]
tile.kernel "an_input_is_loaded_ahead" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %x = tile.argument input "x"[%c64, %c64] : !tile.tensor<64x64xbf16>
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xbf16>
  tile.launch %c1 {
  ^bb0(%core: i64):
    %a = tile.load %x[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !tile.tensor<64x64xbf16> -> tensor<64x64xbf16>
    %0 = tile.matmul %a, %a : tensor<64x64xbf16>, tensor<64x64xbf16> -> tensor<64x64xf32>
    %1 = tile.cast %0 : tensor<64x64xf32> -> tensor<64x64xbf16>
    tile.store %1, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : tensor<64x64xbf16>, !tile.tensor<64x64xbf16>
  }
}

// CHECK-LABEL: "what_the_launch_writes_is_not"
// CHECK-NOT: tile.role load
// CHECK: %[[OWN:.+]] = tile.buffer
// CHECK: tile.write %{{.+}}, %[[OWN]]
// CHECK: tile.multiply %{{.+}}, %[[OWN]]
tile.kernel "what_the_launch_writes_is_not" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %x = tile.argument inout "x"[%c64, %c64] : !tile.tensor<64x64xbf16>
  %out = tile.argument output "out"[%c64, %c64] : !tile.tensor<64x64xbf16>
  tile.launch %c1 {
  ^bb0(%core: i64):
    %a = tile.load %x[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !tile.tensor<64x64xbf16> -> tensor<64x64xbf16>
    %0 = tile.matmul %a, %a : tensor<64x64xbf16>, tensor<64x64xbf16> -> tensor<64x64xf32>
    %1 = tile.cast %0 : tensor<64x64xf32> -> tensor<64x64xbf16>
    tile.store %1, %x[%c0, %c0] extents[%c64, %c64] axes [0, 1] : tensor<64x64xbf16>, !tile.tensor<64x64xbf16>
  }
}
