// y += a x, with one element for each thread.
func.func @main(%x: memref<?xf32>, %y: memref<?xf32>, %a: f32) {
  %c0 = arith.constant 0 : index
  %width = arith.constant 256 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %tiles = arith.ceildivui %n, %width : index
  pcf.loop scope(#pcf_ext.gpu_block) count(%tiles) execute[%tile: index] {
    %first = arith.muli %tile, %width : index
    pcf.loop scope(#pcf_ext.gpu_thread) count(%width) execute[%thread: index] {
      %i = arith.addi %first, %thread : index
      %inside = arith.cmpi ult, %i, %n : index
      scf.if %inside {
        %p = memref.load %x[%i] : memref<?xf32>
        %q = memref.load %y[%i] : memref<?xf32>
        %r = math.fma %a, %p, %q : f32
        memref.store %r, %y[%i] : memref<?xf32>
      }
      pcf.return
    }
    pcf.return
  }
  return
}
