// c = a b, through 16 x 16 tiles of workgroup memory. The size is a multiple of 16.
!matrix = memref<?x?xf32>
!tile = !pcf.sref<16x16xf32, #pcf_ext.gpu_thread>
!view = memref<16x16xf32, strided<[?, ?], offset: ?>>

func.func @main(%a: !matrix, %b: !matrix, %c: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %side = arith.constant 16 : index
  %zero = arith.constant 0.0 : f32
  %n = memref.dim %a, %c0 : !matrix
  %tiles = arith.divui %n, %side : index
  pcf.loop scope(#pcf_ext.gpu_block) count(%tiles, %tiles) execute[%across: index, %down: index] {
    %of_a = pcf.alloc() : !tile
    %of_b = pcf.alloc() : !tile
    %from_a = pcf.get_memref %of_a[0, 0] [16, 16] [1, 1] : !tile to !view
    %from_b = pcf.get_memref %of_b[0, 0] [16, 16] [1, 1] : !tile to !view
    %left = arith.muli %across, %side : index
    %top = arith.muli %down, %side : index
    pcf.generic scope(#pcf_ext.gpu_thread) execute[%x: index, %y: index, %nx: index, %ny: index] {
      %row = arith.addi %top, %y : index
      %column = arith.addi %left, %x : index
      %total = scf.for %step = %c0 to %tiles step %c1 iter_args(%so_far = %zero) -> (f32) {
        %start = arith.muli %step, %side : index
        %inner_x = arith.addi %start, %x : index
        %inner_y = arith.addi %start, %y : index
        %p = memref.load %a[%row, %inner_x] : !matrix
        %q = memref.load %b[%inner_y, %column] : !matrix
        memref.store %p, %from_a[%y, %x] : !view
        memref.store %q, %from_b[%y, %x] : !view
        pcf_ext.barrier scope(#pcf_ext.gpu_thread)
        %more = scf.for %k = %c0 to %side step %c1 iter_args(%sum = %so_far) -> (f32) {
          %u = memref.load %from_a[%y, %k] : !view
          %v = memref.load %from_b[%k, %x] : !view
          %next = math.fma %u, %v, %sum : f32
          scf.yield %next : f32
        }
        pcf_ext.barrier scope(#pcf_ext.gpu_thread)
        scf.yield %more : f32
      }
      memref.store %total, %c[%row, %column] : !matrix
      pcf.return
    }
    pcf.return
  }
  return
}
