// y = a * x + y
func.func @saxpy(%a: f32, %x: memref<?xf32>, %y: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %y, %c0 : memref<?xf32>
  pcf.loop scope(#pcf_ext.threads) count(%n) execute[%i: index] {
    %xi = memref.load %x[%i] : memref<?xf32>
    %yi = memref.load %y[%i] : memref<?xf32>
    %scaled = arith.mulf %a, %xi fastmath<contract> : f32
    %sum = arith.addf %scaled, %yi fastmath<contract> : f32
    memref.store %sum, %y[%i] : memref<?xf32>
    pcf.return
  }
  return
}
