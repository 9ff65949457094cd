// RUN: tilec opt %s --tile-lower-to-gpu=target=sm_90a | FileCheck %s

!matrix = !tile.tensor<4096x128xbf16>
!operand = tensor<128x128xbf16>
!tile = tensor<128x128xf32>

// From the program on, attention with ReLU in place of softmax gets both kinds of overlap: the second multiply runs on
// into the next iteration, and the two warpgroups take turns at the vector work.
// CHECK: tile.role compute
// CHECK: tile.start_multiply {{.*}} {b_trans}
// CHECK: tile.take_turn
// CHECK: tile.binary max
// CHECK: tile.pass_turn
// CHECK-NEXT: %[[SUM:.+]], %[[TOKEN:.+]] = tile.start_multiply
// CHECK-NEXT: scf.yield %[[SUM]], %[[TOKEN]]
tile.kernel "relu_attention" {
  %c0 = arith.constant 0 : i64
  %c128 = arith.constant 128 : i64
  %length = arith.constant 4096 : i64
  %q = tile.argument input "q"[%length, %c128] {aligned, aligned_address, contiguous_axis = 1} : !matrix
  %k = tile.argument input "k"[%length, %c128] {aligned, aligned_address, contiguous_axis = 1} : !matrix
  %v = tile.argument input "v"[%length, %c128] {aligned, aligned_address, contiguous_axis = 1} : !matrix
  %out = tile.argument output "out"[%length, %c128] {aligned, aligned_address, contiguous_axis = 1} : !matrix
  %scale = tile.full(0.088 : f32) : tensor<f32>
  %zero = tile.full(0.0 : f32) : tensor<f32>
  scf.for %row = %c0 to %length step %c128 : i64 {
    %queries = tile.view %q[%row, %c0] : !matrix -> !operand
    %zeros = tile.full(0.0 : f32) : !tile
    %sum = scf.for %key = %c0 to %length step %c128 iter_args(%acc = %zeros) -> (!tile) : i64 {
      %keys = tile.view %k[%key, %c0] : !matrix -> !operand
      %scores = tile.matmul %queries, %keys {b_trans} : !operand, !operand -> !tile
      %scaled = tile.binary mul %scores, %scale : !tile, tensor<f32> -> !tile
      %positive = tile.binary max %scaled, %zero : !tile, tensor<f32> -> !tile
      %weights = tile.cast %positive : !tile -> !operand
      %values = tile.view %v[%key, %c0] : !matrix -> !operand
      %mixed = tile.matmul %weights, %values : !operand, !operand -> !tile
      %next = tile.binary add %acc, %mixed : !tile, !tile -> !tile
      scf.yield %next : !tile
    }
    %result = tile.cast %sum : !tile -> !operand
    tile.assemble %result, %out[%row, %c0] : !operand, !matrix
  }
}
