// RUN: xdsl-opt %s | xdsl-opt --print-op-generic | xdsl-opt | filecheck %s

!buffer = !spirv.ptr<!spirv.struct<(i32 [0], !spirv.rtarray<f32, stride=4> [4])>, StorageBuffer>
!matrix = !spirv.matrix<2 x vector<2xf32>>
spirv.module Logical GLSL450 {
  spirv.SpecConstant @n spec_id(0) = 4 : i32
  spirv.SpecConstantComposite @pair (@n, @n) : vector<2xi32>
  // CHECK: spirv.SpecConstantExpression @m = "CompositeExtract" [@pair] {indices = [1 : i32]} : i32
  spirv.SpecConstantExpression @m = "CompositeExtract" [@pair] {indices = [1 : i32]} : i32
  // CHECK: @tile : !spirv.ptr<!spirv.array<4 x f32, stride=4, length=@m>, Workgroup>
  spirv.GlobalVariable @tile : !spirv.ptr<!spirv.array<4 x f32, stride=4, length=@m>, Workgroup>
  // CHECK: spirv.ExecutionModeId @f "LocalSizeId" @n, @m, @n
  spirv.ExecutionModeId @f "LocalSizeId" @n, @m, @n

  spirv.func @f(%b: !buffer, %p: !spirv.ptr<i32, Workgroup>, %x: f32, %v: vector<2xf32>,
                %mask: vector<4xi32>, %list: !spirv.array<2 x f32>) "None" {
    // CHECK: %n = spirv.ArrayLength %b[1] : !spirv.ptr<{{.*}}> -> i32
    %n = spirv.ArrayLength %b[1] : !buffer -> i32
    // CHECK: %old = spirv.AtomicLoad <Device> <None> %p : !spirv.ptr<i32, Workgroup>
    %old = spirv.AtomicLoad <Device> <None> %p : !spirv.ptr<i32, Workgroup>
    // CHECK: spirv.AtomicStore <Device> <None> %p, %n : !spirv.ptr<i32, Workgroup>
    spirv.AtomicStore <Device> <None> %p, %n : !spirv.ptr<i32, Workgroup>
    // CHECK: spirv.CopyLogical %list : !spirv.array<2 x f32> to !spirv.array<2 x f32, stride=16>
    %copy = spirv.CopyLogical %list : !spirv.array<2 x f32> to !spirv.array<2 x f32, stride=16>
    // CHECK: %o = spirv.OuterProduct %v, %v : vector<2xf32>, vector<2xf32> -> !spirv.matrix<2 x vector<2xf32>>
    %o = spirv.OuterProduct %v, %v : vector<2xf32>, vector<2xf32> -> !matrix
    // CHECK: spirv.GL.Determinant %o : !spirv.matrix<2 x vector<2xf32>> -> f32
    %d = spirv.GL.Determinant %o : !matrix -> f32
    // CHECK: spirv.GL.Refract %v, %v, %x : vector<2xf32>, f32
    %r = spirv.GL.Refract %v, %v, %x : vector<2xf32>, f32
    // CHECK: spirv.GroupNonUniformBroadcastFirst <Subgroup> %x : f32
    %first = spirv.GroupNonUniformBroadcastFirst <Subgroup> %x : f32
    // CHECK: spirv.GroupNonUniformBallotBitExtract <Subgroup> %mask, %n : vector<4xi32>, i32
    %bit = spirv.GroupNonUniformBallotBitExtract <Subgroup> %mask, %n : vector<4xi32>, i32
    spirv.Return
  }
}
