// RUN: xdsl-opt %s | xdsl-opt | filecheck %s
// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | filecheck %s

// CHECK: spirv.module @all Logical GLSL450 requires #spirv.vce<v1.3, [Shader], []> attributes {note} {
spirv.module @all Logical GLSL450 requires #spirv.vce<v1.3, [Shader], []> attributes {note} {
  // CHECK: spirv.SpecConstant @n spec_id(3) = 4 : i32
  spirv.SpecConstant @n spec_id(3) = 4 : i32
  // CHECK: spirv.SpecConstantComposite @size (@n, @n) : vector<2xi32>
  spirv.SpecConstantComposite @size (@n, @n) : vector<2xi32>
  // CHECK: spirv.GlobalVariable @block bind(0, 1) {non_writable} : !spirv.ptr<!spirv.struct<Data, (f32 [0, NonWritable], !spirv.matrix<2 x vector<2xf32>> [16, ColMajor, MatrixStride=16]), Block>, Uniform>
  spirv.GlobalVariable @block bind(0, 1) {non_writable} : !spirv.ptr<!spirv.struct<Data, (f32 [0, NonWritable], !spirv.matrix<2 x vector<2xf32>> [16, ColMajor, MatrixStride=16]), Block>, Uniform>
  // CHECK: spirv.GlobalVariable @own initializer(@n) : !spirv.ptr<i32, Private>
  spirv.GlobalVariable @own initializer(@n) : !spirv.ptr<i32, Private>
  // CHECK: spirv.GlobalVariable @group built_in("WorkgroupId") : !spirv.ptr<vector<3xi32>, Input>
  spirv.GlobalVariable @group built_in("WorkgroupId") : !spirv.ptr<vector<3xi32>, Input>
  // CHECK: spirv.func @imported(i32) -> i32 "Inline|Pure" attributes {linkage_attributes = #spirv.linkage_attributes<linkage_name = "imported", linkage_type = <Import>>}
  spirv.func @imported(i32) -> i32 "Inline|Pure" attributes {linkage_attributes = #spirv.linkage_attributes<linkage_name = "imported", linkage_type = <Import>>}

  // CHECK: spirv.func @memory(%a: i32 {a.note}, %w: !spirv.ptr<i32, Workgroup>) "None" {
  spirv.func @memory(%a: i32 {a.note}, %w: !spirv.ptr<i32, Workgroup>) "None" {
    %n = spirv.mlir.referenceof @n : i32
    // CHECK: %twice = spirv.SpecConstantOperation wraps "spirv.IAdd"(%n, %n) : (i32, i32) -> i32
    %twice = spirv.SpecConstantOperation wraps "spirv.IAdd"(%n, %n) : (i32, i32) -> i32
    // CHECK: %p = spirv.Variable init(%n) {relaxed_precision} : !spirv.ptr<i32, Function>
    %p = spirv.Variable init(%n) {relaxed_precision} : !spirv.ptr<i32, Function>
    // CHECK: %x = spirv.Load "Function" %p ["Volatile|Aligned", 4] : i32
    %x = spirv.Load "Function" %p ["Volatile|Aligned", 4] : i32
    // CHECK: spirv.Store "Function" %p, %a ["Volatile"] : i32
    spirv.Store "Function" %p, %a ["Volatile"] : i32
    // CHECK: spirv.CopyMemory "Function" %p, "Workgroup" %w ["Aligned", 4], ["Volatile"] : i32
    spirv.CopyMemory "Function" %p, "Workgroup" %w ["Aligned", 4], ["Volatile"] : i32
    // CHECK: %list = spirv.Constant [1 : i32, 2 : i32] : !spirv.array<2 x i32, stride=4>
    %list = spirv.Constant [1 : i32, 2 : i32] : !spirv.array<2 x i32, stride=4>
    // CHECK: %old = spirv.AtomicCompareExchange <Device> <Acquire|UniformMemory> <None> %w, %a, %a : !spirv.ptr<i32, Workgroup>
    %old = spirv.AtomicCompareExchange <Device> <Acquire|UniformMemory> <None> %w, %a, %a : !spirv.ptr<i32, Workgroup>
    // CHECK: spirv.ControlBarrier <Workgroup>, <Workgroup>, <AcquireRelease|WorkgroupMemory>
    spirv.ControlBarrier <Workgroup>, <Workgroup>, <AcquireRelease|WorkgroupMemory>
    // CHECK: %sum = spirv.GroupNonUniformIAdd <Subgroup> <Reduce> %a : i32 -> i32
    %sum = spirv.GroupNonUniformIAdd <Subgroup> <Reduce> %a : i32 -> i32
    // CHECK: %peer = spirv.GroupNonUniformShuffleXor <Subgroup> %a, %a : i32, i32
    %peer = spirv.GroupNonUniformShuffleXor <Subgroup> %a, %a : i32, i32
    // CHECK: %same = spirv.GroupNonUniformAllEqual <Subgroup> %a : i32, i1
    %same = spirv.GroupNonUniformAllEqual <Subgroup> %a : i32, i1
    %mask = spirv.GroupNonUniformBallot <Subgroup> %same : vector<4xi32>
    // CHECK: %low = spirv.GroupNonUniformBallotFindLSB <Subgroup> %mask : vector<4xi32>, i32
    %low = spirv.GroupNonUniformBallotFindLSB <Subgroup> %mask : vector<4xi32>, i32
    // CHECK: %bits = spirv.GroupNonUniformBallotBitCount <Subgroup> <Reduce> %mask : vector<4xi32> -> i32
    %bits = spirv.GroupNonUniformBallotBitCount <Subgroup> <Reduce> %mask : vector<4xi32> -> i32
    %two = spirv.Constant 2 : i32
    // CHECK: %across = spirv.GroupNonUniformQuadSwap <Subgroup> %a %two : i32, i32
    %across = spirv.GroupNonUniformQuadSwap <Subgroup> %a %two : i32, i32
    // CHECK: %on = spirv.GroupNonUniformRotateKHR <Subgroup> %a, %low, cluster_size(%two) : i32, i32, i32 -> i32
    %on = spirv.GroupNonUniformRotateKHR <Subgroup> %a, %low, cluster_size(%two) : i32, i32, i32 -> i32
    spirv.Return
  }

  spirv.func @control(%c: i1, %s: si32) -> si32 "None" {
    // CHECK: spirv.mlir.loop control(Unroll) {
    spirv.mlir.loop control(Unroll) {
    }
    // CHECK: %r = spirv.mlir.selection control(Flatten) -> si32 {
    %r = spirv.mlir.selection control(Flatten) -> si32 {
      // CHECK: spirv.BranchConditional %c [1, 2], ^cases, ^merge(%s : si32)
      spirv.BranchConditional %c [1, 2], ^cases, ^merge(%s : si32)
    ^cases:
      // CHECK:      spirv.Switch %s : si32, [
      // CHECK-NEXT:   default: ^never,
      // CHECK-NEXT:   -4: ^merge(%s : si32)
      // CHECK-NEXT: ]
      spirv.Switch %s : si32, [default: ^never, 4294967292: ^merge(%s : si32)]
    ^never:
      // CHECK: spirv.Unreachable
      spirv.Unreachable
    ^merge(%m: si32):
      // CHECK: spirv.mlir.merge %m : si32
      spirv.mlir.merge %m : si32
    }
    // CHECK: spirv.ReturnValue %r : si32
    spirv.ReturnValue %r : si32
  }

  // CHECK: spirv.EntryPoint "GLCompute" @memory, @group
  spirv.EntryPoint "GLCompute" @memory, @group
  // CHECK: spirv.ExecutionMode @memory "LocalSize", 1, 2, 3
  spirv.ExecutionMode @memory "LocalSize", 1, 2, 3
}
