// RUN: xdsl-opt %s -p map-workgroups-to-threads,verify-cfg | filecheck %s

// CHECK-LABEL: func.func @dispatch
// CHECK:         pcf.loop scope(#pcf_ext.threads)
// CHECK:           pcf.alloc() : !pcf.sref<4xf32, #pcf.sequential>
// CHECK-NEXT:      pcf.loop scope(#pcf.sequential)
// CHECK-NOT:       barrier
func.func @dispatch(%n: index) {
  scf.forall (%group) in (%n) {
    %tile = pcf.alloc() : !pcf.sref<4xf32, #iree_gpu.subgroup_scope>
    pcf.loop sync true scope(#iree_gpu.subgroup_scope) count(%n) execute[%i: index] {
      pcf.return
    }
    gpu.barrier
  } {mapping = [#iree_codegen.workgroup_mapping<x>]}
  return
}
