// RUN: xdsl-opt %s | xdsl-opt --print-op-generic | xdsl-opt | filecheck %s

// CHECK:      llvm.intr.assume %holds : i1
// CHECK-NEXT: llvm.intr.assume %holds ["separate_storage"(%a, %b : !llvm.ptr, !llvm.ptr), "cold"()] : i1
llvm.func @apart(%holds: i1, %a: !llvm.ptr, %b: !llvm.ptr) {
  llvm.intr.assume %holds : i1
  llvm.intr.assume %holds ["separate_storage"(%a, %b : !llvm.ptr, !llvm.ptr), "cold"()] : i1
  llvm.return
}
