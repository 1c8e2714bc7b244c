// RUN: xdsl-opt %s | xdsl-opt | filecheck %s
// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | filecheck %s

!ref = !pcf.sref<?x4xf32, #pcf.sequential>
!view = memref<?x4xf32, strided<[?, ?], offset: ?>>

// CHECK:      util.func private @types(!pcf.sref<f32, #iree_gpu.lane_scope>, !pcf.sref<2x?xi8, sync(#iree_gpu.subgroup_scope)>,
// CHECK-SAME: !pcf.sref<1xi1, #iree_codegen.workgroup_scope<linearize>, "fence">, !pcf.sref<0xindex, sync(#pcf.test_scope)>)
util.func private @types(
  !pcf.sref<f32, #iree_gpu.lane_scope>,
  !pcf.sref<2x?xi8, sync(#iree_gpu.subgroup_scope)>,
  !pcf.sref<1xi1, #iree_codegen.workgroup_scope<linearize>, "fence">,
  !pcf.sref<0xindex, #pcf.test_scope, #pcf.sync_on_return>)

// CHECK-LABEL: util.func public @generic(
util.func public @generic(%buffer: memref<?x4xf32>, %n: index, %done: i1) -> tensor<?x4xf32> {
  // CHECK-NEXT: %tied, %fresh = pcf.generic sync true scope(#pcf.sequential) initialize {
  // CHECK-NEXT:   %new = pcf.alloc(%n) : !pcf.sref<?x4xf32, #pcf.sequential>
  // CHECK-NEXT:   pcf.yield %new, %n : !pcf.sref<?x4xf32, #pcf.sequential>, index
  // CHECK-NEXT: } -> (%scratch: !pcf.sref<?x4xf32, #pcf.sequential>, %size: index)
  // CHECK-NEXT:   execute(%a = %buffer, %b)[%x: index, %y: index, %nx: index, %ny: index]
  // CHECK-NEXT:     : (!pcf.sref<?x4xf32, #pcf.sequential>, !pcf.sref<?x4xf32, #pcf.sequential>)
  // CHECK-NEXT:     -> (memref<?x4xf32>, tensor<?x4xf32>{%n}) {
  // CHECK-NEXT:   pcf.br.cond_return %done ^more(%a : !pcf.sref<?x4xf32, #pcf.sequential>)
  // CHECK-NEXT: ^more(%passed: !pcf.sref<?x4xf32, #pcf.sequential>):
  // CHECK-NEXT:   pcf.br.cond_return %done ^last {rare}
  // CHECK-NEXT: ^last:
  // CHECK-NEXT:   pcf.return
  // CHECK-NEXT: } {note = "kept"}
  %tied, %fresh = pcf.generic sync true scope(#pcf.sequential) initialize {
    %new = pcf.alloc(%n) : !ref
    pcf.yield %new, %n : !ref, index
  } -> (%scratch: !ref, %size: index)
    execute(%a = %buffer, %b)[%x: index, %y: index, %nx: index, %ny: index]
      : (!ref, !ref) -> (memref<?x4xf32>, tensor<?x4xf32>{%n}) {
    pcf.br.cond_return %done ^more(%a : !ref)
  ^more(%passed: !ref):
    pcf.br.cond_return %done ^last {rare}
  ^last:
    pcf.return
  } {note = "kept"}
  // CHECK-NEXT: pcf.generic scope(#pcf.test_scope)
  // CHECK-NEXT:   execute[] {
  pcf.generic sync false scope(#pcf.test_scope) execute[] {
    pcf.return
  }
  // CHECK: util.return %fresh : tensor<?x4xf32>
  util.return %fresh : tensor<?x4xf32>
}

// CHECK-LABEL: util.func private @loop(
util.func private @loop(%buffer: memref<?x4xf32>, %n: index, %done: i1) {
  // CHECK-NEXT: %same = pcf.loop scope(#pcf.sequential) count(%n, %n)
  // CHECK-NEXT:   execute(%ref = %buffer)[%x: index, %y: index]
  %same = pcf.loop scope(#pcf.sequential) count(%n, %n)
    execute(%ref = %buffer)[%x: index, %y: index] : (!ref) -> (memref<?x4xf32>) {
    // CHECK:      %lanes = pcf.read_slice %ref[%x, 0] [1, 3] [1, 1] : !pcf.sref<?x4xf32, #pcf.sequential> to vector<1x4xf32>
    // CHECK-NEXT: pcf.write_slice %lanes into %ref[%y, 0] [1, 2] [1, %n] {tag} : vector<1x4xf32> into !pcf.sref<?x4xf32, #pcf.sequential>
    // CHECK-NEXT: %view = pcf.get_memref %ref[0, 0] [%n, 4] [2, 1] : !pcf.sref<?x4xf32, #pcf.sequential> to memref<?x4xf32, strided<[?, ?], offset: ?>>
    // CHECK-NEXT: %value = iree_codegen.load_from_buffer %view : memref<?x4xf32, strided<[?, ?], offset: ?>> -> tensor<?x4xf32>
    // CHECK-NEXT: iree_codegen.store_to_buffer %value, %buffer : tensor<?x4xf32> into memref<?x4xf32>
    %lanes = pcf.read_slice %ref[%x, 0] [1, 3] [1, 1] : !ref to vector<1x4xf32>
    pcf.write_slice %lanes into %ref[%y, 0] [1, 2] [1, %n] {tag} : vector<1x4xf32> into !ref
    %view = pcf.get_memref %ref[0, 0] [%n, 4] [2, 1] : !ref to !view
    %value = iree_codegen.load_from_buffer %view : !view -> tensor<?x4xf32>
    iree_codegen.store_to_buffer %value, %buffer : tensor<?x4xf32> into memref<?x4xf32>
    pcf.return
  }
  // CHECK:      %id = hal.interface.workgroup.id[1] upper_bound 8 : index
  // CHECK-NEXT: %count = hal.interface.workgroup.count[2] : index
  // CHECK-NEXT: %opaque, %also = util.optimization_barrier %id, %count : index, index
  // CHECK-NEXT: %called = util.call @generic(%buffer, %n, %done) : (memref<?x4xf32>, index, i1) -> tensor<?x4xf32>
  %id = hal.interface.workgroup.id[1] upper_bound 8 : index
  %count = hal.interface.workgroup.count[2] : index
  %opaque, %also = util.optimization_barrier %id, %count : index, index
  %called = util.call @generic(%buffer, %n, %done) : (memref<?x4xf32>, index, i1) -> tensor<?x4xf32>
  // CHECK-NEXT: util.optimization_barrier
  util.optimization_barrier
  util.return
}

// CHECK: attributes {mappings = [#iree_codegen.workgroup_mapping<y>, #iree_codegen.workgroup_mapping<z:2>, #iree_codegen.local_mapping<1>, #iree_gpu.lane_id<0>]}
util.func private @mappings() attributes {mappings = [
  #iree_codegen.workgroup_mapping<y>, #iree_codegen.workgroup_mapping<z:2>,
  #iree_codegen.local_mapping<1>, #iree_gpu.lane_id<0>]}

// CHECK: util.func private @declared(i32, i8 {llvm.signext}) -> (i8 {llvm.zeroext}) attributes {tag}
util.func private @declared(i32, i8 {llvm.signext}) -> (i8 {llvm.zeroext}) attributes {tag}
