// RUN: xdsl-opt %s --split-input-file --parsing-diagnostics --verify-diagnostics | filecheck %s

// CHECK: f32 and i16 differ in width
func.func @f(%t: tensor<4xf32>) {
  %r = tensor.bitcast %t : tensor<4xf32> to tensor<4xi16>
  return
}

// -----

// CHECK: expected 1 dynamic sizes for tensor<?xf32>, not 0
func.func @f(%f: f32) {
  %r = tensor.generate { ^bb0(%i: index): tensor.yield %f : f32 } : tensor<?xf32>
  return
}

// -----

// CHECK: the body must end in a tensor.yield of one i32
func.func @f(%f: f32) {
  %r = tensor.generate { ^bb0(%i: index): tensor.yield %f : f32 } : tensor<4xi32>
  return
}

// -----

// CHECK: expected slices of type tensor<3x1x5xf32> or tensor<3x5xf32>
func.func @f(%tt: tensor<4x5xf32>, %ix: tensor<3x1xindex>) {
  %r = tensor.gather %tt[%ix] gather_dims([0]) : (tensor<4x5xf32>, tensor<3x1xindex>) -> tensor<3x4xf32>
  return
}

// -----

// CHECK: in increasing order
func.func @f(%tt: tensor<4x5xf32>, %ix: tensor<3x1xindex>) {
  %r = tensor.gather %tt[%ix] gather_dims([2]) : (tensor<4x5xf32>, tensor<3x1xindex>) -> tensor<3x4xf32>
  return
}

// -----

// CHECK: expected a condition for each memref
func.func @f(%c: i1, %m: memref<4xf32>) {
  bufferization.dealloc (%m : memref<4xf32>) if (%c, %c)
  return
}

// -----

// CHECK: expected memrefs of one dimension
func.func @f(%mm: memref<4x5xf32>) {
  %r = memref.realloc %mm : memref<4x5xf32> to memref<8xf32>
  return
}

// -----

// CHECK: expected the default layout
func.func @f(%ms: memref<2xindex>, %sm: memref<?xf32, strided<[?], offset: ?>>) {
  %r = memref.reshape %sm(%ms) : (memref<?xf32, strided<[?], offset: ?>>, memref<2xindex>) -> memref<2x2xf32>
  return
}

// -----

// CHECK: differ in their number of elements
func.func @f(%m: memref<4xf32>, %ms: memref<2xindex>) {
  %r = memref.reshape %m(%ms) : (memref<4xf32>, memref<2xindex>) -> memref<2x3xf32>
  return
}

// -----

// CHECK: the source's sizes and strides, permuted
func.func @f(%mm: memref<4x5xf32>) {
  %r = memref.transpose %mm (i, j) -> (j, i) : memref<4x5xf32> to memref<5x4xf32>
  return
}

// -----

// CHECK: no side effects, but has 'memref.store'
func.func @f(%n: index, %m: memref<4xf32>) {
  %r = memref.generic_atomic_rmw %m[%n] : memref<4xf32> {
  ^bb0(%x: f32):
    memref.store %x, %m[%n] : memref<4xf32>
    memref.atomic_yield %x : f32
  }
  return
}

// -----

// CHECK: the locality must be 0 to 3
func.func @f(%n: index, %m: memref<4xf32>) {
  memref.prefetch %m[%n], read, locality<4>, data : memref<4xf32>
  return
}

// -----

// CHECK: a reduction does not apply to its result of type f32
func.func @f(%f: f32) {
  %r = affine.parallel (%i) = (0) to (4) reduce ("addi") -> f32 { affine.yield %f : f32 }
  return
}

// -----

// CHECK: expected two bounds for each induction variable
func.func @f() {
  affine.parallel (%i, %j) = (0) to (4, 4) {}
  return
}

// -----

// CHECK: expected a cast between index and an integer type
func.func @f(%a: i32) {
  %r = index.casts %a : i32 to i64
  return
}
