// Tile program, format 1
tile.kernel "matmul" {
  %c64_i64 = arith.constant 64 : i64
  %c0_i64 = arith.constant -9223372036854775808 : i64
  %0 = tile.size "M"
  %1 = tile.size "K"
  %2 = tile.size "N"
  %3 = tile.argument input "a"[%0, %1] : !tile.tensor<?x?xbf16>
  %4 = tile.argument input "b"[%1, %2] : !tile.tensor<?x?xbf16>
  %5 = tile.argument output "out"[%0, %2] : !tile.tensor<?x?xbf16>
  scf.for %arg0 = %1 to %0 step %c64_i64  : i64 {
    scf.for %arg1 = %c0_i64 to %c64_i64 step %c64_i64  : i64 {
      %6 = tile.view %3[%arg0, %c0_i64] : !tile.tensor<?x?xbf16> -> tensor<64x?xbf16>
      %7 = tile.view %4[%1, %arg1] : !tile.tensor<?x?xbf16> -> tensor<?x64xbf16>
      %8 = tile.matmul %6, %7 : tensor<64x?xbf16>, tensor<?x64xbf16> -> tensor<64x64xf32>
      %9 = tile.cast %8 : tensor<64x64xf32> -> tensor<64x64xbf16>
      tile.assemble %9, %5[%arg0, %2] : tensor<64x64xbf16>, !tile.tensor<?x?xbf16>
    }
  }
}
