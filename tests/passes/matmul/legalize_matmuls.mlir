// RUN: tilec opt %s --tile-resolve-extents --tile-legalize-matmuls=target=sm_90a | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: tilec opt %s --tile-resolve-extents --tile-legalize-matmuls=target=cpu | FileCheck %s --check-prefixes=CHECK,CPU

// CHECK-LABEL: "block_scales_multiply_the_elements"
// CHECK-NOT: tile.scaled_mm
// CHECK: tile.load {{.*}}repeats = array<i64: 1, 32>
// CHECK: tile.binary mul
// HOPPER: tile.matmul {{.*}} : tensor<128x64xbf16>, tensor<128x64xbf16> -> tensor<128x128xf32>
// CPU: tile.matmul {{.*}} : tensor<128x64xf32>, tensor<128x64xf32> -> tensor<128x128xf32>
tile.kernel "block_scales_multiply_the_elements" {
  %a = tile.full(1.0 : f8E4M3FN) : tensor<128x64xf8E4M3FN>
  %s = tile.full(2.0 : f8E8M0FNU) : tensor<128x2xf8E8M0FNU>
  %c = tile.scaled_mm %a scaled %s : tensor<128x2xf8E8M0FNU>, %a {b_trans} : tensor<128x64xf8E4M3FN>, tensor<128x64xf8E4M3FN> -> tensor<128x128xf32>
}

// CHECK-LABEL: "f32_scales_multiply_the_sum_of_each_block"
// CHECK: scf.for {{.*}} step %c128
// HOPPER: %[[PART:.+]] = tile.matmul {{.*}}xf8E4M3FN> -> tensor<128x128xf32>
// CPU: %[[PART:.+]] = tile.matmul {{.*}}xf32> -> tensor<128x128xf32>
// CHECK: tile.binary mul %{{[0-9]+}}, %[[PART]]
tile.kernel "f32_scales_multiply_the_sum_of_each_block" {
  %a = tile.full(1.0 : f8E4M3FN) : tensor<128x256xf8E4M3FN>
  %s = tile.full(2.0 : f32) : tensor<128x2xf32>
  %c = tile.scaled_mm %a scaled %s : tensor<128x2xf32>, %a {b_trans} : tensor<128x256xf8E4M3FN>, tensor<128x256xf8E4M3FN> -> tensor<128x128xf32>
}

// CHECK-LABEL: "integers_stay_integers"
// CHECK: tile.matmul {{.*}} : tensor<64x64xi8>, tensor<64x64xi8> -> tensor<64x64xi32>
tile.kernel "integers_stay_integers" {
  %a = tile.full(1 : i8) : tensor<64x64xi8>
  %c = tile.matmul %a, %a : tensor<64x64xi8>, tensor<64x64xi8> -> tensor<64x64xi32>
}
