// RUN: xdsl-opt %s -p fold-forall-into-pcf-loop | filecheck %s

!ref = !pcf.sref<4xf32, #pcf_ext.threads>

// CHECK-LABEL: @tiles_of_tiles
// CHECK:       %[[TILES:.*]] = arith.constant 3 : index
// CHECK-NEXT:  pcf.loop scope(#pcf_ext.threads) count(%n, %[[TILES]])
// CHECK-NEXT:    execute(%[[REF:.*]] = %init)[%[[J:.*]]: index, %[[TILE:.*]]: index]
// CHECK:         %[[I:.*]] = arith.muli %[[TILE]]
// CHECK-NEXT:    %[[AT:.*]] = arith.addi %[[I]], %[[J]]
// CHECK-NEXT:    pcf.write_slice %x into %[[REF]][%[[AT]]] [1] [1] : tensor<1xf32> into !pcf.sref<12xf32
// CHECK-NOT:   scf.forall
func.func @tiles_of_tiles(%init: tensor<12xf32>, %x: tensor<1xf32>, %n: index) -> tensor<12xf32> {
  %r = scf.forall (%i) = (0) to (12) step (4) shared_outs(%out = %init) -> tensor<12xf32> {
    %old = tensor.extract_slice %out[%i] [4] [1] : tensor<12xf32> to tensor<4xf32>
    %new = pcf.loop scope(#pcf_ext.threads) count(%n) execute(%ref = %old)[%j: index] : (!ref) -> (tensor<4xf32>) {
      pcf.write_slice %x into %ref[%j] [1] [1] : tensor<1xf32> into !ref
      pcf.return
    }
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %new into %out[%i] [4] [1] : tensor<4xf32> into tensor<12xf32>
    }
  }
  return %r : tensor<12xf32>
}
