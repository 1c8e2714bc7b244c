// RUN: xdsl-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

// CHECK: 'pcf.generic' has 1 results but 0 is_tied flags
util.func @f() {
  "pcf.generic"() <{scope = #pcf.sequential, is_tied = [], operandSegmentSizes = array<i32: 0, 0>}> ({}, {
  ^bb0(%ref: !pcf.sref<4xi32, #pcf.sequential>):
    pcf.return
  }) : () -> memref<4xi32>
  util.return
}

// -----

// CHECK: 'pcf.generic' has 1 tied results but 0 inits
util.func @f() {
  "pcf.generic"() <{scope = #pcf.sequential, is_tied = [true], operandSegmentSizes = array<i32: 0, 0>}> ({}, {
  ^bb0(%ref: !pcf.sref<4xi32, #pcf.sequential>):
    pcf.return
  }) : () -> memref<4xi32>
  util.return
}

// -----

// CHECK: 'pcf.generic' ties a result of type tensor<4xi32> to an init of memref<4xi32>
util.func @f(%m: memref<4xi32>) {
  "pcf.generic"(%m) <{scope = #pcf.sequential, is_tied = [true], operandSegmentSizes = array<i32: 1, 0>}> ({}, {
  ^bb0(%ref: !pcf.sref<4xi32, #pcf.sequential>):
    pcf.return
  }) : (memref<4xi32>) -> tensor<4xi32>
  util.return
}

// -----

// CHECK: 'pcf.generic' expected 0 dynamic sizes for its untied results, but got 1
util.func @f(%n: index) {
  "pcf.generic"(%n) <{scope = #pcf.sequential, is_tied = [false], operandSegmentSizes = array<i32: 0, 1>}> ({}, {
  ^bb0(%ref: !pcf.sref<4xi32, #pcf.sequential>):
    pcf.return
  }) : (index) -> memref<4xi32>
  util.return
}

// -----

// CHECK: 'pcf.generic' has 1 body arguments, but needs 0 leading ones, 0 references and 2 indices
util.func @f() {
  "pcf.generic"() <{scope = #pcf.sequential, num_index_args = 2, operandSegmentSizes = array<i32: 0, 0>}> ({}, {
  ^bb0(%id: index):
    pcf.return
  }) : () -> ()
  util.return
}

// -----

// CHECK: 'pcf.generic' cannot have -1 leading arguments
util.func @f() {
  "pcf.generic"() <{scope = #pcf.sequential, num_leading_args = -1, operandSegmentSizes = array<i32: 0, 0>}> ({}, {
  ^bb0():
    pcf.return
  }) : () -> ()
  util.return
}

// -----

// CHECK: 'pcf.generic' needs a body with at least one block
util.func @f() {
  "pcf.generic"() <{scope = #pcf.sequential, operandSegmentSizes = array<i32: 0, 0>}> ({}, {}) : () -> ()
  util.return
}

// -----

// CHECK: must be a !pcf.sref with scope #pcf.sequential
util.func @f() {
  pcf.generic scope(#pcf.sequential) execute(%ref)[] : (!pcf.sref<4xi32, #iree_gpu.lane_scope>) -> (memref<4xi32>) { pcf.return }
  util.return
}

// -----

// CHECK: of type memref<4xi32> must be a !pcf.sref
util.func @f() {
  pcf.generic scope(#pcf.sequential) execute(%ref)[] : (memref<4xi32>) -> (memref<4xi32>) { pcf.return }
  util.return
}

// -----

// CHECK: must sync on return or have no sync scope
util.func @f() {
  pcf.generic scope(#pcf.sequential) execute(%ref)[] : (!pcf.sref<4xi32, #pcf.sequential, "fence">) -> (memref<4xi32>) { pcf.return }
  util.return
}

// -----

// CHECK: has a shape mismatch with its result, memref<5xi32>
util.func @f() {
  pcf.generic scope(#pcf.sequential) execute(%ref)[] : (!pcf.sref<4xi32, #pcf.sequential>) -> (memref<5xi32>) { pcf.return }
  util.return
}

// -----

// CHECK: has an element type mismatch with its result, tensor<4xi8>
util.func @f() {
  pcf.generic scope(#pcf.sequential) execute(%ref)[] : (!pcf.sref<4xi32, #pcf.sequential>) -> (tensor<4xi8>) { pcf.return }
  util.return
}

// -----

// CHECK: 'pcf.generic' needs ids and counts in pairs, not 1 index arguments
util.func @f() {
  pcf.generic scope(#pcf.sequential) execute[%id: index] { pcf.return }
  util.return
}

// -----

// CHECK: 'pcf.generic' expected ids of type index, not i32
util.func @f() {
  pcf.generic scope(#pcf.sequential) execute[%id: i32, %count: i32] { pcf.return }
  util.return
}

// -----

// CHECK: 'pcf.generic' initializer yields [index], but the body's leading arguments are [i32]
util.func @f(%n: index) {
  pcf.generic scope(#pcf.sequential) initialize { pcf.yield %n : index } -> (%x: i32) execute[] { pcf.return }
  util.return
}

// -----

// CHECK: 'pcf.generic' needs its initializer to end in pcf.yield
util.func @f() {
  pcf.generic scope(#pcf.sequential) initialize { pcf.return } execute[] { pcf.return }
  util.return
}

// -----

// CHECK: 'pcf.generic' needs an initializer of one block with no arguments
util.func @f() {
  pcf.generic scope(#pcf.sequential) initialize { cf.br ^b ^b: pcf.yield } execute[] { pcf.return }
  util.return
}

// -----

// CHECK: 'pcf.generic' needs each block of its body to end in a branch or pcf.return
util.func @f() {
  pcf.generic scope(#pcf.sequential) execute[] { pcf.yield }
  util.return
}

// -----

// CHECK: 'pcf.br.cond_return' passes [index] to a block that takes []
util.func @f(%n: index, %c: i1) {
  pcf.generic scope(#pcf.sequential) execute[] { pcf.br.cond_return %c ^b(%n : index) ^b: pcf.return }
  util.return
}

// -----

// CHECK: 'pcf.br.cond_return' expects parent op 'pcf.generic'
util.func @f(%c: i1) {
  pcf.br.cond_return %c ^b
^b:
  util.return
}

// -----

// CHECK: 'pcf.return' expects parent op to be one of 'pcf.generic', 'pcf.loop'
util.func @f() {
  pcf.return
^b:
  util.return
}

// -----

// CHECK: 'pcf.loop' expected at least one iteration count argument
util.func @f() {
  pcf.loop scope(#pcf.sequential) count() execute[] { pcf.return }
  util.return
}

// -----

// CHECK: 'pcf.loop' has 1 body arguments, but needs 0 leading ones, 0 references and 2 indices
util.func @f(%n: index) {
  pcf.loop scope(#pcf.sequential) count(%n, %n) execute[%i: index] { pcf.return }
  util.return
}

// -----

// CHECK: 'pcf.loop' needs its body to end in pcf.return
util.func @f(%n: index) {
  pcf.loop scope(#pcf.sequential) count(%n) execute[%i: index] { llvm.unreachable }
  util.return
}

// -----

// CHECK: 'pcf.alloc' expected 0 dynamic sizes
util.func @f(%n: index) {
  %a = pcf.alloc(%n) : !pcf.sref<4xi32, #pcf.sequential>
  util.return
}

// -----

// CHECK: to have the same rank
util.func @f(%r: !pcf.sref<4xi32, #pcf.sequential>) {
  %v = pcf.read_slice %r[0] [1] [1] : !pcf.sref<4xi32, #pcf.sequential> to vector<1x1xi32>
  util.return
}

// -----

// CHECK: to have the same element type
util.func @f(%r: !pcf.sref<4xi32, #pcf.sequential>) {
  %v = pcf.read_slice %r[0] [1] [1] : !pcf.sref<4xi32, #pcf.sequential> to tensor<1xf32>
  util.return
}

// -----

// CHECK: 'pcf.write_slice' expected 1 strides, not 2
util.func @f(%r: !pcf.sref<4xi32, #pcf.sequential>, %m: memref<4xi32>) {
  pcf.write_slice %m into %r[0] [4] [1, 1] : memref<4xi32> into !pcf.sref<4xi32, #pcf.sequential>
  util.return
}

// -----

// CHECK: 'pcf.write_slice' cannot have negative offsets
util.func @f(%r: !pcf.sref<4xi32, #pcf.sequential>, %m: memref<4xi32>) {
  pcf.write_slice %m into %r[-1] [4] [1] : memref<4xi32> into !pcf.sref<4xi32, #pcf.sequential>
  util.return
}

// -----

// CHECK: dynamic position markers (0) in the offsets of 'pcf.read_slice'
util.func @f(%r: !pcf.sref<4xi32, #pcf.sequential>, %n: index) {
  %v = "pcf.read_slice"(%r, %n) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>, static_offsets = array<i64: 0>, static_sizes = array<i64: 1>, static_strides = array<i64: 1>}> : (!pcf.sref<4xi32, #pcf.sequential>, index) -> vector<1xi32>
  util.return
}

// -----

// CHECK: must have the layout strided<[?], offset: ?>
util.func @f(%r: !pcf.sref<4xi32, #pcf.sequential>) {
  %v = pcf.get_memref %r[0] [4] [1] : !pcf.sref<4xi32, #pcf.sequential> to memref<4xi32>
  util.return
}

// -----

// CHECK: must have no memory space
util.func @f(%r: !pcf.sref<4xi32, #pcf.sequential>) {
  %v = pcf.get_memref %r[0] [4] [1] : !pcf.sref<4xi32, #pcf.sequential> to memref<4xi32, strided<[?], offset: ?>, 3>
  util.return
}

// -----

// CHECK: 'hal.interface.workgroup.id' has dimensions 0, 1 and 2, not 3
util.func @f() {
  %id = hal.interface.workgroup.id[3] : index
  util.return
}

// -----

// CHECK: needs tensor<5xi32> and memref<4xi32> to hold the same elements
util.func @f(%m: memref<4xi32>) {
  %t = iree_codegen.load_from_buffer %m : memref<4xi32> -> tensor<5xi32>
  util.return
}

// -----

// CHECK: 'util.optimization_barrier' results must have the types of its operands
util.func @f(%n: index) {
  %x = "util.optimization_barrier"(%n) : (index) -> i32
  util.return
}

// -----

// CHECK: 'util.call' finds no util.func @g : (index) -> ()
util.func @f(%n: index) {
  util.call @g(%n) : (index) -> ()
  util.return
}

// -----

// CHECK: 'util.return' gives [index], but the function returns []
util.func @f(%n: index) {
  util.return %n : index
^b:
  util.return
}

// -----

// CHECK: 'pcf.generic' has 2 references but 1 types
util.func @f() {
  pcf.generic scope(#pcf.sequential) execute(%a, %b)[] : (!pcf.sref<4xi32, #pcf.sequential>) -> (memref<4xi32>) { pcf.return }
  util.return
}

// -----

// CHECK: 'pcf.generic' result type must be a shaped type
util.func @f() {
  pcf.generic scope(#pcf.sequential) execute(%ref)[] : (!pcf.sref<4xi32, #pcf.sequential>) -> (vector<4xi32>) { pcf.return }
  util.return
}

// -----

// CHECK: 'pcf.generic' expected 1 dynamic dimension operands for type 'memref<?xi32>', but got 0
util.func @f() {
  pcf.generic scope(#pcf.sequential) execute(%ref)[] : (!pcf.sref<4xi32, #pcf.sequential>) -> (memref<?xi32>) { pcf.return }
  util.return
}

// -----

// CHECK: expected a PCF scope, such as #pcf.sequential, not 7 : i64
util.func @f() {
  pcf.generic scope(7) execute[] { pcf.return }
  util.return
}

// -----

// CHECK: #pcf_ext.threads needs 1 to 2147483647 threads, not 0
util.func @f() {
  pcf_ext.barrier scope(#pcf_ext.threads<0>)
  util.return
}
