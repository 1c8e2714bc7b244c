// The write of %t can move into the forall, so that %t is never made.
//
//   pcf-opt -p pcf-fuse-writes examples/fusion/write.mlir

!ref = !pcf.sref<32xf32, #pcf.sequential>
func.func @repeat(%init: tensor<8xf32>, %x: tensor<2xf32>, %dest: !ref) {
  %t = scf.forall (%i) = (0) to (8) step (2) shared_outs(%out = %init) -> tensor<8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %x into %out[%i] [2] [1] : tensor<2xf32> into tensor<8xf32>
    }
  }
  pcf.write_slice %t into %dest[16] [8] [1] : tensor<8xf32> into !ref
  return
}
