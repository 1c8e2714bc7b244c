// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @alignments(
// CHECK-NEXT:   %heap = "memref.alloc"(%n) <{alignment = 64 : i64, operandSegmentSizes = array<i32: 1, 0>}> {tag} : (index) -> memref<?xf32>
// CHECK-NEXT:   %stack = "memref.alloca"() <{alignment = 16 : i64, operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<4xf32>
func.func @alignments(%n: index) {
  %heap = memref.alloc(%n) alignment = 64 {tag} : memref<?xf32>
  %stack = memref.alloca() alignment = 16 : memref<4xf32>
  return
}

// CHECK-LABEL: "memref.global"() <{alignment = 16 : i64, initial_value, sym_name = "aligned", sym_visibility = "private", type = memref<2xi32>}> : () -> ()
memref.global "private" @aligned : memref<2xi32> = uninitialized alignment = 16

// CHECK-LABEL: func.func @access_hints(
// CHECK-NEXT:   %r = memref.load %z[] {alignment = 8 : i64, nontemporal = true} : memref<f32>
// CHECK-NEXT:   memref.store %r, %z[] {alignment = 8 : i64} : memref<f32>
func.func @access_hints(%z: memref<f32>) {
  %r = memref.load %z[] alignment(8) nontemporal(true) : memref<f32>
  memref.store %r, %z[] alignment(8) : memref<f32>
  return
}

// CHECK-LABEL: func.func @barriers(
// CHECK-NEXT:   "gpu.barrier"() : () -> ()
// CHECK-NEXT:   gpu.barrier memfence [#gpu.address_space<workgroup>] scope <subgroup>
func.func @barriers() {
  "gpu.barrier"() <{scope = #gpu.barrier_scope<workgroup>}> : () -> ()
  gpu.barrier memfence [#gpu.address_space<workgroup>] scope <subgroup>
  return
}

// CHECK-LABEL: func.func @non_negative(
// CHECK-NEXT:   %wide = arith.extui %a nneg : i32 to i64
// CHECK-NEXT:   %real = arith.uitofp %a nneg : i32 to f32
// CHECK-NEXT:   %index = arith.index_castui %a nneg : i32 to index
func.func @non_negative(%a: i32) {
  %wide = arith.extui %a nneg : i32 to i64
  %real = arith.uitofp %a nneg : i32 to f32
  %index = arith.index_castui %a nneg : i32 to index
  return
}

// CHECK-LABEL: func.func @unsigned_parallel(
// CHECK-NEXT:   %r = scf.parallel unsigned (%k) = (%i) to (%n) step (%j) init (%x) -> (f32) {
// CHECK-NEXT:     scf.reduce(%y : f32) {
// CHECK-NEXT:     ^bb0(%p: f32, %q: f32):
// CHECK-NEXT:       scf.reduce.return %p : f32
// CHECK-NEXT:     }
// CHECK-NEXT:   }
func.func @unsigned_parallel(%n: index, %i: index, %j: index, %x: f32, %y: f32) {
  %r = scf.parallel unsigned (%k) = (%i) to (%n) step (%j) init (%x) -> f32 {
    scf.reduce(%y : f32) {
    ^bb0(%p: f32, %q: f32):
      scf.reduce.return %p : f32
    }
  }
  return
}

// CHECK-LABEL: func.func @iree_newer_arith(
// CHECK-NEXT:   %r0 = arith.maximumnumf %f, %f : f32
// CHECK-NEXT:   %r1 = arith.flush_denormals %f : f32
// CHECK-NEXT:   %r2, %r2_1 = arith.subui_extended %a, %a : i32, i1
// CHECK-NEXT:   %r3 = arith.truncf %f : f32 to f16
// CHECK-NEXT:   %r4 = arith.convertf %r3 upward : f16 to bf16
func.func @iree_newer_arith(%f: f32, %a: i32) {
  %r0 = arith.maximumnumf %f, %f : f32
  %r1 = arith.flush_denormals %f : f32
  %r2:2 = arith.subui_extended %a, %a : i32, i1
  %r3 = arith.truncf %f : f32 to f16
  %r4 = arith.convertf %r3 upward : f16 to bf16
  return
}

// CHECK-LABEL: func.func @iree_aligned_realloc(
// CHECK-NEXT:   %r0 = memref.realloc %m(%n) {alignment = 8 : i64} : memref<4xf32> to memref<?xf32>
func.func @iree_aligned_realloc(%n: index, %m: memref<4xf32>) {
  %r0 = memref.realloc %m(%n) alignment = 8 : memref<4xf32> to memref<?xf32>
  return
}

// CHECK-LABEL: func.func @iree_tensor_in_a_space(
// CHECK-NEXT:   %r0 = bufferization.alloc_tensor(%n) size_hint = %n {memory_space = 1 : i64} : tensor<?xf32>
func.func @iree_tensor_in_a_space(%n: index) {
  %r0 = bufferization.alloc_tensor(%n) size_hint=%n <{memory_space = 1 : i64}> : tensor<?xf32>
  return
}

// CHECK-LABEL: func.func @flags_of_a_class(
// CHECK-NEXT:   %r = math.isinf %f {fastmath = #arith.fastmath<fast>} : f32
func.func @flags_of_a_class(%f: f32) {
  %r = math.isinf %f fastmath<fast> : f32
  return
}
