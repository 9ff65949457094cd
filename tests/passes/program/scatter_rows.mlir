// RUN: tilec opt %s --tile-resolve-extents --tile-scatter-rows | FileCheck %s
// RUN: tilec opt %s --tile-resolve-extents --tile-scatter-rows=target=cpu | FileCheck %s --check-prefix=CPU

// CPU: tile.temporary

// CHECK-NOT: tile.temporary
// CHECK: %[[PRODUCT:.+]] = tile.matmul
// CHECK: tile.store %[[PRODUCT]], {{.*}} axes [-1, 1] at %{{.+}} : tensor<64x1xi64>
tile.kernel "pixels_go_straight_to_their_places" {
  %c0 = arith.constant 0 : i64
  %c2 = arith.constant 2 : i64
  %c9 = arith.constant 9 : i64
  %c64 = arith.constant 64 : i64
  %x = tile.argument input "x"[%c64, %c64] : !tile.tensor<64x64xbf16>
  %out = tile.argument output "out"[%c9, %c9, %c64] {dense} : !tile.tensor<9x9x64xf32>
  %0 = tile.view %x[%c0, %c0] : !tile.tensor<64x64xbf16> -> tensor<64x64xbf16>
  %1 = tile.matmul %0, %0 : tensor<64x64xbf16>, tensor<64x64xbf16> -> tensor<64x64xf32>
  %2 = tile.reshape %1 : tensor<64x64xf32> -> tensor<8x8x64xf32>
  tile.assemble %2, %out[%c2, %c2, %c0] : tensor<8x8x64xf32>, !tile.tensor<9x9x64xf32>
}
