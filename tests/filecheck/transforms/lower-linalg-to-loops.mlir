// RUN: xdsl-opt %s -p lower-linalg-to-loops | filecheck %s

// CHECK-LABEL: @dot
// CHECK:      %[[N:.*]] = memref.dim %a
// CHECK:      scf.for %[[K:.*]] = %{{.*}} to %[[N]]
// CHECK-NEXT:   memref.load %sum[]
// CHECK-NEXT:   memref.load %a[%[[K]]]
// CHECK-NEXT:   memref.load %b[%[[K]]]
// CHECK-NEXT:   arith.extsi
// CHECK-NEXT:   arith.muli
// CHECK-NEXT:   %[[SUM:.*]] = arith.addi
// CHECK-NEXT:   memref.store %[[SUM]], %sum[]
func.func @dot(%a: memref<?xi8>, %b: memref<?xi32>, %sum: memref<i32>) {
  linalg.dot ins(%a, %b : memref<?xi8>, memref<?xi32>) outs(%sum : memref<i32>)
  return
}

// An operand whose elements the body does not use is not read.
// CHECK-LABEL: @pool
// CHECK:      memref.load %out
// CHECK-NEXT: %[[W:.*]] = affine.apply affine_map<(d0, d1, d2, d3) -> (((d1 * 2) + d3))>
// CHECK-NEXT: memref.load %in[%{{.*}}, %[[W]], %{{.*}}]
// CHECK-NEXT: arith.maximumf
func.func @pool(%in: memref<1x8x1xf32>, %window: memref<2xf32>, %out: memref<1x4x1xf32>) {
  linalg.pooling_nwc_max {strides = dense<2> : tensor<1xi64>}
    ins(%in, %window : memref<1x8x1xf32>, memref<2xf32>) outs(%out : memref<1x4x1xf32>)
  return
}

// CHECK-LABEL:   @softmax
// CHECK:         scf.for {{.*}} iter_args
// CHECK-NOT:     linalg
// CHECK-COUNT-2: memref.dealloc
func.func @softmax(%x: memref<2x8xf32>) {
  linalg.softmax dimension(1) ins(%x : memref<2x8xf32>) outs(%x : memref<2x8xf32>)
  return
}
