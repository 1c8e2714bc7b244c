// RUN: xdsl-opt %s -p cse,canonicalize,dce | filecheck %s

// CHECK-LABEL: @forall_that_stores_stays
// CHECK: scf.forall
// CHECK-NEXT: memref.store
// CHECK: scf.forall
// CHECK-NEXT: memref.store
func.func @forall_that_stores_stays(%buffer: memref<4xf32>, %x: f32) {
  scf.forall (%i) in (4) {
    memref.store %x, %buffer[%i] : memref<4xf32>
  }
  scf.forall (%i) in (4) {
    memref.store %x, %buffer[%i] : memref<4xf32>
  }
  return
}

// CHECK-LABEL: @only_the_unused_forall_goes
// CHECK-NEXT: %used = scf.forall
// CHECK-NEXT: scf.forall.in_parallel
// CHECK-NEXT: tensor.parallel_insert_slice %one into
// CHECK-NOT: scf.forall
// CHECK: func.return %used
func.func @only_the_unused_forall_goes(%all: tensor<4xf32>, %one: tensor<1xf32>, %other: tensor<1xf32>) -> tensor<4xf32> {
  %used = scf.forall (%i) in (4) shared_outs(%out = %all) -> tensor<4xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %one into %out[%i] [1] [1] : tensor<1xf32> into tensor<4xf32>
    }
  }
  %unused = scf.forall (%i) in (4) shared_outs(%out = %all) -> tensor<4xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %other into %out[%i] [1] [1] : tensor<1xf32> into tensor<4xf32>
    }
  }
  return %used : tensor<4xf32>
}

// From 0 to 200 in 8 bits: empty as a signed loop, but not as an unsigned one.
// CHECK-LABEL: @unsigned_bounds_are_not_read_as_signed
// CHECK: %unsigned = scf.for unsigned
// CHECK-NOT: scf.for
// CHECK: func.return %zero, %unsigned
func.func @unsigned_bounds_are_not_read_as_signed() -> (i8, i8) {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %end = arith.constant 200 : i8
  %signed = scf.for %i = %zero to %end step %one iter_args(%last = %zero) -> i8 : i8 {
    scf.yield %i : i8
  }
  %unsigned = scf.for unsigned %i = %zero to %end step %one iter_args(%last = %zero) -> i8 : i8 {
    scf.yield %i : i8
  }
  return %signed, %unsigned : i8, i8
}

// CHECK-LABEL: @one_block_is_inlined_unless_marked
// CHECK-NEXT: memref.store
// CHECK-NEXT: scf.execute_region no_inline
// CHECK: scf.execute_region {
// CHECK-NEXT: ub.unreachable
func.func @one_block_is_inlined_unless_marked(%buffer: memref<f32>, %x: f32) {
  scf.execute_region {
    memref.store %x, %buffer[] : memref<f32>
    scf.yield
  }
  scf.execute_region no_inline {
    memref.store %x, %buffer[] : memref<f32>
    scf.yield
  }
  scf.execute_region {
    ub.unreachable
  }
  return
}

// CHECK-LABEL: @vector_comparison_is_not_folded_to_a_scalar
// CHECK-NEXT: arith.cmpi eq, %v, %v : vector<4xi32>
func.func @vector_comparison_is_not_folded_to_a_scalar(%v: vector<4xi32>) -> vector<4xi1> {
  %same = arith.cmpi eq, %v, %v : vector<4xi32>
  return %same : vector<4xi1>
}

// CHECK-LABEL: @copy_and_barrier_stay
// CHECK-NEXT: memref.copy
// CHECK-NEXT: gpu.barrier memfence
func.func @copy_and_barrier_stay(%from: memref<?xf32>, %to: memref<4xf32>) {
  memref.copy %from, %to : memref<?xf32> to memref<4xf32>
  gpu.barrier memfence [#gpu.address_space<global>]
  return
}
