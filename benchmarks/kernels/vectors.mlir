!matrix = memref<512x512xf32>

func.func @contract(%a: !matrix, %b: !matrix, %c: !matrix) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %n = arith.constant 512 : index
  %pad = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : vector<4x16xf32>
  scf.forall (%i, %j) = (0, 0) to (512, 512) step (4, 16) {
    %tile = scf.for %k = %c0 to %n step %c4 iter_args(%sums = %zeros) -> vector<4x16xf32> {
      %lhs = vector.transfer_read %a[%i, %k], %pad {in_bounds = [true, true]} : !matrix, vector<4x4xf32>
      %rhs = vector.transfer_read %b[%k, %j], %pad {in_bounds = [true, true]} : !matrix, vector<4x16xf32>
      %next = vector.contract {
        indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
        iterator_types = ["parallel", "parallel", "reduction"]
      } %lhs, %rhs, %sums : vector<4x4xf32>, vector<4x16xf32> into vector<4x16xf32>
      scf.yield %next : vector<4x16xf32>
    }
    vector.transfer_write %tile, %c[%i, %j] {in_bounds = [true, true]} : vector<4x16xf32>, !matrix
  }
  return
}

func.func @transpose(%a: !matrix, %b: !matrix, %c: !matrix) {
  %pad = arith.constant 0.0 : f32
  scf.forall (%i, %j) = (0, 0) to (512, 512) step (8, 8) {
    %tile = vector.transfer_read %a[%i, %j], %pad
      {in_bounds = [true, true], permutation_map = affine_map<(i, j) -> (j, i)>} : !matrix, vector<8x8xf32>
    vector.transfer_write %tile, %c[%j, %i] {in_bounds = [true, true]} : vector<8x8xf32>, !matrix
  }
  return
}

func.func @shared_loop(%a: !matrix, %b: !matrix, %c: !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 512 : index
  omp.parallel {
    omp.wsloop {
      omp.loop_nest (%i, %j) : index = (%c0, %c0) to (%n, %n) step (%c1, %c1) collapse(2) {
        %x = memref.load %a[%i, %j] : !matrix
        %y = memref.load %b[%i, %j] : !matrix
        %product = arith.mulf %x, %y : f32
        memref.store %product, %c[%i, %j] : !matrix
        omp.yield
      }
    }
    omp.terminator
  }
  return
}
