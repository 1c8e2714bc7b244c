// REQUIRES: iree-opt
// IREE sees the same IR after we read its custom or generic form and print our own.

// RUN: cat %S/affine.mlir %S/arith.mlir %S/bufferization.mlir %S/math.mlir %S/tensor.mlir %S/linalg.mlir %S/memref.mlir %S/scf.mlir %S/vector.mlir %S/iree-spellings.mlir > %t.in
// RUN: iree-opt %t.in --mlir-print-op-generic > %t.generic
// RUN: iree-opt %t.in | xdsl-opt --print-op-generic | iree-opt --mlir-print-op-generic | diff - %t.generic
// RUN: xdsl-opt --print-op-generic < %t.generic | iree-opt --mlir-print-op-generic | diff - %t.generic

// Our generic form of gpu ids and launches is MLIR 22's, so IREE is given their custom form.
// RUN: cat %S/affine.mlir %S/arith.mlir %S/bufferization.mlir %S/math.mlir %S/tensor.mlir %S/gpu.mlir %S/linalg.mlir %S/memref.mlir %S/scf.mlir %S/vector.mlir %s > %t.in
// RUN: iree-opt %t.in --mlir-print-op-generic > %t.generic
// RUN: iree-opt %t.in | xdsl-opt | iree-opt --mlir-print-op-generic | diff - %t.generic
// RUN: iree-opt %S/gpu.mlir > %t.gpu
// RUN: iree-opt %S/gpu.mlir --mlir-print-op-generic | xdsl-opt | iree-opt | diff - %t.gpu

func.func @alignments() {
  %heap = memref.alloc() alignment = 64 : memref<4xf32>
  %stack = memref.alloca() alignment = 16 : memref<4xf32>
  return
}
