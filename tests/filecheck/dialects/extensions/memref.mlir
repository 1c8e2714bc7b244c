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
