// RUN: tilec opt %s --tile-expand-paged-gathers | FileCheck %s
// RUN: tilec opt %s --tile-expand-paged-gathers --tile-resolve-extents | FileCheck %s --check-prefix=LOADS

// CHECK-NOT: tile.gather_in_l1
// CHECK: %[[SLOT:.+]] = tile.binary div
// CHECK: tile.gather %{{.+}}[%[[SLOT]]] along 0 {{.*}} -> tensor<16x1xi32>
// CHECK: %[[ROW:.+]] = tile.where
// CHECK: %[[ROWS:.+]] = tile.gather %{{.+}}[%[[ROW]]] along 0 {{.*}} -> tensor<16x32xbf16>
// CHECK: tile.assemble %[[ROWS]]

// Neither the source nor the page table is copied.
// LOADS-NOT: tile.temporary
// LOADS: tile.load {{.*}} at {{.*}} !tile.tensor<?xi32> -> tensor<16x1xi32>
// LOADS-NOT: tile.temporary
// LOADS: tile.load {{.*}} at {{.*}} !tile.tensor<?x64xbf16> -> tensor<16x32xbf16>
tile.kernel "rows" {
  %c0 = arith.constant 0 : i64
  %c16 = arith.constant 16 : i64
  %c64 = arith.constant 64 : i64
  %n = tile.size "N"
  %source = tile.argument input "source"[%n, %c64] : !tile.tensor<?x64xbf16>
  %table = tile.argument input "table"[%n] : !tile.tensor<?xi32>
  %out = tile.argument output "out"[%c16, %c64] : !tile.tensor<16x64xbf16>
  %all = tile.view %source[%c0, %c0] : !tile.tensor<?x64xbf16> -> tensor<?x64xbf16>
  %list = tile.view %table[%c0] : !tile.tensor<?xi32> -> tensor<?xi32>
  %pages = tile.reshape %list : tensor<?xi32> -> tensor<1x?xi32>
  %indices = tile.iota 1 : tensor<1x16xi64>
  %rows = tile.gather_in_l1 %all, %indices, %pages, %c16 : tensor<?x64xbf16>, tensor<1x16xi64>, tensor<1x?xi32> -> tensor<16x32xbf16>
  tile.assemble %rows, %out[%c0, %c0] : tensor<16x32xbf16>, !tile.tensor<16x64xbf16>
}
