// Tile program, format 1
tile.kernel "gram" {
  %c0_i64 = arith.constant 0 : i64
  %0 = tile.size "M"
  %1 = tile.size "K"
  %2 = tile.argument input "a"[%0, %1] : !tile.tensor<?x?xbf16>
  %3 = tile.argument output "out"[%0, %0] : !tile.tensor<?x?xf32>
  %4 = tile.view %2[%c0_i64, %c0_i64] : !tile.tensor<?x?xbf16> -> tensor<?x?xbf16>
  %5 = tile.matmul %4, %4 {b_trans} : tensor<?x?xbf16>, tensor<?x?xbf16> -> tensor<?x?xf32>
  tile.assemble %5, %3[%c0_i64, %c0_i64] : tensor<?x?xf32>, !tile.tensor<?x?xf32>
}
