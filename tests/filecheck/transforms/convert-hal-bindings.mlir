// RUN: xdsl-opt -p convert-hal-bindings %s | filecheck %s

#layout = #hal.pipeline.layout<constants = 1, bindings = [<storage_buffer>, <storage_buffer>]>
!input = !iree_tensor_ext.dispatch.tensor<readonly:tensor<?xf32>>
!output = !iree_tensor_ext.dispatch.tensor<writeonly:tensor<4xf32>>

// CHECK:      func.func @head(%binding0: memref<?xf32> {llvm.noalias}, %binding1: memref<?xi8> {llvm.noalias}, %constant0: i32)
// CHECK-SAME:   gpu.known_block_size = array<i32: 8, 2, 1>, subgroup_size = 4 : i32
// CHECK-NEXT:   iree_codegen.workgroup_count_hint(3, 1, 1)
// CHECK:        cf.assert {{.*}} "size 0 of binding 0 is not what the push constants say"
// CHECK:        cf.assert {{.*}} "binding 1 is too short"
// CHECK:        %[[OUT:.*]] = memref.view %binding1[%at][] : memref<?xi8> to memref<4xf32>
// CHECK:        %[[PART:.*]] = memref.subview %binding0[1] [4] [1]
// CHECK:        %head = iree_codegen.load_from_buffer %[[PART]]
// CHECK:        iree_codegen.store_to_buffer %head, %[[OUT]]
hal.executable @all {
  hal.executable.variant @one target(<"some", "one">) {
    hal.executable.export @head layout(#layout) count(%device: !hal.device) -> (index, index, index) {
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      hal.return %c3, %c1, %c1 : index, index, index
    } <workgroup_size = [8 : index, 2 : index, 1 : index], subgroup_size = 4>
    builtin.module {
      func.func @head() {
        %at = arith.constant 64 : index
        %n = hal.interface.constant.load layout(#layout) ordinal(0) : index
        %in = hal.interface.binding.subspan layout(#layout) binding(0) : !input{%n}
        %out = hal.interface.binding.subspan layout(#layout) binding(1) offset(%at) : !output
        %head = iree_tensor_ext.dispatch.tensor.load %in, offsets = [1], sizes = [4], strides = [1] : !input{%n} -> tensor<4xf32>
        iree_tensor_ext.dispatch.tensor.store %head, %out, offsets = [0], sizes = [4], strides = [1] : tensor<4xf32> -> !output
        return
      }
    }
  }
}
