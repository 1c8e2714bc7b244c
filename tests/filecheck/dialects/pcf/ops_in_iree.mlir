// IREE sees the same IR after each of our printers, and we read both of its forms.
// REQUIRES: iree-opt
// RUN: iree-opt %S/ops.mlir -o %t
// RUN: xdsl-opt %S/ops.mlir | iree-opt | diff - %t
// RUN: xdsl-opt %S/ops.mlir --print-op-generic | iree-opt | diff - %t
// RUN: xdsl-opt < %t | iree-opt | diff - %t
// RUN: iree-opt %t --mlir-print-op-generic | xdsl-opt | iree-opt | diff - %t
