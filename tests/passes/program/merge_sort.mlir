// RUN: tilec opt %s --tile-resolve-extents | FileCheck %s

// 200 keys take runs of 16, 64 and 256. Only the first 32 of a run are wanted, so the second pass keeps 3 * 32 + 8.
// CHECK-LABEL: "runs_keep_only_what_is_wanted"
// CHECK: %[[FIRST:.+]] = tile.temporary{{.*}}<200xi64>
// CHECK: %[[SORTED:.+]] = tile.temporary{{.*}}<200xi32>
// CHECK: tile.store {{.*}}, %[[FIRST]][{{.*}} at
// CHECK: %[[SECOND:.+]] = tile.temporary{{.*}}<104xi64>
// CHECK: tile.store {{.*}}, %[[SECOND]][{{.*}} at
// CHECK-NOT: tile.temporary
// CHECK: tile.store {{.*}}, %[[SORTED]][{{.*}} at {{.*}} tensor<104xi64>
// CHECK: tile.load %[[SORTED]]{{.*}} -> tensor<20xi32>
tile.kernel "runs_keep_only_what_is_wanted" {
  %c0 = arith.constant 0 : i64
  %n = arith.constant 200 : i64
  %x = tile.argument input "x"[%n] : !tile.tensor<200xi64>
  %out = tile.argument output "out"[%n] : !tile.tensor<200xi64>
  %0 = tile.view %x[%c0] : !tile.tensor<200xi64> -> tensor<200xi64>
  %1 = tile.argsort %0 along 0 : tensor<200xi64> -> tensor<20xi64>
  tile.assemble %1, %out[%c0] : tensor<20xi64>, !tile.tensor<200xi64>
}
