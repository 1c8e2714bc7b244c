// The forall only runs a pcf.loop, so the two can be one loop of 3 x 4 iterations.
//
//   pcf-opt -p fold-forall-into-pcf-loop examples/fusion/fold.mlir

!ref = !pcf.sref<4xf32, sync(#pcf_ext.threads)>
func.func @repeat(%init: tensor<12xf32>, %x: tensor<1xf32>) -> tensor<12xf32> {
  %four = arith.constant 4 : index
  %all = scf.forall (%i) = (0) to (12) step (4) shared_outs(%out = %init) -> tensor<12xf32> {
    %old = tensor.extract_slice %out[%i] [4] [1] : tensor<12xf32> to tensor<4xf32>
    %new = pcf.loop scope(#pcf_ext.threads) count(%four)
      execute(%ref = %old)[%j: index] : (!ref) -> (tensor<4xf32>) {
      pcf.write_slice %x into %ref[%j] [1] [1] : tensor<1xf32> into !ref
      pcf.return
    }
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %new into %out[%i] [4] [1] : tensor<4xf32> into tensor<12xf32>
    }
  }
  return %all : tensor<12xf32>
}
