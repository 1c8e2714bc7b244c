// A running sum, written as OpenMP's scan directive.
//
//   pcf-opt -p lower-omp-scan,lower-pcf examples/openmp/prefix_sum.mlir

omp.declare_reduction @plus : i64 init {
^bb0(%original: i64):
  %zero = arith.constant 0 : i64
  omp.yield(%zero : i64)
} combiner {
^bb0(%earlier: i64, %later: i64):
  %sum = arith.addi %earlier, %later : i64
  omp.yield(%sum : i64)
}

func.func @prefix_sum(%n: index, %items: memref<?xi64>, %out: memref<?xi64>, %total: memref<i64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  omp.parallel {
    omp.wsloop reduction(mod: inscan, @plus %total -> %x : memref<i64>) {
      omp.loop_nest (%i) : index = (%c0) to (%n) step (%c1) {
        %item = memref.load %items[%i] : memref<?xi64>
        memref.store %item, %x[] : memref<i64>
        omp.scan inclusive(%x : memref<i64>)
        %prefix = memref.load %x[] : memref<i64>
        memref.store %prefix, %out[%i] : memref<?xi64>
        omp.yield
      }
    }
    omp.terminator
  }
  func.return
}
