// RUN: xdsl-opt -p 'convert-forall-to-pcf{scope="#pcf_ext.gpu_thread"}' %s | filecheck %s

// Counts start at 0 and list the last loop first. A forall inside is run by one worker.
// CHECK-LABEL: @nest
// CHECK:      %[[COLUMNS:.*]] = arith.constant 3 : index
// CHECK:      pcf.loop sync true scope(#pcf_ext.gpu_thread) count(%[[COLUMNS]], %n)
// CHECK:        arith.muli
// CHECK:        arith.addi
// CHECK:        pcf.loop scope(#pcf.sequential)
func.func @nest(%n: index, %out: memref<?x?x?xindex>) {
  scf.forall (%i, %j) = (0, 1) to (%n, 7) step (1, 2) {
    scf.forall (%k) in (%n) {
      memref.store %k, %out[%i, %j, %k] : memref<?x?x?xindex>
    }
  }
  return
}

// CHECK-LABEL: @shared_output
// CHECK:      execute(%[[REF:.*]] = %init)
// CHECK:        pcf.write_slice %piece into %[[REF]]
func.func @shared_output(%init: tensor<4xf32>, %piece: tensor<1xf32>) -> tensor<4xf32> {
  %r = scf.forall (%i) in (4) shared_outs(%out = %init) -> (tensor<4xf32>) {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %piece into %out[%i] [1] [1] : tensor<1xf32> into tensor<4xf32>
    }
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @other_hardware
// CHECK-NEXT: scf.forall
func.func @other_hardware() {
  scf.forall (%i) in (4) {
  } {mapping = [#gpu.block<x>]}
  return
}
