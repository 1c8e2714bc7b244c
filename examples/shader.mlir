// Replaces each number by the count of Collatz steps that take it to 1.
// Made from shader.comp by glslangValidator -V and mlir-translate --deserialize-spirv.
spirv.module Logical GLSL450 requires #spirv.vce<v1.3, [Shader], []> {
  spirv.GlobalVariable @gl_GlobalInvocationID built_in("GlobalInvocationId") : !spirv.ptr<vector<3xi32>, Input>
  spirv.GlobalVariable @sizes : !spirv.ptr<!spirv.struct<Sizes, (i32 [0]), Block>, PushConstant>
  spirv.GlobalVariable @numbers bind(0, 0) : !spirv.ptr<!spirv.struct<Numbers, (!spirv.rtarray<i32, stride=4> [0]), Block>, StorageBuffer>
  spirv.func @main() "None" {
    %0 = spirv.Variable : !spirv.ptr<i32, Function>
    %1 = spirv.Variable : !spirv.ptr<i32, Function>
    %2 = spirv.Variable : !spirv.ptr<i32, Function>
    %gl_GlobalInvocationID_addr = spirv.mlir.addressof @gl_GlobalInvocationID : !spirv.ptr<vector<3xi32>, Input>
    %cst0_i32 = spirv.Constant 0 : i32
    %3 = spirv.AccessChain %gl_GlobalInvocationID_addr[%cst0_i32] : !spirv.ptr<vector<3xi32>, Input>, i32 -> !spirv.ptr<i32, Input>
    %4 = spirv.Load "Input" %3 : i32
    spirv.Store "Function" %0, %4 : i32
    %5 = spirv.Load "Function" %0 : i32
    %sizes_addr = spirv.mlir.addressof @sizes : !spirv.ptr<!spirv.struct<Sizes, (i32 [0]), Block>, PushConstant>
    %cst0_si32 = spirv.Constant 0 : si32
    %6 = spirv.AccessChain %sizes_addr[%cst0_si32] : !spirv.ptr<!spirv.struct<Sizes, (i32 [0]), Block>, PushConstant>, si32 -> !spirv.ptr<i32, PushConstant>
    %7 = spirv.Load "PushConstant" %6 : i32
    %8 = spirv.UGreaterThanEqual %5, %7 : i32
    spirv.Branch ^bb1
  ^bb1:
    spirv.mlir.selection {
      spirv.BranchConditional %8, ^bb1, ^bb2
    ^bb1:
      spirv.Return
    ^bb2:
      spirv.mlir.merge
    }
    %9 = spirv.Load "Function" %0 : i32
    %numbers_addr = spirv.mlir.addressof @numbers : !spirv.ptr<!spirv.struct<Numbers, (!spirv.rtarray<i32, stride=4> [0]), Block>, StorageBuffer>
    %cst0_si32_0 = spirv.Constant 0 : si32
    %10 = spirv.AccessChain %numbers_addr[%cst0_si32_0, %9] : !spirv.ptr<!spirv.struct<Numbers, (!spirv.rtarray<i32, stride=4> [0]), Block>, StorageBuffer>, si32, i32 -> !spirv.ptr<i32, StorageBuffer>
    %11 = spirv.Load "StorageBuffer" %10 : i32
    spirv.Store "Function" %1, %11 : i32
    %cst0_i32_1 = spirv.Constant 0 : i32
    spirv.Store "Function" %2, %cst0_i32_1 : i32
    spirv.Branch ^bb2
  ^bb2:
    spirv.mlir.loop {
      spirv.Branch ^bb1
    ^bb1:
      spirv.Branch ^bb2
    ^bb2:
      %15 = spirv.Load "Function" %1 : i32
      %cst1_i32 = spirv.Constant 1 : i32
      %16 = spirv.UGreaterThan %15, %cst1_i32 : i32
      spirv.BranchConditional %16, ^bb3, ^bb6
    ^bb3:
      %17 = spirv.Load "Function" %1 : i32
      %cst2_i32 = spirv.Constant 2 : i32
      %18 = spirv.UMod %17, %cst2_i32 : i32
      %cst0_i32_4 = spirv.Constant 0 : i32
      %19 = spirv.IEqual %18, %cst0_i32_4 : i32
      spirv.Branch ^bb4
    ^bb4:
      spirv.mlir.selection {
        spirv.BranchConditional %19, ^bb1, ^bb2
      ^bb1:
        %22 = spirv.Load "Function" %1 : i32
        %cst2_i32_6 = spirv.Constant 2 : i32
        %23 = spirv.UDiv %22, %cst2_i32_6 : i32
        spirv.Store "Function" %1, %23 : i32
        spirv.Branch ^bb3
      ^bb2:
        %24 = spirv.Load "Function" %1 : i32
        %cst3_i32 = spirv.Constant 3 : i32
        %25 = spirv.IMul %cst3_i32, %24 : i32
        %cst1_i32_7 = spirv.Constant 1 : i32
        %26 = spirv.IAdd %25, %cst1_i32_7 : i32
        spirv.Store "Function" %1, %26 : i32
        spirv.Branch ^bb3
      ^bb3:
        spirv.mlir.merge
      }
      %20 = spirv.Load "Function" %2 : i32
      %cst1_i32_5 = spirv.Constant 1 : i32
      %21 = spirv.IAdd %20, %cst1_i32_5 : i32
      spirv.Store "Function" %2, %21 : i32
      spirv.Branch ^bb5
    ^bb5:
      spirv.Branch ^bb1
    ^bb6:
      spirv.mlir.merge
    }
    %12 = spirv.Load "Function" %0 : i32
    %13 = spirv.Load "Function" %2 : i32
    %numbers_addr_2 = spirv.mlir.addressof @numbers : !spirv.ptr<!spirv.struct<Numbers, (!spirv.rtarray<i32, stride=4> [0]), Block>, StorageBuffer>
    %cst0_si32_3 = spirv.Constant 0 : si32
    %14 = spirv.AccessChain %numbers_addr_2[%cst0_si32_3, %12] : !spirv.ptr<!spirv.struct<Numbers, (!spirv.rtarray<i32, stride=4> [0]), Block>, StorageBuffer>, si32, i32 -> !spirv.ptr<i32, StorageBuffer>
    spirv.Store "StorageBuffer" %14, %13 : i32
    spirv.Return
  }
  spirv.EntryPoint "GLCompute" @main, @gl_GlobalInvocationID
  spirv.ExecutionMode @main "LocalSize", 8, 1, 1
}
