// RUN: xdsl-opt -p convert-sref-to-memref %s | filecheck %s

!ref = !pcf.sref<8xf32, #pcf.sequential>
!gpu = !pcf.sref<8xf32, #pcf_ext.gpu_thread>

// CHECK-LABEL: @tied
// CHECK:      pcf.loop scope(#pcf.sequential) count(%n)
// CHECK:        %[[VIEW:.*]] = memref.subview %init[%i] [2] [1]
// CHECK:        vector.transfer_write %v, %[[VIEW]]
// CHECK:      return %init
func.func @tied(%init: memref<8xf32>, %n: index, %v: vector<2xf32>) -> memref<8xf32> {
  %r = pcf.loop scope(#pcf.sequential) count(%n) execute(%ref = %init)[%i: index]
      : (!ref) -> (memref<8xf32>) {
    pcf.write_slice %v into %ref[%i] [2] [1] : vector<2xf32> into !ref
    pcf.return
  }
  return %r : memref<8xf32>
}

// An untied result is in the scope's memory. In a loop, its readers are waited for.
// CHECK-LABEL: @untied
// CHECK:      scf.for
// CHECK-NEXT:   gpu.barrier
// CHECK-NEXT:   memref.alloc{{.*}} memref<8xf32, #gpu.address_space<workgroup>>
func.func @untied(%n: index) {
  scf.for %round = %n to %n step %n {
    %r = pcf.generic scope(#pcf_ext.gpu_thread) execute(%ref)[] : (!gpu) -> (memref<8xf32>) {
      pcf.return
    }
  }
  return
}

// Threads get one buffer from before their launch, of size 0 if they will not need it.
// CHECK-LABEL: @hoisted
// CHECK:      %[[SIZE:.*]] = arith.select %{{.*}}, %n, %{{.*}} : index
// CHECK-NEXT: memref.alloc{{.*}}(%[[SIZE]])
// CHECK-NEXT: pcf.generic
func.func @hoisted(%n: index, %needed: i1) {
  pcf.generic scope(#pcf_ext.threads) execute[] {
    scf.if %needed {
      %scratch = pcf.alloc(%n) : !pcf.sref<?xf32, #pcf_ext.threads>
    }
    pcf.return
  }
  return
}

// Where two layouts meet, what they disagree on becomes dynamic.
// CHECK-LABEL: @meeting
// CHECK-SAME:  %given: memref<8xf32, strided<[?], offset: ?>>
// CHECK:       memref.cast
// CHECK:       arith.select {{.*}} : memref<8xf32, strided<[?], offset: ?>>
func.func @meeting(%given: !ref, %c: i1) {
  %own = pcf.alloc() : !ref
  %either = arith.select %c, %given, %own : !ref
  return
}
