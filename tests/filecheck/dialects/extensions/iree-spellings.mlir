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
