// RUN: xdsl-opt %s -p 'convert-to-spirv{workgroup-size=8,2},verify-cfg' | filecheck %s

// Sixteen threads on sixteen points need no loop, and on ten points only a test.
// CHECK-LABEL: spirv.module @mirror Logical GLSL450
// CHECK-DAG:     spirv.GlobalVariable @arguments : !spirv.ptr<!spirv.struct<(i32, f32)>, PushConstant>
// CHECK-DAG:     spirv.GlobalVariable @x bind(0, 0) {non_writable} : {{.*}}rtarray<f32, stride=4>
// CHECK-DAG:     spirv.GlobalVariable @y bind(0, 1) :
// CHECK-DAG:     spirv.GlobalVariable @{{.*}} : !spirv.ptr<!spirv.array<16 x f32>, Workgroup>
// CHECK:         spirv.func @mirror()
// CHECK-NOT:       spirv.mlir.{{loop|selection}}
// CHECK:           spirv.FMul {{.*}} {no_contraction} : f32
// CHECK:           spirv.Store "Workgroup"
// CHECK-NEXT:      spirv.ControlBarrier <Workgroup>, <Workgroup>
// CHECK:           spirv.mlir.selection
// CHECK:             spirv.Store "StorageBuffer"
// CHECK:         spirv.EntryPoint "GLCompute" @mirror, @LocalInvocationId
// CHECK-NEXT:    spirv.ExecutionMode @mirror "LocalSize", 8, 2, 1
!shared = !pcf.sref<16xf32, #pcf_ext.gpu_thread>
!view = memref<16xf32, strided<[?], offset: ?>>
func.func @mirror(%x: memref<?xf32>, %y: memref<10xf32>, %a: f32) {
  %c10 = arith.constant 10 : index
  %c16 = arith.constant 16 : index
  %shared = pcf.alloc() : !shared
  %tile = pcf.get_memref %shared[0] [16] [1] : !shared to !view
  pcf.loop sync true scope(#pcf_ext.gpu_thread) count(%c16) execute[%i: index] {
    %value = memref.load %x[%i] : memref<?xf32>
    %scaled = func.call @scale(%a, %value) : (f32, f32) -> f32
    memref.store %scaled, %tile[%i] : !view
    pcf.return
  }
  pcf.loop scope(#pcf_ext.gpu_thread) count(%c10) execute[%i: index] {
    %from = arith.subi %c10, %i : index
    %value = memref.load %tile[%from] : !view
    memref.store %value, %y[%i] : memref<10xf32>
    pcf.return
  }
  return
}

func.func private @scale(%a: f32, %x: f32) -> f32 {
  %r = arith.mulf %a, %x : f32
  return %r : f32
}

// Nothing here tells threads apart, so all but the first return.
// CHECK-LABEL: spirv.module @once
// CHECK:         spirv.mlir.selection
// CHECK:           spirv.Return
// CHECK:         spirv.mlir.loop
// CHECK:           spirv.AtomicIAdd <Device>
// CHECK-NOT:   func.func
func.func @once(%n: index, %total: memref<i32>) {
  %one = arith.constant 1 : i32
  pcf.loop scope(#pcf_ext.gpu_block) count(%n) execute[%i: index] {
    %old = memref.atomic_rmw addi %one, %total[] : (i32, memref<i32>) -> i32
    pcf.return
  }
  return
}
