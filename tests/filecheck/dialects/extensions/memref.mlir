// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @casts(
// CHECK-NEXT:   %dynamic = "memref.cast"(%m) {tag} : (memref<4x8xf32>) -> memref<?x?xf32, strided<[?, ?], offset: ?>>
// CHECK-NEXT:   %global = "memref.memory_space_cast"(%m) : (memref<4x8xf32>) -> memref<4x8xf32, #gpu.address_space<global>>
// CHECK-NEXT:   %moved = memref.memory_space_cast %u : memref<*xf32> to memref<*xf32, 1 : i64>
// CHECK-NEXT:   %ranked = memref.reinterpret_cast %u to offset: [0], sizes: [%n], strides: [1] : memref<*xf32> to memref<?xf32>
func.func @casts(%n: index, %m: memref<4x8xf32>, %u: memref<*xf32>) {
  %dynamic = memref.cast %m {tag} : memref<4x8xf32> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  %global = memref.memory_space_cast %m : memref<4x8xf32> to memref<4x8xf32, #gpu.address_space<global>>
  %moved = memref.memory_space_cast %u : memref<*xf32> to memref<*xf32, 1>
  %ranked = memref.reinterpret_cast %u to offset: [0], sizes: [%n], strides: [1] : memref<*xf32> to memref<?xf32>
  return
}

// CHECK-LABEL: func.func @copies(
// CHECK-NEXT:   "memref.copy"(%m, %m) {tag} : (memref<4x8xf32>, memref<4x8xf32>) -> ()
// CHECK-NEXT:   memref.copy %m, %d : memref<4x8xf32> to memref<?x?xf32>
// CHECK-NEXT:   memref.copy %u, %m : memref<*xf32> to memref<4x8xf32>
func.func @copies(%m: memref<4x8xf32>, %d: memref<?x?xf32>, %u: memref<*xf32>) {
  memref.copy %m, %m {tag} : memref<4x8xf32> to memref<4x8xf32>
  memref.copy %m, %d : memref<4x8xf32> to memref<?x?xf32>
  memref.copy %u, %m : memref<*xf32> to memref<4x8xf32>
  return
}

// CHECK-LABEL: func.func @queries(
// CHECK-NEXT:   %size = "memref.dim"(%d, %i) {tag} : (memref<?x?xf32>, index) -> index
// CHECK-NEXT:   %two = "memref.rank"(%m) : (memref<4x8xf32>) -> index
// CHECK-NEXT:   %rank = memref.rank %u : memref<*xf32>
// CHECK-NEXT:   %address = "memref.extract_aligned_pointer_as_index"(%m) : (memref<4x8xf32>) -> index
func.func @queries(%i: index, %m: memref<4x8xf32>, %d: memref<?x?xf32>, %u: memref<*xf32>) {
  %size = memref.dim {tag} %d, %i : memref<?x?xf32>
  %two = memref.rank %m : memref<4x8xf32>
  %rank = memref.rank %u : memref<*xf32>
  %address = memref.extract_aligned_pointer_as_index %m : memref<4x8xf32> -> index
  return
}

// CHECK-LABEL: func.func @atomics(
// CHECK-NEXT:   %sum = "memref.atomic_rmw"(%x, %m, %i, %j) <{kind = 0 : i64}> : (f32, memref<4x8xf32>, index, index) -> f32
// CHECK-NEXT:   %bits = "memref.atomic_rmw"(%a, %mi, %i) <{kind = 15 : i64}> : (i32, memref<8xi32>, index) -> i32
func.func @atomics(%i: index, %j: index, %a: i32, %x: f32, %m: memref<4x8xf32>, %mi: memref<8xi32>) {
  %sum = memref.atomic_rmw addf %x, %m[%i, %j] : (f32, memref<4x8xf32>) -> f32
  %bits = memref.atomic_rmw xori %a, %mi[%i] : (i32, memref<8xi32>) -> i32
  return
}

// CHECK-LABEL: "memref.global"() <{constant, initial_value = dense<[1, 2]> : tensor<2xi32>, sym_name = "table", sym_visibility = "private", type = memref<2xi32>}> {tag} : () -> ()
// CHECK-NEXT: "memref.global"() <{initial_value, sym_name = "public_by_default", type = memref<2xf32>}> : () -> ()
// CHECK-NEXT: "memref.global"() <{sym_name = "defined_elsewhere", sym_visibility = "private", type = memref<f32>}> : () -> ()
memref.global "private" constant @table : memref<2xi32> = dense<[1, 2]> {tag}
memref.global @public_by_default : memref<2xf32> = uninitialized
memref.global "private" @defined_elsewhere : memref<f32>

// CHECK-LABEL: func.func @memref_realloc(
// CHECK-NEXT:   %r0 = memref.realloc %m(%n) {tag} : memref<4xf32> to memref<?xf32>
func.func @memref_realloc(%n: index, %m: memref<4xf32>) {
  %r0 = memref.realloc %m(%n) {tag} : memref<4xf32> to memref<?xf32>
  return
}

// CHECK-LABEL: func.func @memref_reshape(
// CHECK-NEXT:   %r0 = memref.reshape %um(%ms) : (memref<*xf32>, memref<2xindex>) -> memref<?x?xf32>
func.func @memref_reshape(%um: memref<*xf32>, %ms: memref<2xindex>) {
  %r0 = memref.reshape %um(%ms) : (memref<*xf32>, memref<2xindex>) -> memref<?x?xf32>
  return
}

// CHECK-LABEL: func.func @memref_transpose(
// CHECK-NEXT:   %r0 = memref.transpose %mm (d0, d1) -> (d1, d0) {tag} : memref<4x5xf32> to memref<5x4xf32, strided<[1, 5]>>
func.func @memref_transpose(%mm: memref<4x5xf32>) {
  %r0 = memref.transpose %mm (i, j) -> (j, i) {tag} : memref<4x5xf32> to memref<5x4xf32, strided<[1, 5]>>
  return
}

// CHECK-LABEL: func.func @memref_prefetch(
// CHECK-NEXT:   memref.prefetch %m[%n], write, locality<0>, instr : memref<4xf32>
// CHECK-NEXT:   memref.prefetch %m[%n], read, locality<3>, data : memref<4xf32>
func.func @memref_prefetch(%n: index, %m: memref<4xf32>) {
  memref.prefetch %m[%n], write, locality<0>, instr : memref<4xf32>
  memref.prefetch %m[%n], read, locality<3>, data : memref<4xf32>
  return
}

// CHECK-LABEL: func.func @memref_generic_atomic_rmw(
// CHECK-NEXT:   %r0 = memref.generic_atomic_rmw %m[%n] : memref<4xf32> {
// CHECK-NEXT:   ^bb0(%x: f32):
// CHECK-NEXT:     %y = arith.addf %x, %f : f32
// CHECK-NEXT:     memref.atomic_yield %y : f32
// CHECK-NEXT:   } {tag}
func.func @memref_generic_atomic_rmw(%f: f32, %n: index, %m: memref<4xf32>) {
  %r0 = memref.generic_atomic_rmw %m[%n] : memref<4xf32> {
  ^bb0(%x: f32):
    %y = arith.addf %x, %f : f32
    memref.atomic_yield %y : f32
  } {tag}
  return
}

// CHECK-LABEL: func.func @memref_distinct_objects(
// CHECK-NEXT:   %r0, %r0_1 = memref.distinct_objects %m, %dm : memref<4xf32>, memref<?xf32>
func.func @memref_distinct_objects(%m: memref<4xf32>, %dm: memref<?xf32>) {
  %r0:2 = memref.distinct_objects %m, %dm : memref<4xf32>, memref<?xf32>
  return
}

// CHECK-LABEL: func.func @space_zero_is_the_default(%m: memref<i32>, %u: memref<*xi32>)
func.func @space_zero_is_the_default(%m: memref<i32, 0>, %u: memref<*xi32, 0 : i32>) {
  %x = memref.load %m[] : memref<i32>
  return
}

// CHECK-LABEL: func.func @memref_transfer(
// CHECK-NEXT:   "memref.dma_start"(%slow, %n, %fast, %n, %n, %tag, %n, %n) :
func.func @memref_transfer(%n: index, %slow: memref<4xf32>, %fast: memref<4xf32, 1>, %tag: memref<i32>) {
  memref.dma_start %slow[%n], %fast[%n], %n, %tag[], %n, %n : memref<4xf32>, memref<4xf32, 1>, memref<i32>
  memref.dma_wait %tag[], %n : memref<i32>
  return
}
