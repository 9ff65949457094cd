// RUN: tilec opt %s --tile-resolve-extents --tile-forward-stores | FileCheck %s

!tensor = !tile.tensor<16x16xf32>
!tile = tensor<16x16xf32>

// CHECK-LABEL: "an_activation_takes_the_product"
// CHECK-NOT: tile.temporary
// CHECK: %[[PRODUCT:.+]] = tile.matmul
// CHECK-NEXT: %[[ACTIVE:.+]] = tile.unary tanh %[[PRODUCT]]
// CHECK-NEXT: tile.store %[[ACTIVE]]
tile.kernel "an_activation_takes_the_product" {
  %c0 = arith.constant 0 : i64
  %c16 = arith.constant 16 : i64
  %x = tile.argument input "x"[%c16, %c16] : !tensor
  %out = tile.argument output "out"[%c16, %c16] : !tensor
  %between = tile.temporary[%c16, %c16] : !tensor
  %0 = tile.view %x[%c0, %c0] : !tensor -> !tile
  %1 = tile.matmul %0, %0 : !tile, !tile -> !tile
  tile.assemble %1, %between[%c0, %c0] : !tile, !tensor
  %2 = tile.view %between[%c0, %c0] : !tensor -> !tile
  %3 = tile.unary tanh %2 : !tile -> !tile
  tile.assemble %3, %out[%c0, %c0] : !tile, !tensor
}

// Each tile of the second product would compute the first again.
// CHECK-LABEL: "a_matmul_reads_the_temporary"
// CHECK: %[[BETWEEN:.+]] = tile.temporary
// CHECK: tile.store %{{.+}}, %[[BETWEEN]]
// CHECK: tile.load %[[BETWEEN]]
tile.kernel "a_matmul_reads_the_temporary" {
  %c0 = arith.constant 0 : i64
  %c16 = arith.constant 16 : i64
  %x = tile.argument input "x"[%c16, %c16] : !tensor
  %out = tile.argument output "out"[%c16, %c16] : !tensor
  %between = tile.temporary[%c16, %c16] : !tensor
  %0 = tile.view %x[%c0, %c0] : !tensor -> !tile
  %1 = tile.matmul %0, %0 : !tile, !tile -> !tile
  tile.assemble %1, %between[%c0, %c0] : !tile, !tensor
  %2 = tile.view %between[%c0, %c0] : !tensor -> !tile
  %3 = tile.matmul %2, %0 : !tile, !tile -> !tile
  tile.assemble %3, %out[%c0, %c0] : !tile, !tensor
}

// CHECK-LABEL: "a_shifted_view_reads_the_temporary"
// CHECK: %[[BETWEEN:.+]] = tile.temporary
// CHECK: tile.load %[[BETWEEN]]
tile.kernel "a_shifted_view_reads_the_temporary" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c16 = arith.constant 16 : i64
  %x = tile.argument input "x"[%c16, %c16] : !tensor
  %out = tile.argument output "out"[%c16, %c16] : !tensor
  %between = tile.temporary[%c16, %c16] : !tensor
  %0 = tile.view %x[%c0, %c0] : !tensor -> !tile
  tile.assemble %0, %between[%c0, %c0] : !tile, !tensor
  %1 = tile.view %between[%c1, %c0] : !tensor -> !tile
  tile.assemble %1, %out[%c0, %c0] : !tile, !tensor
}
