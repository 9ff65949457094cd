// Tile program, format 1
tile.kernel "lines" {
  %c-1_i64 = arith.constant -1 : i64
  %c3_i64 = arith.constant 3 : i64
  %c2_i64 = arith.constant 2 : i64
  %c1_i64 = arith.constant 1 : i64
  %c0_i64 = arith.constant 0 : i64
  %c5_i64 = arith.constant 5 : i64
  %c4_i64 = arith.constant 4 : i64
  %0 = tile.argument input "x"[%c4_i64] : !tile.tensor<4xf32>
  %1 = tile.argument output "out"[%c5_i64, %c4_i64] : !tile.tensor<5x4xf32>
  %2 = tile.argument output "doubled"[%c4_i64] : !tile.tensor<4xf32>
  %3 = tile.view %0[%c0_i64] : !tile.tensor<4xf32> -> tensor<4xf32>
  %4 = tile.compare ne %3, %3 : tensor<4xf32>, tensor<4xf32> -> tensor<4xi1>
  %5 = tile.full(0.000000e+00 : f32) : tensor<f32>
  %6 = tile.compare eq %3, %5 : tensor<4xf32>, tensor<f32> -> tensor<4xi1>
  %7 = tile.bitcast %3 : tensor<4xf32> -> tensor<4xi32>
  %8 = tile.full(31 : i32) : tensor<i32>
  %9 = tile.binary shr %7, %8 : tensor<4xi32>, tensor<i32> -> tensor<4xi32>
  %10 = tile.full(2147483647 : i32) : tensor<i32>
  %11 = tile.binary and %9, %10 : tensor<4xi32>, tensor<i32> -> tensor<4xi32>
  %12 = tile.binary xor %7, %11 : tensor<4xi32>, tensor<4xi32> -> tensor<4xi32>
  %13 = tile.full(0 : i32) : tensor<i32>
  %14 = tile.where %6, %13, %12 : tensor<4xi1>, tensor<i32>, tensor<4xi32> -> tensor<4xi32>
  %15 = tile.full(2143289344 : i32) : tensor<i32>
  %16 = tile.where %4, %15, %14 : tensor<4xi1>, tensor<i32>, tensor<4xi32> -> tensor<4xi32>
  %17 = tile.unary not %16 : tensor<4xi32> -> tensor<4xi32>
  %18 = tile.argsort %17 along 0 : tensor<4xi32> -> tensor<4xi64>
  %19 = tile.gather %3[%18] along 0 : tensor<4xf32>, tensor<4xi64> -> tensor<4xf32>
  tile.assemble %19, %1[%c0_i64, %c0_i64] : tensor<4xf32>, !tile.tensor<5x4xf32>
  %result = tile.scan max %3 along 0 : tensor<4xf32> -> tensor<4xf32>
  tile.assemble %result, %1[%c1_i64, %c0_i64] : tensor<4xf32>, !tile.tensor<5x4xf32>
  %20 = tile.full(2.000000e+00 : f32) : tensor<4xf32>
  %result_0 = tile.scan sum %3 times %20 : tensor<4xf32> along 0 : tensor<4xf32> -> tensor<4xf32>
  tile.assemble %result_0, %1[%c2_i64, %c0_i64] : tensor<4xf32>, !tile.tensor<5x4xf32>
  %21 = tile.view %0[%c-1_i64] : !tile.tensor<4xf32> -> tensor<4xf32>
  %22 = tile.fill_padding %21(0.000000e+00 : f32) : tensor<4xf32>
  tile.assemble %22, %1[%c3_i64, %c0_i64] : tensor<4xf32>, !tile.tensor<5x4xf32>
  %23 = tile.full(4096 : i32) : tensor<4xi32>
  %24 = tile.cast %3 : tensor<4xf32> -> tensor<4xi32>
  %25 = tile.full(20 : i32) : tensor<i32>
  %26 = tile.binary shl %24, %25 : tensor<4xi32>, tensor<i32> -> tensor<4xi32>
  %27 = tile.binary mul_high_unsigned %26, %23 : tensor<4xi32>, tensor<4xi32> -> tensor<4xi32>
  %28 = tile.cast %27 : tensor<4xi32> -> tensor<4xf32>
  tile.assemble %28, %1[%c4_i64, %c0_i64] : tensor<4xf32>, !tile.tensor<5x4xf32>
  %29 = tile.full(2.000000e+00 : f32) : tensor<f32>
  %30 = tile.binary mul %3, %29 : tensor<4xf32>, tensor<f32> -> tensor<4xf32>
  tile.assemble %30, %2[%c0_i64] : tensor<4xf32>, !tile.tensor<4xf32>
}
