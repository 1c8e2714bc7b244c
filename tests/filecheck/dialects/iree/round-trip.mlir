// REQUIRES: iree-opt
// IREE sees the same IR after we read its custom or generic form and print either of ours.

// RUN: iree-opt %S/ops.mlir > %t.custom
// RUN: iree-opt %t.custom --mlir-print-op-generic > %t.generic
// RUN: xdsl-opt --print-op-generic < %t.custom | iree-opt --mlir-print-op-generic | diff - %t.generic
// RUN: xdsl-opt < %t.generic | iree-opt --mlir-print-op-generic | diff - %t.generic
