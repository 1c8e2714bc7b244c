// What lower-structural-pcf builds for each scope.
// RUN: xdsl-opt %s -p lower-structural-pcf,verify-cfg | xdsl-opt | filecheck %s

// CHECK-LABEL: @sequential
// CHECK-NEXT: scf.forall (%y, %x) in (%m, %n) {
// CHECK-NEXT:   %id = arith.constant 0 : index
// CHECK-NEXT:   %count = arith.constant 1 : index
// CHECK-NEXT:   scf.execute_region {
// CHECK-NEXT:     %seed = arith.constant 7 : index
// CHECK-NEXT:     cf.cond_br %done, ^[[RETURN:\w+]], ^first(%seed : index)
// CHECK-NEXT:   ^first(%value: index):
// CHECK-NEXT:     cf.cond_br %done, ^[[RETURN]], ^second
// CHECK-NEXT:   ^second:
// CHECK-NEXT:     scf.yield
// CHECK-NEXT:   ^[[RETURN]]:
// CHECK-NEXT:     scf.yield
// CHECK-NEXT:   } {inner}
// CHECK-NEXT: } {pcf_ext.one_worker, outer}
func.func @sequential(%n: index, %m: index, %done: i1) {
  pcf.loop scope(#pcf.sequential) count(%n, %m) execute[%x: index, %y: index] {
    pcf.generic scope(#pcf.sequential) initialize {
      %seed = arith.constant 7 : index
      pcf.yield %seed : index
    } -> (%given: index) execute[%id: index, %count: index] {
      pcf.br.cond_return %done ^first(%given : index)
    ^first(%value: index):
      pcf.br.cond_return %done ^second
    ^second:
      pcf.return
    } {inner}
    pcf.return
  } {pcf_ext.one_worker, outer}
  return
}

// CHECK-LABEL: @workgroups
// CHECK-NEXT: %[[X:\w+]] = hal.interface.workgroup.id[0]
// CHECK-NEXT: %[[Y:\w+]] = hal.interface.workgroup.id[1]
// CHECK-NEXT: %[[NX:\w+]] = hal.interface.workgroup.count[0]
// CHECK-NEXT: %[[NY:\w+]] = hal.interface.workgroup.count[1]
// CHECK-NEXT: scf.forall (%y, %x) = (%[[Y]], %[[X]]) to (%m, %n) step (%[[NY]], %[[NX]])
func.func @workgroups(%n: index, %m: index) {
  pcf.loop scope(#iree_codegen.workgroup_scope) count(%n, %m) execute[%x: index, %y: index] {
    pcf.return
  }
  return
}

// All three ids are linearized, and the padding id is 0.
// CHECK-LABEL: @linearized
// CHECK:      %[[ID:\w+]] = affine.linearize_index [%2, %1, %0] by (%5, %4, %3)
// CHECK-NEXT: %[[XY:\w+]] = arith.muli %3, %4
// CHECK-NEXT: %[[ALL:\w+]] = arith.muli %[[XY]], %5
// CHECK-NEXT: %[[ZERO:\w+]] = arith.constant 0
// CHECK-NEXT: %[[ONE:\w+]] = arith.constant 1
// CHECK-NEXT: scf.forall (%y, %x) = (%[[ZERO]], %[[ID]]) to (%m, %n) step (%[[ONE]], %[[ALL]])
func.func @linearized(%n: index, %m: index) {
  pcf.loop scope(#iree_codegen.workgroup_scope<linearize>) count(%n, %m)
    execute[%x: index, %y: index] {
    pcf.return
  }
  return
}

// CHECK-LABEL: @subgroups_and_lanes
// CHECK-NEXT: gpu.subgroup_id
// CHECK-NEXT: gpu.num_subgroups
// CHECK-NEXT: scf.execute_region {
// CHECK-NEXT:   gpu.lane_id
// CHECK-NEXT:   gpu.subgroup_size
// CHECK-NEXT:   scf.forall
// CHECK:        scf.yield
// CHECK-NEXT: }
// CHECK-NEXT: gpu.barrier
func.func @subgroups_and_lanes(%n: index) {
  pcf.generic sync true scope(#iree_gpu.subgroup_scope) execute[%id: index, %count: index] {
    pcf.loop scope(#iree_gpu.lane_scope) count(%n) execute[%lane: index] {
      pcf.return
    }
    pcf.return
  }
  return
}

// CHECK-LABEL: @blocks_and_threads
// CHECK:      gpu.block_id
// CHECK:      gpu.grid_dim
// CHECK:      affine.linearize_index [%2, %1] by (%5, %4)
// CHECK:      scf.forall
// CHECK:        gpu.thread_id
// CHECK:        gpu.block_dim
// CHECK:        scf.execute_region {
// CHECK-NEXT:     gpu.barrier
func.func @blocks_and_threads(%n: index) {
  pcf.loop scope(#pcf_ext.gpu_block) count(%n, %n) execute[%x: index, %y: index] {
    pcf.generic scope(#pcf_ext.gpu_thread) execute[%id: index, %count: index] {
      pcf_ext.barrier scope(#pcf_ext.gpu_thread)
      pcf.return
    }
    pcf.return
  }
  return
}

// One team: the initializer comes before it, the inner loop reuses it, and its join is the sync.
// CHECK-LABEL: @threads
// CHECK-NEXT: %seed = arith.constant 7
// CHECK-NEXT: %[[FOUR:\w+]] = arith.constant 4 : i32
// CHECK-NEXT: "omp.parallel"(%[[FOUR]])
// CHECK-NOT:  omp.parallel
// CHECK:        scf.execute_region {
// CHECK-NEXT:     %[[NUM:\w+]] = func.call @omp_get_thread_num()
// CHECK-NEXT:     %[[ID:\w+]] = arith.index_cast %[[NUM]]
// CHECK-NEXT:     %[[SIZE:\w+]] = func.call @omp_get_num_threads()
// CHECK-NEXT:     %[[COUNT:\w+]] = arith.index_cast %[[SIZE]]
// CHECK-NEXT:     scf.forall (%i) = (%[[ID]]) to (%seed) step (%[[COUNT]]) {
// CHECK-NEXT:     }
// CHECK-NEXT:     omp.barrier
// CHECK:        omp.terminator
// CHECK-NOT:  omp.barrier
func.func @threads() {
  pcf.generic sync true scope(#pcf_ext.threads<4>) initialize {
    %seed = arith.constant 7 : index
    pcf.yield %seed : index
  } -> (%n: index) execute[] {
    pcf.loop sync true scope(#pcf_ext.threads<cyclic>) count(%n) execute[%i: index] {
      pcf.return
    }
    pcf.return
  }
  return
}
