// RUN: tilec opt %s --tile-resolve-extents --tile-tile-and-fuse=target=sm_90a | FileCheck %s
// RUN: tilec opt %s --tile-resolve-extents --tile-tile-and-fuse=target=cpu | FileCheck %s

// CHECK-LABEL: "a_matmul_with_no_loop_gets_three"
// CHECK-NOT: tile.temporary
// CHECK: scf.for
// CHECK: scf.for
// CHECK: %[[SUM:.+]] = scf.for {{.*}} iter_args(%[[SOFAR:[^ ]+]] =
// CHECK: tile.matmul {{.*}} into %[[SOFAR]] : tensor<{{[0-9]+x[0-9]+}}xf32>
// CHECK: %[[RESULT:.+]] = tile.unary abs %[[SUM]]
// CHECK: tile.store %[[RESULT]]
// CHECK-NEXT: } {tile.parallel}
// CHECK-NEXT: } {tile.parallel}
tile.kernel "a_matmul_with_no_loop_gets_three" {
  %c0 = arith.constant 0 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%n, %n] : !tile.tensor<?x?xbf16>
  %out = tile.argument output "out"[%n, %n] : !tile.tensor<?x?xf32>
  %a = tile.view %x[%c0, %c0] : !tile.tensor<?x?xbf16> -> tensor<?x?xbf16>
  %0 = tile.matmul %a, %a : tensor<?x?xbf16>, tensor<?x?xbf16> -> tensor<?x?xf32>
  %1 = tile.unary abs %0 : tensor<?x?xf32> -> tensor<?x?xf32>
  tile.assemble %1, %out[%c0, %c0] : tensor<?x?xf32>, !tile.tensor<?x?xf32>
}

// CHECK-LABEL: "a_row_that_may_not_fit_is_swept_twice"
// CHECK-NOT: tile.temporary
// CHECK: scf.for {{.*}} iter_args
// CHECK: tile.load
// CHECK: tile.mask {{.*}}(0xFF800000 : f32)
// CHECK: %[[PEAK:.+]] = tile.reduce max
// CHECK: scf.for
// CHECK: %[[AGAIN:.+]] = tile.load
// CHECK: tile.binary sub %[[AGAIN]], %[[PEAK]]
tile.kernel "a_row_that_may_not_fit_is_swept_twice" {
  %c0 = arith.constant 0 : i64
  %n = tile.size "N" {bound = 65536}
  %x = tile.argument input "x"[%n] : !tile.tensor<?xf32>
  %out = tile.argument output "out"[%n] : !tile.tensor<?xf32>
  %0 = tile.view %x[%c0] : !tile.tensor<?xf32> -> tensor<?xf32>
  %1 = tile.reduce max %0 along 0 : tensor<?xf32> -> tensor<1xf32>
  %2 = tile.binary sub %0, %1 : tensor<?xf32>, tensor<1xf32> -> tensor<?xf32>
  tile.assemble %2, %out[%c0] : tensor<?xf32>, !tile.tensor<?xf32>
}

// Each core would repeat a reduction that is fused with the sweep which needs it.
// CHECK-LABEL: "the_peak_of_a_long_vector_is_kept"
// CHECK: %[[KEPT:.+]] = tile.temporary
// CHECK: %[[PEAK:.+]] = tile.reduce max
// CHECK: tile.store %[[PEAK]], %[[KEPT]]
// CHECK: tile.load %[[KEPT]]
tile.kernel "the_peak_of_a_long_vector_is_kept" {
  %c0 = arith.constant 0 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%n] : !tile.tensor<?xf32>
  %out = tile.argument output "out"[%n] : !tile.tensor<?xf32>
  %0 = tile.view %x[%c0] : !tile.tensor<?xf32> -> tensor<?xf32>
  %1 = tile.reduce max %0 along 0 : tensor<?xf32> -> tensor<1xf32>
  %2 = tile.binary sub %0, %1 : tensor<?xf32>, tensor<1xf32> -> tensor<?xf32>
  tile.assemble %2, %out[%c0] : tensor<?xf32>, !tile.tensor<?xf32>
}

// CHECK-LABEL: "a_carried_tile_that_mixes_its_pieces_goes_to_memory"
// CHECK: %[[HOME:.+]] = tile.temporary
// CHECK: tile.store %{{.+}}, %[[HOME]]
// CHECK: scf.for
// CHECK: tile.load %[[HOME]]
tile.kernel "a_carried_tile_that_mixes_its_pieces_goes_to_memory" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %n = tile.size "N"
  %out = tile.argument output "out"[%n] : !tile.tensor<?xi64>
  %first = tile.iota 0[%n] : tensor<?xi64>
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%x = %first) -> (tensor<?xi64>) : i64 {
    %0 = tile.reduce sum %x along 0 : tensor<?xi64> -> tensor<1xi64>
    %1 = tile.binary sub %x, %0 : tensor<?xi64>, tensor<1xi64> -> tensor<?xi64>
    scf.yield %1 : tensor<?xi64>
  }
  tile.assemble %last, %out[%c0] : tensor<?xi64>, !tile.tensor<?xi64>
}

// CHECK-LABEL: "a_matmul_that_many_pieces_need_is_computed_once"
// CHECK: %[[HIDDEN:.+]] = tile.temporary
// CHECK: tile.matmul
// CHECK: tile.store %{{.+}}, %[[HIDDEN]]
// CHECK: tile.load %[[HIDDEN]]
// CHECK: tile.matmul
tile.kernel "a_matmul_that_many_pieces_need_is_computed_once" {
  %c0 = arith.constant 0 : i64
  %n = tile.size "N"
  %x = tile.argument input "x"[%n, %n] : !tile.tensor<?x?xbf16>
  %out = tile.argument output "out"[%n, %n] : !tile.tensor<?x?xf32>
  %a = tile.view %x[%c0, %c0] : !tile.tensor<?x?xbf16> -> tensor<?x?xbf16>
  %0 = tile.matmul %a, %a : tensor<?x?xbf16>, tensor<?x?xbf16> -> tensor<?x?xf32>
  %1 = tile.cast %0 : tensor<?x?xf32> -> tensor<?x?xbf16>
  %2 = tile.matmul %1, %a : tensor<?x?xbf16>, tensor<?x?xbf16> -> tensor<?x?xf32>
  tile.assemble %2, %out[%c0, %c0] : tensor<?x?xf32>, !tile.tensor<?x?xf32>
}
