// y = a * x + y on CPU threads.
//
//   xdsl-opt -p lower-pcf examples/saxpy.mlir    see it become omp.parallel
//   xdsl-opt -t pcf-run examples/saxpy.mlir      run @main, checking for races
//   xdsl-opt -t pcf-jit examples/saxpy.mlir      run @main natively

func.func @saxpy(%a: f32, %x: memref<?xf32>, %y: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %y, %c0 : memref<?xf32>
  // The body runs once for each i in [0, n). The scope decides which thread takes which.
  pcf.loop scope(#pcf_ext.threads) count(%n)
    execute[%i: index] {
    %xi = memref.load %x[%i] : memref<?xf32>
    %yi = memref.load %y[%i] : memref<?xf32>
    %scaled = arith.mulf %a, %xi : f32
    %sum = arith.addf %scaled, %yi : f32
    memref.store %sum, %y[%i] : memref<?xf32>
    pcf.return
  }
  return
}

// With x[i] = y[i] = i and a = 2, returns y[9] = 27.
func.func @main() -> f32 {
  %c9 = arith.constant 9 : index
  %n = arith.constant 10 : index
  %a = arith.constant 2.0 : f32
  %x = memref.alloca(%n) : memref<?xf32>
  %y = memref.alloca(%n) : memref<?xf32>
  pcf.loop scope(#pcf.sequential) count(%n)
    execute[%i: index] {
    %whole = arith.index_cast %i : index to i32
    %value = arith.sitofp %whole : i32 to f32
    memref.store %value, %x[%i] : memref<?xf32>
    memref.store %value, %y[%i] : memref<?xf32>
    pcf.return
  }
  func.call @saxpy(%a, %x, %y) : (f32, memref<?xf32>, memref<?xf32>) -> ()
  %last = memref.load %y[%c9] : memref<?xf32>
  return %last : f32
}
