// RUN: tilec opt %s --tile-resolve-extents --tile-split-depth=target=ascend-a2 | FileCheck %s
// RUN: tilec opt %s --tile-resolve-extents --tile-split-depth=target=cpu | FileCheck %s

// 1000 is 8 runs of 128, so 3 parts have 3 runs each.
// CHECK-LABEL: "parts_are_summed_from_the_workspace"
// CHECK: %[[PARTS:.+]] = tile.temporary{{.*}} : !tile.tensor<3x16x32xf32>
// CHECK: scf.for %[[PART:[^ ]+]] =
// CHECK: %[[PRODUCT:.+]] = tile.matmul {{.*}}hint = array<i64: 0, 0, 0, 0, 0, 0, 0>} : tensor<16x384xf16>, tensor<384x32xf16>
// CHECK: tile.store %[[PRODUCT]], %[[PARTS]][%[[PART]],
// CHECK: tile.reduce sum {{.*}} along 0
tile.kernel "parts_are_summed_from_the_workspace" {
  %zero = arith.constant 0 : i64
  %m = arith.constant 16 : i64
  %k = arith.constant 1000 : i64
  %n = arith.constant 32 : i64
  %a = tile.argument input "a"[%m, %k] : !tile.tensor<16x1000xf16>
  %b = tile.argument input "b"[%k, %n] : !tile.tensor<1000x32xf16>
  %out = tile.argument output "out"[%m, %n] : !tile.tensor<16x32xf32>
  %left = tile.view %a[%zero, %zero] : !tile.tensor<16x1000xf16> -> tensor<16x1000xf16>
  %right = tile.view %b[%zero, %zero] : !tile.tensor<1000x32xf16> -> tensor<1000x32xf16>
  %c = tile.matmul %left, %right {hint = array<i64: 0, 0, 0, 0, 0, 0, 3>} : tensor<16x1000xf16>, tensor<1000x32xf16> -> tensor<16x32xf32>
  tile.assemble %c, %out[%zero, %zero] : tensor<16x32xf32>, !tile.tensor<16x32xf32>
}

// CHECK-LABEL: "a_matmul_in_a_loop_stays_whole"
// CHECK-NOT: tile.temporary
// CHECK: tile.matmul {{.*}} : tensor<16x1000xf16>, tensor<1000x32xf16>
tile.kernel "a_matmul_in_a_loop_stays_whole" {
  %zero = arith.constant 0 : i64
  %m = arith.constant 16 : i64
  %k = arith.constant 1000 : i64
  %n = arith.constant 32 : i64
  %rows = tile.size "M"
  %a = tile.argument input "a"[%rows, %k] : !tile.tensor<?x1000xf16>
  %b = tile.argument input "b"[%k, %n] : !tile.tensor<1000x32xf16>
  %out = tile.argument output "out"[%rows, %n] : !tile.tensor<?x32xf32>
  scf.for %row = %zero to %rows step %m : i64 {
    %left = tile.view %a[%row, %zero] : !tile.tensor<?x1000xf16> -> tensor<16x1000xf16>
    %right = tile.view %b[%zero, %zero] : !tile.tensor<1000x32xf16> -> tensor<1000x32xf16>
    %c = tile.matmul %left, %right {hint = array<i64: 0, 0, 0, 0, 0, 0, 3>} : tensor<16x1000xf16>, tensor<1000x32xf16> -> tensor<16x32xf32>
    tile.assemble %c, %out[%row, %zero] : tensor<16x32xf32>, !tile.tensor<?x32xf32>
  }
}
