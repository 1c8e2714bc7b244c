// A GPU kernel: out = transpose(in), through an 8 x 8 tile in workgroup memory.
// Both sizes must be multiples of 8. Any grid and block size works.
//
// GPU scopes are ambient: every thread already runs this function, so the lowering only asks
// for gpu.block_id and gpu.thread_id, and adds the gpu.barrier that each `sync true` asks for.
//
//   xdsl-opt -p lower-pcf examples/gpu_transpose.mlir

!matrix = memref<?x?xf32>
!tile = !pcf.sref<8x8xf32, #pcf_ext.gpu_thread>

func.func @transpose(%in: !matrix, %out: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %side = arith.constant 8 : index
  %padding = arith.constant 0.0 : f32
  %rows = memref.dim %in, %c0 : !matrix
  %columns = memref.dim %in, %c1 : !matrix
  %tiles_down = arith.divui %rows, %side : index
  %tiles_across = arith.divui %columns, %side : index

  pcf.loop scope(#pcf_ext.gpu_block) count(%tiles_across, %tiles_down)
    execute[%tile_x: index, %tile_y: index] {
    %left = arith.muli %tile_x, %side : index
    %top = arith.muli %tile_y, %side : index
    %tile = pcf.alloc() : !tile

    // The threads of this block fill the tile by rows...
    pcf.loop sync true scope(#pcf_ext.gpu_thread) count(%side, %side)
      execute[%x: index, %y: index] {
      %row = arith.addi %top, %y : index
      %column = arith.addi %left, %x : index
      %cell = vector.transfer_read %in[%row, %column], %padding : !matrix, vector<1x1xf32>
      pcf.write_slice %cell into %tile[%y, %x] [1, 1] [1, 1] : vector<1x1xf32> into !tile
      pcf.return
    }
    // ...and read it by columns. This `sync` keeps the next tile from overwriting it too soon.
    pcf.loop sync true scope(#pcf_ext.gpu_thread) count(%side, %side)
      execute[%x: index, %y: index] {
      %row = arith.addi %left, %y : index
      %column = arith.addi %top, %x : index
      %cell = pcf.read_slice %tile[%x, %y] [1, 1] [1, 1] : !tile to vector<1x1xf32>
      vector.transfer_write %cell, %out[%row, %column] : vector<1x1xf32>, !matrix
      pcf.return
    }
    pcf.return
  }
  return
}
