// Tile program, format 1
tile.kernel "two_grams" {
  %c0_i64 = arith.constant 0 : i64
  %0 = tile.size "M"
  %1 = tile.size "K"
  %2 = tile.argument input "a"[%0, %1] : !tile.tensor<?x?xbf16>
  %3 = tile.argument input "b"[%0, %1] : !tile.tensor<?x?xbf16>
  %4 = tile.argument output "first"[%0, %0] : !tile.tensor<?x?xf32>
  %5 = tile.argument output "second"[%0, %0] : !tile.tensor<?x?xf32>
  %6 = tile.view %2[%c0_i64, %c0_i64] : !tile.tensor<?x?xbf16> -> tensor<?x?xbf16>
  %7 = tile.matmul %6, %6 {b_trans} : tensor<?x?xbf16>, tensor<?x?xbf16> -> tensor<?x?xf32>
  tile.assemble %7, %4[%c0_i64, %c0_i64] : tensor<?x?xf32>, !tile.tensor<?x?xf32>
  %8 = tile.view %3[%c0_i64, %c0_i64] : !tile.tensor<?x?xbf16> -> tensor<?x?xbf16>
  %9 = tile.matmul %8, %8 {b_trans} : tensor<?x?xbf16>, tensor<?x?xbf16> -> tensor<?x?xf32>
  tile.assemble %9, %5[%c0_i64, %c0_i64] : tensor<?x?xf32>, !tile.tensor<?x?xf32>
}
