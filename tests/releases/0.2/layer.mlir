// Tile program, format 1
tile.kernel "layer" {
  %c1_i64 = arith.constant 1 : i64
  %c0_i64 = arith.constant 0 : i64
  %0 = tile.size "M"
  %1 = tile.size "K"
  %2 = tile.size "N"
  %3 = tile.argument input "x"[%0, %1] : !tile.tensor<?x?xbf16>
  %4 = tile.argument output "out"[%0, %2] : !tile.tensor<?x?xf32>
  %5 = tile.argument input "norm"[%1] : !tile.tensor<?xbf16>
  %6 = tile.view %3[%c0_i64, %c0_i64] : !tile.tensor<?x?xbf16> -> tensor<?x?xbf16>
  %7 = tile.temporary[%0, %1] : !tile.tensor<?x?xbf16>
  %8 = tile.full(0.000000e+00 : f32) : tensor<f32>
  %9 = tile.cast %6 : tensor<?x?xbf16> -> tensor<?x?xf32>
  %10 = tile.binary mul %9, %9 : tensor<?x?xf32>, tensor<?x?xf32> -> tensor<?x?xf32>
  %11 = tile.reduce sum %10 along 1 : tensor<?x?xf32> -> tensor<?x1xf32>
  %12 = tile.splat %1 : i64 -> tensor<i64>
  %13 = tile.cast %12 : tensor<i64> -> tensor<f32>
  %14 = tile.binary div %11, %13 : tensor<?x1xf32>, tensor<f32> -> tensor<?x1xf32>
  %15 = tile.binary add %14, %8 : tensor<?x1xf32>, tensor<f32> -> tensor<?x1xf32>
  %16 = tile.unary rsqrt %15 : tensor<?x1xf32> -> tensor<?x1xf32>
  %17 = tile.binary mul %9, %16 : tensor<?x?xf32>, tensor<?x1xf32> -> tensor<?x?xf32>
  %18 = tile.view %5[%c0_i64] : !tile.tensor<?xbf16> -> tensor<?xbf16>
  %19 = tile.cast %18 : tensor<?xbf16> -> tensor<?xf32>
  %20 = tile.reshape %19 : tensor<?xf32> -> tensor<1x?xf32>
  %21 = tile.binary mul %17, %20 : tensor<?x?xf32>, tensor<1x?xf32> -> tensor<?x?xf32>
  %22 = tile.cast %21 : tensor<?x?xf32> -> tensor<?x?xbf16>
  tile.assemble %22, %7[%c0_i64, %c0_i64] : tensor<?x?xbf16>, !tile.tensor<?x?xbf16>
  %23 = tile.argument input "codes"[%2, %1] : !tile.tensor<?x?xui4>
  %24 = tile.view %23[%c0_i64, %c0_i64] : !tile.tensor<?x?xui4> -> tensor<?x?xui4>
  %25 = tile.bitcast %24 : tensor<?x?xui4> -> tensor<?x?xi4>
  %26 = tile.cast %25 : tensor<?x?xi4> -> tensor<?x?xi8>
  %27 = tile.full(-8 : i8) : tensor<i8>
  %28 = tile.binary xor %26, %27 : tensor<?x?xi8>, tensor<i8> -> tensor<?x?xi8>
  %29 = tile.cast %28 : tensor<?x?xi8> -> tensor<?x?xf32>
  %30 = tile.full(8.000000e+00 : f32) : tensor<f32>
  %31 = tile.binary add %29, %30 : tensor<?x?xf32>, tensor<f32> -> tensor<?x?xf32>
  %32 = tile.binary sub %31, %30 : tensor<?x?xf32>, tensor<f32> -> tensor<?x?xf32>
  %33 = tile.argument input "scales"[%2, %c1_i64] : !tile.tensor<?x1xf32>
  %34 = tile.view %33[%c0_i64, %c0_i64] : !tile.tensor<?x1xf32> -> tensor<?x1xf32>
  %35 = tile.binary mul %32, %34 {tile.approximate} : tensor<?x?xf32>, tensor<?x1xf32> -> tensor<?x?xf32>
  %36 = tile.cast %35 : tensor<?x?xf32> -> tensor<?x?xbf16>
  %37 = tile.view %7[%c0_i64, %c0_i64] : !tile.tensor<?x?xbf16> -> tensor<?x?xbf16>
  %38 = tile.matmul %37, %36 {b_trans} : tensor<?x?xbf16>, tensor<?x?xbf16> -> tensor<?x?xf32>
  tile.assemble %38, %4[%c0_i64, %c0_i64] : tensor<?x?xf32>, !tile.tensor<?x?xf32>
}
