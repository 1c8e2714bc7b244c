// c += a * b for square matrices whose size is a multiple of 64, a 64 x 64 tile of c at a time.
func.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %tile = arith.constant 64 : index
  %n = memref.dim %c, %c0 : memref<?x?xf32>
  %tiles = arith.divui %n, %tile : index
  pcf.loop scope(#pcf_ext.threads) count(%tiles, %tiles) execute[%tj: index, %ti: index] {
    %i0 = arith.muli %ti, %tile : index
    %j0 = arith.muli %tj, %tile : index
    scf.for %k0 = %c0 to %n step %tile {
      scf.for %di = %c0 to %tile step %c1 {
        %i = arith.addi %i0, %di : index
        scf.for %dk = %c0 to %tile step %c1 {
          %k = arith.addi %k0, %dk : index
          %aik = memref.load %a[%i, %k] : memref<?x?xf32>
          scf.for %dj = %c0 to %tile step %c1 {
            %j = arith.addi %j0, %dj : index
            %bkj = memref.load %b[%k, %j] : memref<?x?xf32>
            %cij = memref.load %c[%i, %j] : memref<?x?xf32>
            %product = arith.mulf %aik, %bkj fastmath<contract> : f32
            %sum = arith.addf %cij, %product fastmath<contract> : f32
            memref.store %sum, %c[%i, %j] : memref<?x?xf32>
          }
        }
      }
    }
    pcf.return
  }
  return
}
