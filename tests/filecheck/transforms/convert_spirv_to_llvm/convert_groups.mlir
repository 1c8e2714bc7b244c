// RUN: xdsl-opt %s -p convert-spirv-to-llvm,verify-cfg | filecheck %s

spirv.module Logical GLSL450 {
  spirv.func @total(%x: f32) -> f32 "None" {
    spirv.ControlBarrier <Workgroup>, <Workgroup>, <AcquireRelease|WorkgroupMemory>
    %sum = spirv.GroupNonUniformFAdd <Subgroup> <Reduce> %x : f32 -> f32
    spirv.ReturnValue %sum : f32
  }
}

// CHECK-LABEL: llvm.func @total(
// CHECK-NEXT:    llvm.fence
// CHECK-NEXT:    @__shader_barrier
// CHECK-NEXT:    llvm.fence
// CHECK-NEXT:    @__shader_reduce.fadd.f32
// CHECK:       llvm.func @__shader_barrier() attributes {convergent}
// CHECK-NEXT:  llvm.func @__shader_reduce.fadd.f32(f32) -> f32 attributes {convergent}
