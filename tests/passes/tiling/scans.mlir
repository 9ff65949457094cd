// RUN: tilec opt %s --tile-resolve-extents --tile-tile-and-fuse=target=sm_90a | FileCheck %s

// CHECK-LABEL: "the_innermost_loop_carries_the_running_value"
// CHECK-NOT: tile.temporary
// CHECK: scf.for
// CHECK: %[[LEAST:.+]] = tile.full(0xFF800000 : f32) : tensor<1x{{[0-9]+}}xf32>
// CHECK: scf.for {{.*}} iter_args(%[[BEFORE:[^ ]+]] = %[[LEAST]])
// CHECK: %[[PIECE:[^,]+]], %[[LAST:[^ ]+]] = tile.scan max {{.*}} from %[[BEFORE]]
// CHECK-NEXT: tile.store %[[PIECE]]
// CHECK-NEXT: scf.yield %[[LAST]]
// CHECK-NEXT: }{{$}}
// CHECK-NEXT: } {tile.parallel}
tile.kernel "the_innermost_loop_carries_the_running_value" {
  %c0 = arith.constant 0 : i64
  %m = tile.size "M"
  %n = tile.size "N"
  %x = tile.argument input "x"[%m, %n] : !tile.tensor<?x?xf32>
  %out = tile.argument output "out"[%m, %n] : !tile.tensor<?x?xf32>
  %0 = tile.view %x[%c0, %c0] : !tile.tensor<?x?xf32> -> tensor<?x?xf32>
  %1 = tile.scan max %0 along 0 : tensor<?x?xf32> -> tensor<?x?xf32>
  tile.assemble %1, %out[%c0, %c0] : tensor<?x?xf32>, !tile.tensor<?x?xf32>
}

// CHECK-LABEL: "scans_along_two_long_axes_are_cut_apart"
// CHECK: %[[BETWEEN:.+]] = tile.temporary
// CHECK: tile.scan max
// CHECK-NEXT: tile.store {{.*}}, %[[BETWEEN]]
// CHECK: tile.load %[[BETWEEN]]
// CHECK: tile.scan sum
tile.kernel "scans_along_two_long_axes_are_cut_apart" {
  %c0 = arith.constant 0 : i64
  %m = tile.size "M"
  %n = tile.size "N"
  %x = tile.argument input "x"[%m, %n] : !tile.tensor<?x?xf32>
  %out = tile.argument output "out"[%m, %n] : !tile.tensor<?x?xf32>
  %0 = tile.view %x[%c0, %c0] : !tile.tensor<?x?xf32> -> tensor<?x?xf32>
  %1 = tile.scan max %0 along 0 : tensor<?x?xf32> -> tensor<?x?xf32>
  %2 = tile.scan sum %1 along 1 : tensor<?x?xf32> -> tensor<?x?xf32>
  tile.assemble %2, %out[%c0, %c0] : tensor<?x?xf32>, !tile.tensor<?x?xf32>
}
