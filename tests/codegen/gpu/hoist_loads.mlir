// RUN: tilec opt %s --tile-hoist-loads | FileCheck %s

!vector = !tile.tensor<128xf32>
!tile = tensor<128xf32, #tile.layout<1, registers [], threads [[128, 0, 1]]>>

// The first launch stays as it is. In the second, the input's load goes first and then that of the first one's result.
// What the launch itself writes is still read after the store.
// CHECK-LABEL: "order"
// CHECK: %[[X:.+]] = tile.argument input "x"
// CHECK: %[[OUT:.+]] = tile.argument output "out"
// CHECK: %[[EARLIER:.+]] = tile.temporary
// CHECK: %[[OWN:.+]] = tile.temporary
// CHECK: tile.launch
// CHECK-NOT: tile.pinned
// CHECK: tile.launch
// CHECK: tile.role
// CHECK-NEXT: tile.load %[[X]]{{.*}}tile.pinned
// CHECK-NEXT: tile.load %[[EARLIER]]{{.*}}tile.pinned
// CHECK-NEXT: tile.store %{{.+}}, %[[OWN]]
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.load %[[OWN]]
// CHECK-NOT: tile.pinned
tile.kernel "order" {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c128 = arith.constant 128 : i64
  %x = tile.argument input "x"[%c128] : !vector
  %out = tile.argument output "out"[%c128] : !vector
  %earlier = tile.temporary[%c128] : !vector
  %own = tile.temporary[%c128] : !vector
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128, registers = 128} {
      %a = tile.load %x[%c0] extents[%c128] axes [0] : !vector -> !tile
      tile.store %a, %earlier[%c0] extents[%c128] axes [0] : !tile, !vector
    }
  }
  tile.launch %c1 {
  ^bb0(%core: i64):
    tile.role compute attributes {threads = 128, registers = 128} {
      %a = tile.load %earlier[%c0] extents[%c128] axes [0] : !vector -> !tile
      tile.store %a, %own[%c0] extents[%c128] axes [0] : !tile, !vector
      tile.barrier
      %b = tile.load %own[%c0] extents[%c128] axes [0] : !vector -> !tile
      %c = tile.load %x[%c0] extents[%c128] axes [0] : !vector -> !tile
      %sum = tile.binary add %b, %c : !tile, !tile -> !tile
      tile.store %sum, %out[%c0] extents[%c128] axes [0] : !tile, !vector
    }
  }
}
