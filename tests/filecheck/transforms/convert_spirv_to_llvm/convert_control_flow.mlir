// RUN: xdsl-opt %s -p convert-spirv-to-llvm,verify-cfg | filecheck %s

spirv.module Logical GLSL450 {
  // CHECK-LABEL: llvm.func @idle(%k: i1) {
  // CHECK-NEXT:    llvm.return
  spirv.func @idle(%k: i1) "None" {
    spirv.mlir.selection {
    }
    spirv.mlir.selection {
      %n = spirv.LogicalNot %k : i1
      spirv.BranchConditional %n, ^merge, ^merge
    ^merge:
      spirv.mlir.merge
    }
    spirv.Return
  }

  // CHECK-LABEL: llvm.func @both_edges(%c: i1, %a: i32, %b: i32) -> i32 {
  // CHECK-NEXT:    %sum = llvm.add %a, %b : i32
  // CHECK-NEXT:    llvm.cond_br %c weights([3, 1]), ^merge(%sum : i32), ^merge(%b : i32)
  // CHECK-NEXT:  ^merge(%m: i32):
  // CHECK-NEXT:    llvm.br ^[[NEXT:.*]](%m : i32)
  // CHECK-NEXT:  ^[[NEXT]](%r: i32):
  // CHECK-NEXT:    llvm.return %r : i32
  spirv.func @both_edges(%c: i1, %a: si32, %b: si32) -> si32 "None" {
    %r = spirv.mlir.selection control(Flatten) -> si32 {
      %sum = spirv.IAdd %a, %b : si32
      spirv.BranchConditional %c [3, 1], ^merge(%sum : si32), ^merge(%b : si32)
    ^merge(%m: si32):
      spirv.mlir.merge %m : si32
    }
    spirv.ReturnValue %r : si32
  }

  // CHECK-LABEL: llvm.func @cases(%s: i8) {
  // CHECK-NEXT:    llvm.switch %s : i8, ^{{.*}} [
  // CHECK-NEXT:      -1: ^high
  spirv.func @cases(%s: ui8) "None" {
    spirv.mlir.selection {
      spirv.Switch %s : ui8, [default: ^merge, 255: ^high]
    ^high:
      spirv.Return
    ^merge:
      spirv.mlir.merge
    }
    spirv.Return
  }
}
