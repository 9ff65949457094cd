// Tile program, format 1
tile.kernel "grouped" {
  %c9223372036854775807_i64 = arith.constant 9223372036854775807 : i64
  %c64_i64 = arith.constant 4097 : i64
  %c1_i64 = arith.constant 1 : i64
  %c0_i64 = arith.constant 0 : i64
  %c32_i64 = arith.constant 32 : i64
  %c2_i64 = arith.constant 2 : i64
  %0 = tile.size "M"
  %1 = tile.size "K"
  %2 = tile.size "G"
  %3 = tile.argument input "x"[%0, %1] : !tile.tensor<?x?xf8E4M3FN>
  %4 = tile.argument input "w"[%2, %c2_i64, %1] : !tile.tensor<?x2x?xf4E2M1FN>
  %5 = tile.divide ceil %1, %c32_i64
  %6 = tile.argument input "scales"[%2, %c2_i64, %5] : !tile.tensor<?x2x?xf8E8M0FNU>
  %7 = tile.argument input "sizes"[%2] : !tile.tensor<?xi32>
  %8 = tile.argument output "out"[%0, %c2_i64] : !tile.tensor<?x2xf16>
  %9 = tile.scalar "alpha" of f32 : f32
  %10 = scf.for %arg0 = %c0_i64 to %2 step %c1_i64 iter_args(%arg1 = %c0_i64) -> (i64)  : i64 {
    %11 = tile.read %7[%arg0] : !tile.tensor<?xi32>
    %12 = arith.maxsi %11, %11 : i64
    %13 = arith.addi %c0_i64, %12 : i64
    scf.for %arg2 = %arg1 to %13 step %c64_i64  : i64 {
      %14 = tile.view %6[%arg0, %c0_i64, %c0_i64] : !tile.tensor<?x2x?xf8E8M0FNU> -> tensor<2x?xf8E8M0FNU>
      %15 = tile.view %4[%arg0, %c0_i64, %c0_i64] : !tile.tensor<?x2x?xf4E2M1FN> -> tensor<2x?xf4E2M1FN>
      %16 = arith.subi %13, %arg2 : i64
      %17 = tile.view %3[%arg2, %c0_i64] valid[%16, %c9223372036854775807_i64] : !tile.tensor<?x?xf8E4M3FN> -> tensor<4097x?xf8E4M3FN>
      %18 = tile.scaled_mm %17, %15 scaled %14 : tensor<2x?xf8E8M0FNU> {b_trans, hint = array<i64: 4097, 4097, 32, 4097, 16, 16, 0>} : tensor<4097x?xf8E4M3FN>, tensor<2x?xf4E2M1FN> -> tensor<4097x2xf32>
      %19 = tile.divide remainder %arg0, %c2_i64
      %20 = arith.cmpi eq, %19, %c1_i64 : i64
      %21 = scf.if %20 -> (tensor<4097x2xf32>) {
        %25 = tile.unary neg %18 : tensor<4097x2xf32> -> tensor<4097x2xf32>
        scf.yield %25 : tensor<4097x2xf32>
      } else {
        scf.yield %18 : tensor<4097x2xf32>
      }
      %22 = tile.splat %9 : f32 -> tensor<f32>
      %23 = tile.binary mul %21, %22 : tensor<4097x2xf32>, tensor<f32> -> tensor<4097x2xf32>
      %24 = tile.cast %23 toward_zero : tensor<4097x2xf32> -> tensor<4097x2xf16>
      tile.assemble %24, %8[%arg2, %c0_i64] : tensor<4097x2xf16>, !tile.tensor<?x2xf16>
    } {tile.name = "rows"}
    scf.yield %arg0 : i64
  }
}
