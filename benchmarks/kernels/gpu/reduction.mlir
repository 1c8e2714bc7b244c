// The sum of each 256 elements, by a tree in workgroup memory.
!shared = !pcf.sref<256xf32, #pcf_ext.gpu_thread>
!view = memref<256xf32, strided<[?], offset: ?>>

func.func @main(%x: memref<?xf32>, %sums: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %levels = arith.constant 8 : index
  %half = arith.constant 128 : index
  %width = arith.constant 256 : index
  %tiles = memref.dim %sums, %c0 : memref<?xf32>
  pcf.loop scope(#pcf_ext.gpu_block) count(%tiles) execute[%tile: index] {
    %shared = pcf.alloc() : !shared
    %tree = pcf.get_memref %shared[0] [256] [1] : !shared to !view
    %first = arith.muli %tile, %width : index
    pcf.loop sync true scope(#pcf_ext.gpu_thread) count(%width) execute[%thread: index] {
      %i = arith.addi %first, %thread : index
      %value = memref.load %x[%i] : memref<?xf32>
      memref.store %value, %tree[%thread] : !view
      pcf.return
    }
    scf.for %level = %c0 to %levels step %c1 {
      %distance = arith.shrui %half, %level : index
      pcf.loop sync true scope(#pcf_ext.gpu_thread) count(%distance) execute[%i: index] {
        %j = arith.addi %i, %distance : index
        %p = memref.load %tree[%i] : !view
        %q = memref.load %tree[%j] : !view
        %sum = arith.addf %p, %q : f32
        memref.store %sum, %tree[%i] : !view
        pcf.return
      }
    }
    pcf.loop scope(#pcf_ext.gpu_thread) count(%c1) execute[%i: index] {
      %sum = memref.load %tree[%c0] : !view
      memref.store %sum, %sums[%tile] : memref<?xf32>
      pcf.return
    }
    pcf.return
  }
  return
}
