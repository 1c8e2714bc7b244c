// RUN: xdsl-opt %s -p 'convert-forall-to-generic-nest{scopes="#iree_gpu.subgroup_scope","#iree_gpu.lane_scope"}' | filecheck %s

// CHECK-LABEL: @permuted
// CHECK:       pcf.generic sync true scope(#iree_gpu.subgroup_scope)
// CHECK:         pcf.generic scope(#iree_gpu.lane_scope)
// CHECK:           %[[CHUNK:.*]] = arith.ceildivui
// CHECK-NEXT:      %[[START:.*]] = arith.muli %{{.*}}, %[[CHUNK]]
// CHECK-NEXT:      arith.addi %[[START]], %[[CHUNK]]
// CHECK-NEXT:      %[[STOP:.*]] = arith.minui
// CHECK-NEXT:      scf.forall (%[[K:.*]]) = (%[[START]]) to (%[[STOP]])
// CHECK-NEXT:        %[[J:.*]], %[[I:.*]] = affine.delinearize_index %[[K]] into (8, 4)
// CHECK-NEXT:        pcf.write_slice %x into %{{.*}}[%[[I]], %[[J]]]
func.func @permuted(%init: tensor<4x8xf32>, %x: tensor<1x1xf32>) -> tensor<4x8xf32> {
  %r = scf.forall (%i, %j) in (4, 8) shared_outs(%out = %init) -> tensor<4x8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %x into %out[%i, %j] [1, 1] [1, 1] : tensor<1x1xf32> into tensor<4x8xf32>
    }
  } {mapping = [#iree_codegen.local_mapping<0>, #iree_codegen.local_mapping<1>]}
  return %r : tensor<4x8xf32>
}
