// RUN: xdsl-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: markers (1) in the upper bounds
func.func @f() {
  "scf.forall"() <{staticLowerBound = array<i64: 0>, staticUpperBound = array<i64: -9223372036854775808>, staticStep = array<i64: 1>, operandSegmentSizes = array<i32: 0, 0, 0, 0>}> ({
  ^bb0(%p: index):
    scf.forall.in_parallel {}
  }) : () -> ()
  return
}

// -----

// CHECK: expected as many lower bounds and steps as upper bounds
func.func @f() {
  "scf.forall"() <{staticLowerBound = array<i64: 0, 0>, staticUpperBound = array<i64: 4>, staticStep = array<i64: 1>, operandSegmentSizes = array<i32: 0, 0, 0, 0>}> ({
  ^bb0(%p: index):
    scf.forall.in_parallel {}
  }) : () -> ()
  return
}

// -----

// CHECK: a constant step must be positive
func.func @f() {
  scf.forall (%p) = (0) to (4) step (0) {}
  return
}

// -----

// CHECK: expected one result of the same type for each shared output
func.func @f() {
  %r = "scf.forall"() <{staticLowerBound = array<i64: 0>, staticUpperBound = array<i64: 4>, staticStep = array<i64: 1>, operandSegmentSizes = array<i32: 0, 0, 0, 0>}> ({
  ^bb0(%p: index):
    scf.forall.in_parallel {}
  }) : () -> tensor<4xf32>
  return
}

// -----

// CHECK: expected the body to take 1 index arguments and then the shared outputs
func.func @f() {
  "scf.forall"() <{staticLowerBound = array<i64: 0>, staticUpperBound = array<i64: 4>, staticStep = array<i64: 1>, operandSegmentSizes = array<i32: 0, 0, 0, 0>}> ({
  ^bb0(%p: i32):
    scf.forall.in_parallel {}
  }) : () -> ()
  return
}

// -----

// CHECK: the mapping has 1 entries for 2 loops
func.func @f() {
  scf.forall (%p, %q) in (4, 4) {} {mapping = [#gpu.thread<x>]}
  return
}

// -----

// CHECK: the mapping may have only one mask
func.func @f() {
  scf.forall (%p) in (4) {} {mapping = [#gpu.thread<linear_dim_0>, #gpu.mask<1>, #gpu.mask<2>]}
  return
}

// -----

// CHECK: the region takes no arguments
func.func @f() {
  scf.forall (%p) in (4) {
    "scf.forall.in_parallel"() ({
    ^bb0(%q: index):
    }) : () -> ()
  }
  return
}

// -----

// CHECK: expects parent op 'scf.forall'
func.func @f() {
  scf.execute_region {
    scf.forall.in_parallel {}
  }
  return
}

// -----

// CHECK: expected only 'tensor.parallel_insert_slice' ops, not 'arith.constant'
func.func @f(%t: tensor<4x8xf32>) {
  %r = scf.forall (%p) in (4) shared_outs(%o = %t) -> tensor<4x8xf32> {
    scf.forall.in_parallel {
      %zero = arith.constant 0 : index
    }
  }
  return
}

// -----

// CHECK: may only insert into a shared output
func.func @f(%t: tensor<4x8xf32>, %t1: tensor<8xf32>) {
  %r = scf.forall (%p) in (4) shared_outs(%o = %t) -> tensor<4x8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %t1 into %t[%p, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<4x8xf32>
    }
  }
  return
}

// -----

// CHECK: expects parent op 'scf.forall.in_parallel'
func.func @f(%t: tensor<4x8xf32>, %t1: tensor<8xf32>) {
  tensor.parallel_insert_slice %t1 into %t[0, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<4x8xf32>
  return
}

// -----

// CHECK: expected 2 offsets, not 1
func.func @f(%t: tensor<4x8xf32>, %t1: tensor<8xf32>) {
  %r = scf.forall (%p) in (4) shared_outs(%o = %t) -> tensor<4x8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %t1 into %o[%p] [1, 8] [1, 1] : tensor<8xf32> into tensor<4x8xf32>
    }
  }
  return
}

// -----

// CHECK: the source and destination differ in element type
func.func @f(%t: tensor<4x8xf32>, %ti: tensor<8xi32>) {
  %r = scf.forall (%p) in (4) shared_outs(%o = %t) -> tensor<4x8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %ti into %o[%p, 0] [1, 8] [1, 1] : tensor<8xi32> into tensor<4x8xf32>
    }
  }
  return
}

// -----

// CHECK: the sizes do not match the source type tensor<8xf32>
func.func @f(%t: tensor<4x8xf32>, %t1: tensor<8xf32>) {
  %r = scf.forall (%p) in (4) shared_outs(%o = %t) -> tensor<4x8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %t1 into %o[%p, 0] [2, 8] [1, 1] : tensor<8xf32> into tensor<4x8xf32>
    }
  }
  return
}

// -----

// CHECK: the slice is out of bounds in dimension 1
func.func @f(%t: tensor<4x8xf32>, %t1: tensor<8xf32>) {
  %r = scf.forall (%p) in (4) shared_outs(%o = %t) -> tensor<4x8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %t1 into %o[%p, 1] [1, 8] [1, 1] : tensor<8xf32> into tensor<4x8xf32>
    }
  }
  return
}

// -----

// CHECK: the region takes no arguments
func.func @f() {
  scf.execute_region {
^bb0(%p: index):
    scf.yield
  }
  return
}

// -----

// CHECK: must yield its loop-carried variables
func.func @f(%i: index, %a: i32) {
  %r = scf.for unsigned %k = %i to %i step %i iter_args(%p = %a) -> i32 {
    scf.yield
  }
  return
}

// -----

// CHECK: expected one weight for each of the two successors
func.func @f(%c: i1) {
  cf.cond_br %c weights([1]), ^end, ^end
^end:
  return
}

// -----

// CHECK: a basis of 2 entries does not fit 1 indices
func.func @f(%i: index) {
  %r = affine.linearize_index [%i] by (2, 3) : index
  return
}

// -----

// CHECK: a constant in the basis must be positive
func.func @f(%i: index) {
  %r:2 = affine.delinearize_index %i into (0) : index, index
  return
}

// -----

// CHECK: expected an operand for each dimension and symbol of the map
func.func @f() {
  %r = affine.max affine_map<(d0) -> (d0)>()
  return
}

// -----

// CHECK: expected a map with at least one result
func.func @f() {
  %r = affine.max affine_map<() -> ()>()
  return
}

// -----

// CHECK: expected an index for each dimension and symbol of the map
func.func @f(%i: index, %m: memref<4x8xf32>) {
  %r = "affine.load"(%m, %i) <{map = affine_map<(d0)[s0] -> (d0, s0)>}> : (memref<4x8xf32>, index) -> f32
  return
}

// -----

// CHECK: to have the same shape
func.func @f(%n: index, %m: memref<4x8xf32>) {
  %other = memref.alloc(%n) : memref<?x9xf32>
  memref.copy %m, %other : memref<4x8xf32> to memref<?x9xf32>
  return
}

// -----

// CHECK: to have the same element type
func.func @f(%mi: memref<8xi32>, %u: memref<*xf32>) {
  memref.copy %u, %mi : memref<*xf32> to memref<8xi32>
  return
}

// -----

// CHECK: the sizes do not match the result type
func.func @f(%u: memref<*xf32>) {
  %r = memref.reinterpret_cast %u to offset: [0], sizes: [2], strides: [1] : memref<*xf32> to memref<3xf32>
  return
}

// -----

// CHECK: the alignment must be a power of 2
memref.global @odd : memref<f32> alignment = 3

// -----

// CHECK: the operands and the result must have the same shape
func.func @f(%vi: vector<4xi32>) {
  %r = arith.extsi %vi : vector<4xi32> to vector<8xi64>
  return
}

// -----

// CHECK: Destination bit-width must be larger
func.func @f(%vi: vector<4xi32>) {
  %r = arith.extsi %vi : vector<4xi32> to vector<4xi8>
  return
}

// -----

// CHECK: are cast incompatible
func.func @f(%a: i32) {
  %r = arith.index_castui %a : i32 to i64
  return
}

// -----

// CHECK: the operands must have the same type
func.func @f(%vi: vector<4xi32>, %vx: vector<4xindex>) {
  %r = "arith.cmpi"(%vi, %vx) <{predicate = 0}> : (vector<4xi32>, vector<4xindex>) -> vector<4xi1>
  return
}

// -----

// CHECK: 10 is not a predicate
func.func @f(%vi: vector<4xi32>) {
  %r = "arith.cmpi"(%vi, %vi) <{predicate = 10}> : (vector<4xi32>, vector<4xi32>) -> vector<4xi1>
  return
}

// -----

// CHECK: the condition must be i1, or have the shape of the result
func.func @f(%x: f32, %vm: vector<4xi1>) {
  %r = arith.select %vm, %x, %x : vector<4xi1>, f32
  return
}

// -----

// CHECK: expected three cluster sizes or none
func.func @f(%n: index) {
  "gpu.launch"(%n, %n, %n, %n, %n, %n, %n) <{module = @kernels, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0>}> ({
    gpu.terminator
  }) : (index, index, index, index, index, index, index) -> ()
  return
}

// -----

// CHECK: expected the body to take 12 index arguments
func.func @f(%n: index) {
  "gpu.launch"(%n, %n, %n, %n, %n, %n) <{module = @kernels, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0>}> ({
    gpu.terminator
  }) : (index, index, index, index, index, index) -> ()
  return
}

// -----

// CHECK: differ in their number of elements
func.func @f(%v: vector<4xf32>) {
  %r = vector.shape_cast %v : vector<4xf32> to vector<2x3xf32>
  return
}

// -----

// CHECK: expected a vector of one dimension
func.func @f() {
  %r = vector.step : vector<2x2xindex>
  return
}

// -----

// CHECK: expected one operand for each element of vector<2xf32>
func.func @f(%x: f32) {
  %r = vector.from_elements %x : vector<2xf32>
  return
}

// -----

// CHECK: expected two regions of one block, which take 0 and 0 arguments
func.func @f() {
  "scf.while"() ({
  ^bb0(%c: i1):
    scf.condition(%c)
  }, {
    scf.yield
  }) : () -> ()
  return
}

// -----

// CHECK: a kernel returns nothing
gpu.module @m {
  gpu.func @f(%a: i32) -> i32 kernel {
    gpu.return %a : i32
  }
}
