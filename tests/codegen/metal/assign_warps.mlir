// RUN: tilec opt %s --tile-assign-warps=target=metal | FileCheck %s

// A threadgroup is at least one SIMD group.
// CHECK-LABEL: "small_tile"
// CHECK: tile.role compute attributes {threads = 32 : i64}
tile.kernel "small_tile" {
  %c1 = arith.constant 1 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %zeros = tile.full(0.0 : f32) : tensor<64xf32>
    }
  }
}

// It grows with the largest tile.
// CHECK-LABEL: "middling_tile"
// CHECK: tile.role compute attributes {threads = 64 : i64}
tile.kernel "middling_tile" {
  %c1 = arith.constant 1 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %zeros = tile.full(0.0 : f32) : tensor<64xf32>
      %ones = tile.full(1.0 : f32) : tensor<1024xf32>
    }
  }
}

// It is at most four SIMD groups.
// CHECK-LABEL: "large_tile"
// CHECK: tile.role compute attributes {threads = 128 : i64}
tile.kernel "large_tile" {
  %c1 = arith.constant 1 : i64
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute {
      %zeros = tile.full(0.0 : f32) : tensor<16384xf32>
    }
  }
}

// A kernel that has no launch has no role to give threads to.
// CHECK-LABEL: "no_launch"
// CHECK-NEXT: tile.size
// CHECK-NEXT: }
tile.kernel "no_launch" {
  %n = tile.size "N"
}
