// RUN: xdsl-opt -p lower-structural-pcf %s | filecheck %s

// CHECK-LABEL: @generic
// CHECK:      %[[ID:.*]] = {{.?}}gpu.subgroup_id
// CHECK:      scf.execute_region
// CHECK:        cf.cond_br %done, ^[[RETURN:.*]], ^work
// CHECK:        memref.store %{{.*}}, %out[%[[ID]]]
// CHECK:      ^[[RETURN]]:
// CHECK-NEXT:   scf.yield
// CHECK:      gpu.barrier
func.func @generic(%out: memref<?xindex>, %done: i1) {
  pcf.generic sync true scope(#iree_gpu.subgroup_scope) execute[%id: index, %n: index] {
    pcf.br.cond_return %done ^work
  ^work:
    memref.store %n, %out[%id] : memref<?xindex>
    pcf.return
  }
  return
}

// A worker takes every n-th point, from its id on.
// CHECK-LABEL: @loop
// CHECK:      %[[ID:.*]] = {{.?}}gpu.subgroup_id
// CHECK-NEXT: %[[COUNT:.*]] = {{.?}}gpu.num_subgroups
// CHECK-NEXT: scf.forall (%{{.*}}) = (%[[ID]]) to (%n) step (%[[COUNT]])
// CHECK-NOT:  gpu.barrier
func.func @loop(%out: memref<?xindex>, %n: index) {
  pcf.loop scope(#iree_gpu.subgroup_scope) count(%n) execute[%i: index] {
    memref.store %i, %out[%i] : memref<?xindex>
    pcf.return
  }
  return
}

// The initializer runs before the launch, and an inner op shares the team.
// CHECK-LABEL: @threads
// CHECK:      memref.store
// CHECK-NEXT: omp.parallel
// CHECK-NOT:  omp.parallel
// CHECK:      scf.forall
// CHECK:      omp.barrier
func.func @threads(%out: memref<index>, %n: index) {
  pcf.generic scope(#pcf_ext.threads) initialize {
    memref.store %n, %out[] : memref<index>
    pcf.yield %n : index
  } -> (%count: index) execute[] {
    pcf.loop sync true scope(#pcf_ext.threads) count(%count) execute[%i: index] {
      pcf.return
    }
    pcf.return
  }
  return
}
