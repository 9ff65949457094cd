// RUN: tilec opt %s --tile-resolve-extents --tile-number-statements --tile-tile-and-fuse --tile-form-launches > %t
// RUN: tilec opt %t --tile-share-sweeps="schedule=cluster=4" | FileCheck %s
// RUN: tilec opt %t --tile-share-sweeps | FileCheck %s --check-prefix=ALONE

// ALONE-NOT: tile.meet

// CHECK: %[[PARTS:.+]] = tile.temporary
// CHECK: tile.launch {{.*}}cluster = 4
// CHECK: tile.reduce max
// CHECK: tile.store {{.*}}, %[[PARTS]][
// CHECK: tile.meet
// CHECK: tile.load %[[PARTS]][
// CHECK: scf.for
// CHECK: tile.binary sub
tile.kernel "the_parts_of_a_peak_are_joined_by_every_core" {
  %c0 = arith.constant 0 : i64
  %length = arith.constant 100000 : i64
  %m = tile.size "M"
  %x = tile.argument input "x"[%m, %length] : !tile.tensor<?x100000xf32>
  %out = tile.argument output "out"[%m, %length] : !tile.tensor<?x100000xf32>
  %0 = tile.view %x[%c0, %c0] : !tile.tensor<?x100000xf32> -> tensor<?x100000xf32>
  %1 = tile.reduce max %0 along 1 : tensor<?x100000xf32> -> tensor<?x1xf32>
  %2 = tile.binary sub %0, %1 : tensor<?x100000xf32>, tensor<?x1xf32> -> tensor<?x100000xf32>
  tile.assemble %2, %out[%c0, %c0] : tensor<?x100000xf32>, !tile.tensor<?x100000xf32>
}
