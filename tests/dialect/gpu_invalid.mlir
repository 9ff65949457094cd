// RUN: tilec opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a digit needs a positive size, and an axis of the tile}}
#layout = #tile.layout<1, registers [[2, 1, 1]], threads []>

// -----

#runs = #tile.layout<1, registers [[2, 0, 1]], threads [[32, 0, 2]]>
#strides = #tile.layout<1, registers [[2, 0, 32]], threads [[32, 0, 1]]>
tile.kernel "k" {
  %ones = tile.full(1.0 : f32) : tensor<64xf32, #runs>
  // expected-error @below {{needs operands in the layout of its result}}
  %0 = tile.unary exp %ones : tensor<64xf32, #runs> -> tensor<64xf32, #strides>
}
