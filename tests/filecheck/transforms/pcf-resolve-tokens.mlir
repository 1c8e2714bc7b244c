// RUN: xdsl-opt -p pcf-resolve-tokens %s | filecheck %s

!threads = !pcf.sref<4xf32, sync(#pcf_ext.gpu_thread)>
!one = !pcf.sref<4xf32, sync(#pcf.sequential)>

// The request moves from the reference to the op, and leaves signatures and blocks too.
// CHECK-LABEL: func.func private @use(!pcf.sref<4xf32, #pcf_ext.gpu_thread>)
func.func private @use(!threads)

// CHECK-LABEL: @several_workers
// CHECK: pcf.generic sync true scope(#pcf_ext.gpu_thread)
// CHECK: ^next(%{{.*}}: !pcf.sref<4xf32, #pcf_ext.gpu_thread>)
// CHECK-NOT: sync(
func.func @several_workers(%init: memref<4xf32>) {
  %r = pcf.generic scope(#pcf_ext.gpu_thread) execute(%ref = %init)[]
      : (!threads) -> (memref<4xf32>) {
    cf.br ^next(%ref : !threads)
  ^next(%same: !threads):
    func.call @use(%same) : (!threads) -> ()
    pcf.return
  }
  return
}

// One worker has nobody to wait for.
// CHECK-LABEL: @one_worker
// CHECK: pcf.generic scope(#pcf.sequential)
// CHECK-NOT: sync
func.func @one_worker(%init: memref<4xf32>) {
  %r = pcf.generic scope(#pcf.sequential) execute(%ref = %init)[] : (!one) -> (memref<4xf32>) {
    pcf.return
  }
  return
}
