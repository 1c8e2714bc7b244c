// RUN: xdsl-opt %s -p 'lower-pcf{workgroup-globals=true}' | filecheck %s

// CHECK: memref.global
// CHECK-SAME: shared_0
// CHECK-SAME: memref<64xf32, #gpu.address_space<workgroup>>
// CHECK-LABEL: func.func @tile
// CHECK-NOT: memref.alloc
// CHECK: memref.get_global @shared_0
func.func @tile(%x: f32) {
  pcf.generic scope(#pcf_ext.gpu_thread) initialize {
    %new = pcf.alloc() : !pcf.sref<64xf32, #pcf_ext.gpu_thread>
    pcf.yield %new : !pcf.sref<64xf32, #pcf_ext.gpu_thread>
  } -> (%tile: !pcf.sref<64xf32, #pcf_ext.gpu_thread>)
    execute[%id: index, %count: index] {
    %row = vector.broadcast %x : f32 to vector<1xf32>
    pcf.write_slice %row into %tile[%id] [1] [1] : vector<1xf32> into !pcf.sref<64xf32, #pcf_ext.gpu_thread>
    pcf.return
  }
  return
}
