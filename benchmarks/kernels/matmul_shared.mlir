// C += A x B, through a 32 x 32 tile of B that the team shares. Sizes are multiples of 32.
#team = #pcf_ext.threads
!matrix = memref<?x?xf32>
!row = memref<1x32xf32, strided<[?, 1], offset: ?>>
!tile = !pcf.sref<32x32xf32, #team>
!view = memref<32x32xf32, strided<[?, ?], offset: ?>>

func.func @matmul_shared(%a: !matrix, %b: !matrix, %c: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %rows = memref.dim %a, %c0 : !matrix
  %depth = memref.dim %a, %c1 : !matrix
  %columns = memref.dim %b, %c1 : !matrix
  pcf.generic scope(#team) execute[%id: index, %count: index] {
    %tile = pcf.alloc() : !tile
    %view = pcf.get_memref %tile[0, 0] [32, 32] [1, 1] : !tile to !view
    scf.for %j0 = %c0 to %columns step %c32 {
      scf.for %k0 = %c0 to %depth step %c32 {
        pcf.loop sync true scope(#team) count(%c32) execute[%dk: index] {
          %k = arith.addi %k0, %dk : index
          %row = memref.subview %b[%k, %j0] [1, 32] [1, 1] : !matrix to !row
          pcf.write_slice %row into %tile[%dk, 0] [1, 32] [1, 1] : !row into !tile
          pcf.return
        }
        pcf.loop sync true scope(#team) count(%rows) execute[%i: index] {
          scf.for %dk = %c0 to %c32 step %c1 {
            %k = arith.addi %k0, %dk : index
            %aik = memref.load %a[%i, %k] : !matrix
            scf.for %dj = %c0 to %c32 step %c1 {
              %j = arith.addi %j0, %dj : index
              %bkj = memref.load %view[%dk, %dj] : !view
              %old = memref.load %c[%i, %j] : !matrix
              %new = math.fma %aik, %bkj, %old : f32
              memref.store %new, %c[%i, %j] : !matrix
            }
          }
          pcf.return
        }
      }
    }
    pcf.return
  }
  return
}
