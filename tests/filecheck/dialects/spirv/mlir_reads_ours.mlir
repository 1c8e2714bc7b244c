// REQUIRES: mlir-opt-22
// RUN: mlir-opt-22 %S/syntax.mlir > %t
// RUN: xdsl-opt %S/syntax.mlir | mlir-opt-22 | diff %t -
// RUN: xdsl-opt < %t --print-op-generic | mlir-opt-22 | diff %t -
// RUN: mlir-opt-22 %t --mlir-print-op-generic | xdsl-opt | mlir-opt-22 | diff %t -
