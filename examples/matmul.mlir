// C = A x B on CPU threads, one 4 x 8 tile of C per iteration. Any sizes work.
//
// It shows a result that the loop allocates, a reference to it, and slices whose vectors are
// masked at the matrix's edges.
//
//   xdsl-opt -p lower-pcf examples/matmul.mlir

!matrix = memref<?x?xf32>
!ref = !pcf.sref<?x?xf32, #pcf_ext.threads>

func.func @matmul(%a: !matrix, %b: !matrix) -> !matrix {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %height = arith.constant 4 : index
  %width = arith.constant 8 : index
  %padding = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : vector<4x8xf32>
  %m = memref.dim %a, %c0 : !matrix
  %k = memref.dim %a, %c1 : !matrix
  %n = memref.dim %b, %c1 : !matrix
  %tiles_down = arith.ceildivui %m, %height : index
  %tiles_across = arith.ceildivui %n, %width : index

  // Counts and indices are listed fastest varying first: across, then down.
  // %out has no `= %init`, so the loop allocates the m x n result that it refers to.
  %c = pcf.loop scope(#pcf_ext.threads) count(%tiles_across, %tiles_down)
    execute(%out)[%x: index, %y: index] : (!ref) -> (!matrix{%m, %n}) {
    %row = arith.muli %y, %height : index
    %column = arith.muli %x, %width : index

    %tile = scf.for %p = %c0 to %k step %c1 iter_args(%sum = %zeros) -> (vector<4x8xf32>) {
      %a_column = vector.transfer_read %a[%row, %p], %padding : !matrix, vector<4x1xf32>
      %b_row = vector.transfer_read %b[%p, %column], %padding : !matrix, vector<1x8xf32>
      %left = vector.broadcast %a_column : vector<4x1xf32> to vector<4x8xf32>
      %right = vector.broadcast %b_row : vector<1x8xf32> to vector<4x8xf32>
      %product = arith.mulf %left, %right : vector<4x8xf32>
      %next = arith.addf %sum, %product : vector<4x8xf32>
      scf.yield %next : vector<4x8xf32>
    }

    // At an edge the slice is smaller than the vector, whose other lanes are left out.
    %rows_left = arith.subi %m, %row : index
    %columns_left = arith.subi %n, %column : index
    %rows = arith.minsi %rows_left, %height : index
    %columns = arith.minsi %columns_left, %width : index
    pcf.write_slice %tile into %out[%row, %column] [%rows, %columns] [1, 1]
      : vector<4x8xf32> into !ref
    pcf.return
  }
  return %c : !matrix
}
