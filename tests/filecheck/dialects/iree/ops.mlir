// RUN: xdsl-opt %s | xdsl-opt --print-op-generic | xdsl-opt | filecheck %s

#target = #hal.executable.target<"some", "one > other", {width = 16 : i64}>
#layout = #hal.pipeline.layout<constants = 1, bindings = [
  #hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">, <uniform_buffer>], flags = Indirect>
!input = !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x4xf32>>
!output = !iree_tensor_ext.dispatch.tensor<readwrite:tensor<4xf32>>
!plain = memref<?xf32, #hal.descriptor_type<storage_buffer>>

// An alias in an opaque attribute is spelled out.
// CHECK: where = #hal.device.target<"local", [#hal.executable.target<"some", "one > other", {width = 16 : i64}>]> : !hal.device
// CHECK-SAME: a.bare = #iree_gpu.derived_thread_config, a.empty = #iree_cpu.cpu_encoding_resolver<>
module attributes {
  a.where = #hal.device.target<"local", // a comment
    [#target]> : !hal.device,
  a.bare = #iree_gpu.derived_thread_config, a.empty = #iree_cpu.cpu_encoding_resolver<>
} {
// CHECK: util.global private @weights = dense<[1, 2]> : tensor<2xi32>
// CHECK: util.global private mutable @any <inlining_policy = #util.inline.never> : tensor<?xi32> = dense<3> : tensor<2xi32>
// CHECK: util.global private @outside = #flow.parameter.named<"a"::"b"> : tensor<2xf32>
util.global private @weights = dense<[1, 2]> : tensor<2xi32>
util.global private mutable @any <inlining_policy = #util.inline.never> : tensor<?xi32> = dense<3> : tensor<2xi32>
util.global private @outside = #flow.parameter.named<"a"::"b"> : tensor<2xf32>
util.global private @late : i32
// CHECK: util.initializer {
util.initializer {
  // CHECK: util.global.load immutable @weights : tensor<2xi32>
  %weights = util.global.load immutable @weights : tensor<2xi32>
  %three = util.unfoldable_constant 3 : i32
  // CHECK: util.global.store %three, @late : i32
  util.global.store %three, @late : i32
  util.return
}

// CHECK: hal.executable private lazy @all attributes {mark} {
hal.executable private lazy @all attributes {mark} {
  // CHECK: hal.executable.variant public @one target(#hal.executable.target<"some",
  hal.executable.variant public @one target(#target) {
    // CHECK: hal.executable.condition(%device: !hal.device) -> i1 {
    hal.executable.condition(%device: !hal.device) -> i1 {
      %yes = arith.constant true
      hal.return %yes : i1
    }
    // CHECK: @copy ordinal(0) layout(#hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">, #hal.pipeline.binding<uniform_buffer>], flags = Indirect>) count(
    // CHECK: } <workgroup_size = [8 : index, 1 : index, 1 : index], subgroup_size = 8>
    hal.executable.export public @copy ordinal(0) layout(#layout) count(%device: !hal.device, %n: index) -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%n)
      hal.return %x, %y, %z : index, index, index
    } <workgroup_size = [8 : index, 1 : index, 1 : index], subgroup_size = 8>
    builtin.module {
      func.func @copy() {
        // CHECK: ordinal(0) alignment(4) values([4 : i32]) : i32
        %word = hal.interface.constant.load layout(#layout) ordinal(0) alignment(4) values([4 : i32]) : i32
        %size = arith.index_cast %word : i32 to index
        // CHECK: util.assume.int %size[<umin = 1, udiv = 2>, <umax = 7>], %word[<>, <umin = 4>] : index, i32
        %known:2 = util.assume.int %size[<umin = 1, udiv = 2>, <umax = 7>], %word[<>, <umin = 4>] : index, i32
        %n = iree_tensor_ext.dispatch.workload.ordinal %known#0, 0 : index
        // CHECK: binding(0) alignment(64) offset(%size) flags("ReadOnly|Indirect") : !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x4xf32>>{%n}
        %in = hal.interface.binding.subspan layout(#layout) binding(0) alignment(64) offset(%size) flags("ReadOnly|Indirect") : !input{%n}
        %out = hal.interface.binding.subspan layout(#layout) binding(1) : !output
        // CHECK: load %in, offsets = [%size, 0], sizes = [1, 4], strides = [1, 1] : {{.*}}{%n} -> tensor<4xf32>
        %row = iree_tensor_ext.dispatch.tensor.load %in, offsets = [%size, 0], sizes = [1, 4], strides = [1, 1] : !input{%n} -> tensor<4xf32>
        %kept = iree_codegen.fusion_barrier %row : tensor<4xf32>
        iree_tensor_ext.dispatch.tensor.store %kept, %out, offsets = [0], sizes = [4], strides = [1] : tensor<4xf32> -> !output
        %flat = hal.interface.binding.subspan layout(#layout) binding(0) flags(ReadOnly) : !plain{%n}
        // CHECK: amdgpu.fat_raw_buffer_cast %flat boundsCheck(false) resetOffset :
        %fat = amdgpu.fat_raw_buffer_cast %flat boundsCheck(false) resetOffset : !plain to memref<?xf32, #amdgpu.address_space<fat_raw_buffer>>
        %lane = iree_codegen.index_hint %n(#iree_gpu.lane_constant<16>) : index
        // CHECK: iree_codegen.workgroup_count_hint(%lane, 3)
        iree_codegen.workgroup_count_hint(%lane, 3)
        return
      }
      // CHECK: iree_codegen.dispatch_config @copy workgroup_size = [8, 1, 1] subgroup_size = 8 {
      iree_codegen.dispatch_config @copy workgroup_size = [8, 1, 1] subgroup_size = 8 {
        %one = arith.constant 1 : index
        iree_codegen.yield %one, %one, %one : index, index, index
      }
    }
  }
}
}
