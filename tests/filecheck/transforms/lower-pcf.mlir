// RUN: xdsl-opt -p lower-pcf %s 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix=WARNING < %t

!ref = !pcf.sref<?xf32, sync(#pcf_ext.threads)>

// A result is allocated before the launch, and freed after its last use.
// CHECK-LABEL: @result
// CHECK:      %[[BUFFER:.*]] = {{.?}}memref.alloc{{.?}}(%n)
// CHECK:      omp.parallel
// CHECK:        vector.transfer_write
// CHECK:      memref.load %[[BUFFER]]
// CHECK-NEXT: memref.dealloc %[[BUFFER]]
func.func @result(%n: index, %at: index, %v: vector<1xf32>) -> f32 {
  %r = pcf.loop scope(#pcf_ext.threads) count(%n) execute(%ref)[%i: index]
      : (!ref) -> (memref<?xf32>{%n}) {
    pcf.write_slice %v into %ref[%i] [1] [1] : vector<1xf32> into !ref
    pcf.return
  }
  %x = memref.load %r[%at] : memref<?xf32>
  return %x : f32
}

// Every GPU thread will run the code outside: the read gets a barrier, and the write a warning.
// CHECK-LABEL: @outside
// CHECK:      memref.load
// CHECK-NEXT: gpu.barrier
// CHECK:      scf.forall
// WARNING: warning: 'memref.store' may write memory that the workers of #pcf_ext.gpu_thread share
// WARNING-NOT: warning
func.func @outside(%data: memref<?xf32>, %flag: memref<f32>, %n: index) {
  %last = memref.load %data[%n] : memref<?xf32>
  pcf.loop scope(#pcf_ext.gpu_thread) count(%n) execute[%i: index] {
    memref.store %last, %data[%i] : memref<?xf32>
    pcf.return
  }
  memref.store %last, %flag[] : memref<f32>
  return
}
