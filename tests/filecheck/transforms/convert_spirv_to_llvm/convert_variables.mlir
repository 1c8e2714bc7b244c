// RUN: xdsl-opt %s -p convert-spirv-to-llvm,verify-cfg | filecheck %s

!Block = !spirv.ptr<!spirv.struct<(i32 [0], !spirv.rtarray<f32, stride=16> [32])>, StorageBuffer>

spirv.module Logical GLSL450 {
  spirv.GlobalVariable @unused bind(0, 1) : !Block
  spirv.GlobalVariable @index built_in("LocalInvocationIndex") : !spirv.ptr<i32, Input>
  spirv.GlobalVariable @last : !spirv.ptr<f32, Private>
  spirv.GlobalVariable @data bind(0, 0) : !Block

  // CHECK-LABEL: llvm.func @fetch(%i: i32, %last: !llvm.ptr, %data: !llvm.ptr) {
  // CHECK:         %[[ARRAY:.*]] = llvm.getelementptr %data[32] : (!llvm.ptr) -> !llvm.ptr, i8
  // CHECK-NEXT:    %p = llvm.getelementptr %[[ARRAY]][%i] : (!llvm.ptr, i32) -> !llvm.ptr, !llvm.array<16 x i8>
  // CHECK-NEXT:    %x = llvm.load volatile %p {alignment = 4 : i64} : !llvm.ptr -> f32
  // CHECK-NEXT:    llvm.store %x, %last
  spirv.func @fetch(%i: i32) "None" {
    %one = spirv.Constant 1 : i32
    %0 = spirv.mlir.addressof @data : !Block
    %1 = spirv.mlir.addressof @last : !spirv.ptr<f32, Private>
    %p = spirv.AccessChain %0[%one, %i] : !Block, i32, i32 -> !spirv.ptr<f32, StorageBuffer>
    %x = spirv.Load "StorageBuffer" %p ["Volatile"] : f32
    spirv.Store "Private" %1, %x : f32
    spirv.Return
  }

  // CHECK-LABEL: llvm.func @main
  // CHECK-SAME:    (%index: !llvm.ptr, %[[DATA:.*]]: !llvm.ptr) {
  // CHECK:         %[[LAST:.*]] = llvm.alloca %{{.*}} x f32
  // CHECK:         llvm.call @fetch(%{{.*}}, %[[LAST]], %[[DATA]])
  spirv.func @main() "None" {
    %0 = spirv.mlir.addressof @index : !spirv.ptr<i32, Input>
    %i = spirv.Load "Input" %0 : i32
    spirv.FunctionCall @fetch(%i) : (i32) -> ()
    spirv.Return
  }
  // CHECK-NOT: spirv
  spirv.EntryPoint "GLCompute" @main, @index
}
