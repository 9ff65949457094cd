// Tile program, format 1
tile.kernel "ragged" {
  %c18014398509481984_i64 = arith.constant 18014398509481984 : i64
  %c0_i64 = arith.constant 0 : i64
  %c3_i64 = arith.constant 3 : i64
  %c1_i64 = arith.constant 1 : i64
  %c2_i64 = arith.constant 2 : i64
  %0 = tile.size "T"
  %1 = tile.argument input "x"[%0] : !tile.tensor<?xf32>
  %2 = tile.argument inout "peaks"[%c2_i64] : !tile.tensor<2xf32>
  %3 = tile.argument inout "counts"[%c1_i64] : !tile.tensor<1xui32>
  %4 = tile.argument output "slots"[%c2_i64] : !tile.tensor<2xui32>
  %5 = tile.argument input "offsets"[%c3_i64] : !tile.tensor<3xi32>
  %6 = tile.read %5[%c0_i64] : !tile.tensor<3xi32>
  %7 = arith.maxsi %6, %c0_i64 : i64
  %8 = arith.minsi %7, %c18014398509481984_i64 : i64
  %9 = scf.for %arg0 = %c0_i64 to %c2_i64 step %c1_i64 iter_args(%arg1 = %8) -> (i64)  : i64 {
    %10 = arith.addi %arg0, %c1_i64 : i64
    %11 = tile.read %5[%10] : !tile.tensor<3xi32>
    %12 = arith.minsi %11, %c18014398509481984_i64 : i64
    %13 = arith.maxsi %arg1, %12 : i64
    %14 = arith.subi %13, %arg1 : i64
    %15 = tile.view %1[%arg1] valid[%14] : !tile.tensor<?xf32> -> tensor<8xf32>
    %16 = tile.reduce max %15 along 0 : tensor<8xf32> -> tensor<1xf32>
    tile.assemble %16, %2[%arg0] {add, combiner = 1 : i32} : tensor<1xf32>, !tile.tensor<2xf32>
    %17 = tile.full(3 : ui32) : tensor<1xui32>
    %18 = tile.assemble %17, %3[%c0_i64] {add} : tensor<1xui32>, !tile.tensor<1xui32> -> tensor<1xui32>
    tile.assemble %18, %4[%arg0] : tensor<1xui32>, !tile.tensor<2xui32>
    scf.yield %13 : i64
  }
}
