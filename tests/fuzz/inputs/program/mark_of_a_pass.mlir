// Tile program, format 1
tile.kernel "softmax" {
  %c0_i64 = arith.constant 0 : i64
  %0 = tile.size "x.0"
  %1 = tile.size "x.1"
  %2 = tile.argument input "x"[%0, %1] : !tile.tensor<?x?xf32>
  %3 = tile.argument output "out"[%0, %1] {tile.slot = 40} : !tile.tensor<?x?xf32>
  %4 = tile.view %2[%c0_i64, %c0_i64] : !tile.tensor<?x?xf32> -> tensor<?x?xf32>
  %5 = tile.reduce max %4 along 1 : tensor<?x?xf32> -> tensor<?x1xf32>
  %6 = tile.binary sub %4, %5 : tensor<?x?xf32>, tensor<?x1xf32> -> tensor<?x?xf32>
  %7 = tile.unary exp %6 : tensor<?x?xf32> -> tensor<?x?xf32>
  %8 = tile.reduce sum %7 along 1 : tensor<?x?xf32> -> tensor<?x1xf32>
  %9 = tile.binary div %7, %8 : tensor<?x?xf32>, tensor<?x1xf32> -> tensor<?x?xf32>
  tile.assemble %9, %3[%c0_i64, %c0_i64] : tensor<?x?xf32>, !tile.tensor<?x?xf32>
}
