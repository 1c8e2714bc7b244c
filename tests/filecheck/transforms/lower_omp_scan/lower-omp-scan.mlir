// RUN: xdsl-opt %s -p lower-omp-scan | filecheck %s
// RUN: xdsl-opt %s -p lower-omp-scan,lower-pcf,verify-cfg | filecheck %s --check-prefix=PCF

omp.declare_reduction @times : f32 init {
^bb0(%original: f32):
  %one = llvm.mlir.constant(1.0 : f32) : f32
  omp.yield(%one : f32)
} combiner {
^bb0(%earlier: f32, %later: f32):
  %product = llvm.fmul %earlier, %later : f32
  omp.yield(%product : f32)
}

llvm.func @discount(%first: i32, %last: i32, %step: i32, %rates: !llvm.ptr, %total: !llvm.ptr) {
  omp.parallel {
    omp.wsloop reduction(mod: inscan, @times %total -> %x : !llvm.ptr) {
      omp.loop_nest (%i) : i32 = (%first) to (%last) inclusive step (%step) {
        %slot = llvm.getelementptr %rates[%i] : (!llvm.ptr, i32) -> !llvm.ptr, f32
        %prefix = llvm.load %x : !llvm.ptr -> f32
        llvm.store %prefix, %slot : f32, !llvm.ptr
        omp.scan exclusive(%x : !llvm.ptr)
        %rate = llvm.load %slot : !llvm.ptr -> f32
        llvm.store %rate, %x : f32, !llvm.ptr
        omp.yield
      }
    }
    omp.terminator
  }
  llvm.return
}

// CHECK-NOT:  omp.declare_reduction
// CHECK:      "omp.parallel"
// CHECK:        %x = llvm.alloca
// CHECK:        %[[START:.*]] = llvm.load %total
// CHECK:        %[[TOTAL:.*]] = pcf_ext.scan exclusive scope(#pcf_ext.threads) count(%{{.*}}) start(%[[START]]) identity(%one) : f32
// CHECK-NEXT:     llvm.store %one, %x
// CHECK:          %[[SLOT:.*]] = llvm.getelementptr %rates
// CHECK-NEXT:     %rate = llvm.load %[[SLOT]]
// CHECK:        } combiner(%earlier: f32, %later: f32) {
// CHECK-NEXT:     %product = llvm.fmul %earlier, %later
// CHECK:        } scan(%{{.*}}: index, %[[PREFIX:.*]]: f32) {
// CHECK-NEXT:     llvm.store %[[PREFIX]], %x
// CHECK:          llvm.getelementptr %rates
// CHECK:        pcf.loop sync true scope(#pcf_ext.threads)
// CHECK:          llvm.store %[[TOTAL]], %total

// PCF:      %[[TILE:.*]] = {{.*}}memref.alloc{{.*}}memref<65536xf32>
// PCF:      "omp.parallel"
// PCF:        scf.for
// PCF:          llvm.fmul
// PCF:          "omp.barrier"
// PCF:          llvm.fmul
// PCF:          "omp.barrier"
// PCF:        llvm.store %{{.*}}, %total
// PCF:      "omp.terminator"
// PCF:      memref.dealloc %[[TILE]]
