// REQUIRES: mlir-opt-22
// MLIR sees the same IR after we read its custom or generic form and print our own.

// RUN: cat %S/affine.mlir %S/arith.mlir %S/bufferization.mlir %S/index.mlir %S/math.mlir %S/tensor.mlir %S/func.mlir %S/gpu.mlir %S/linalg.mlir %S/memref.mlir %S/scf.mlir %S/vector.mlir %s > %t.in
// RUN: mlir-opt-22 %t.in --mlir-print-op-generic > %t.generic
// RUN: mlir-opt-22 %t.in | xdsl-opt | mlir-opt-22 --mlir-print-op-generic | diff - %t.generic
// RUN: xdsl-opt --print-op-generic < %t.in | mlir-opt-22 --mlir-print-op-generic | diff - %t.generic
// RUN: xdsl-opt --print-op-generic < %t.generic | mlir-opt-22 --mlir-print-op-generic | diff - %t.generic

memref.global "private" @aligned : memref<2xi32> = uninitialized {alignment = 16}

func.func @alignments(%z: memref<f32>) {
  %heap = memref.alloc() {alignment = 64} : memref<4xf32>
  %value = memref.load %z[] {alignment = 8} : memref<f32>
  return
}

func.func @size_left_unsaid(%z: memref<f32>) {
  %cast = memref.reinterpret_cast %z to offset: [0], sizes: [1], strides: [1] : memref<f32> to memref<?xf32>
  return
}

llvm.func fastcc @llvm_declaration(i8 {llvm.signext}, ...) -> (i8 {llvm.zeroext})

func.func @llvm_constants() {
  %index = llvm.mlir.constant(1 : index) : i64
  %tagged = llvm.mlir.constant(1 : i32) {tag} : i32
  return
}
