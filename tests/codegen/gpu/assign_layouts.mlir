// RUN: tilec opt %s --tile-assign-layouts=target=sm_90a --mlir-print-local-scope | FileCheck %s --check-prefixes=CHECK,HOPPER --implicit-check-not=tile.convert_layout
// RUN: tilec opt %s --tile-assign-layouts=target=metal --mlir-print-local-scope | FileCheck %s --check-prefixes=CHECK,METAL --implicit-check-not=tile.convert_layout

!matrix = !tile.tensor<64x64xf32>
!operand = !tile.buffer<64, 64, bf16, contiguous 1>
!tile = tensor<64x64xf32>

// A multiply's result has the layout of the target's instruction, and what is added to it is loaded in that layout.
// CHECK-LABEL: "epilogue"
// HOPPER: tile.multiply {{.*}} -> [[TYPE:.+ threads \[\[4, 1, 2\], \[8, 0, 1\], \[4, 0, 16\]\]>>]]
// METAL: tile.multiply {{.*}} -> [[TYPE:.+ threads \[\[2, 1, 2\], \[4, 0, 1\], \[2, 1, 4\], \[2, 0, 4\].+]]
// CHECK-NEXT: tile.load {{.*}} -> [[TYPE]]
// CHECK-NEXT: tile.binary add {{.*}} -> [[TYPE]]
// CHECK-NEXT: tile.store {{.*}} : [[TYPE]]
tile.kernel "epilogue" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %x = tile.argument input "x"[%c64, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  %out = tile.argument output "out"[%c64, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128} {
      %a = tile.buffer 0 : !operand
      %scores = tile.multiply %a, %a : !operand, !operand -> !tile
      %bias = tile.load %x[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !matrix -> !tile
      %biased = tile.binary add %scores, %bias : !tile, !tile -> !tile
      tile.store %biased, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !tile, !matrix
    }
  }
}

// A result is reduced by rows, and becomes the next multiply's left operand, without a conversion.
// CHECK-LABEL: "chained"
// CHECK: tile.multiply {{.*}} -> tensor<64x64xf32, [[LAYOUT:.+]]>
// CHECK: %[[WEIGHTS:.+]] = tile.cast {{.*}} -> tensor<64x64xbf16, [[LAYOUT]]>
// CHECK-NEXT: tile.multiply %[[WEIGHTS]]
tile.kernel "chained" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %out = tile.argument output "out"[%c64, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128} {
      %a = tile.buffer 0 : !operand
      %scores = tile.multiply %a, %a : !operand, !operand -> !tile
      %peaks = tile.reduce max %scores along 1 : !tile -> tensor<64x1xf32>
      %shifted = tile.binary sub %scores, %peaks : !tile, tensor<64x1xf32> -> !tile
      %weights = tile.cast %shifted : !tile -> tensor<64x64xbf16>
      %mixed = tile.multiply %weights, %a : tensor<64x64xbf16>, !operand -> !tile
      tile.store %mixed, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !tile, !matrix
    }
  }
}

// A result and its transpose have different layouts, so their sum takes one conversion.
// CHECK-LABEL: "two_layouts_meet"
// CHECK: %[[CONVERTED:.+]] = tile.convert_layout
// CHECK: tile.binary add %{{.+}}, %[[CONVERTED]]
tile.kernel "two_layouts_meet" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %out = tile.argument output "out"[%c64, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128} {
      %a = tile.buffer 0 : !operand
      %scores = tile.multiply %a, %a : !operand, !operand -> !tile
      %flipped = tile.transpose %scores [1, 0] : !tile -> !tile
      %symmetric = tile.binary add %scores, %flipped : !tile, !tile -> !tile
      tile.store %symmetric, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !tile, !matrix
    }
  }
}

// Without a multiply, each thread has a vector along the tensor's contiguous axis, and nothing is converted.
// CHECK-LABEL: "no_multiply"
// CHECK: tile.load {{.*}} -> [[TYPE:.+ registers \[\[[48], 1, 1\].+]]
// CHECK-NEXT: tile.unary exp {{.*}} -> [[TYPE]]
// CHECK-NEXT: tile.store {{.*}} : [[TYPE]]
tile.kernel "no_multiply" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %x = tile.argument input "x"[%c64, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  %out = tile.argument output "out"[%c64, %c64] {aligned, aligned_address, contiguous_axis = 1 : i64, dense} : !matrix
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128} {
      %values = tile.load %x[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !matrix -> !tile
      %powers = tile.unary exp %values : !tile -> !tile
      tile.store %powers, %out[%c0, %c0] extents[%c64, %c64] axes [0, 1] : !tile, !matrix
    }
  }
}
