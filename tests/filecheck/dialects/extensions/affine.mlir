// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @linear_indices(
// CHECK-NEXT:   %linear = affine.linearize_index disjoint [%i, %j] by (4, %n) {tag} : index
// CHECK-NEXT:   %unbounded = affine.linearize_index [%i, %j] by (8) : index
// CHECK-NEXT:   %r, %r_1, %r_2 = affine.delinearize_index %i into (%n, 8) : index, index, index
func.func @linear_indices(%n: index, %i: index, %j: index) {
  %linear = affine.linearize_index disjoint [%i, %j] by (4, %n) {tag} : index
  %unbounded = affine.linearize_index [%i, %j] by (8) : index
  %r:3 = affine.delinearize_index %i into (%n, 8) : index, index, index
  return
}

// CHECK-LABEL: func.func @maps(
// CHECK-NEXT:   %low = affine.min affine_map<(d0)[s0] -> ((d0 + s0), 4)> (%i)[%n] {tag}
// CHECK-NEXT:   %high = affine.max affine_map<(d0)[s0] -> ((d0 + (s0 * -1)), 0)> (%i)[%n] {tag}
// CHECK-NEXT:   %next = affine.apply affine_map<(d0) -> ((d0 + 1))> (%i) {tag}
func.func @maps(%n: index, %i: index) {
  %low = affine.min affine_map<(d0)[s0] -> (d0 + s0, 4)>(%i)[%n] {tag}
  %high = affine.max affine_map<(d0)[s0] -> (d0 - s0, 0)>(%i)[%n] {tag}
  %next = affine.apply affine_map<(d0) -> (d0 + 1)>(%i) {tag}
  return
}

// CHECK-LABEL: func.func @semi_affine_maps(
// CHECK-NEXT:   %product = affine.apply affine_map<()[s0, s1] -> ((s0 * s1))> ()[%i, %n]
// CHECK-NEXT:   %parts = affine.apply affine_map<(d0)[s0] -> (((d0 ceildiv s0) + (d0 mod s0)))> (%i)[%n]
func.func @semi_affine_maps(%n: index, %i: index) {
  %product = affine.apply affine_map<()[s0, s1] -> (s0 * s1)>()[%i, %n]
  %parts = affine.apply affine_map<(d0)[s0] -> (d0 ceildiv s0 + d0 mod s0)>(%i)[%n]
  return
}

// CHECK-LABEL: func.func @subscripts(
// CHECK-NEXT:   affine.for %k = 0 to 4 {
// CHECK-NEXT:     %plain = affine.load %m[%k, 0] : memref<4x8xf32>
// CHECK-NEXT:     %mixed = affine.load %m[(%k floordiv 2), (symbol(%i) + 1)] : memref<4x8xf32>
// CHECK-NEXT:     affine.store %mixed, %m[(%k + symbol(%j)), %k] {tag} : memref<4x8xf32>
// CHECK-NEXT:     %row = affine.vector_load %m[symbol(%i), %k] : memref<4x8xf32>, vector<4xf32>
// CHECK-NEXT:     affine.vector_store %row, %m[%k, symbol(%j)] : memref<4x8xf32>, vector<4xf32>
// CHECK-NEXT:   }
func.func @subscripts(%i: index, %j: index, %m: memref<4x8xf32>) {
  affine.for %k = 0 to 4 {
    %plain = affine.load %m[%k, 0] : memref<4x8xf32>
    %mixed = affine.load %m[%k floordiv 2, symbol(%i) + 1] : memref<4x8xf32>
    affine.store %mixed, %m[%k + symbol(%j), %k] {tag} : memref<4x8xf32>
    %row = affine.vector_load %m[symbol(%i), %k] : memref<4x8xf32>, vector<4xf32>
    affine.vector_store %row, %m[%k, symbol(%j)] : memref<4x8xf32>, vector<4xf32>
  }
  return
}

// CHECK-LABEL: func.func @conditions(
// CHECK-NEXT:   "affine.if"(%i, %n) <{condition = affine_set<(d0)[s0] : ((d0 + (s0 * -1)) >= 0, d0 == 0)>}> ({
// CHECK-NEXT:     affine.yield
// CHECK-NEXT:   }, {
// CHECK-NEXT:   }) : (index, index) -> ()
// CHECK-NEXT:   %r = "affine.if"(%i) <{condition = affine_set<(d0) : (d0 >= 0)>}> ({
// CHECK-NEXT:     affine.yield %x : f32
// CHECK-NEXT:   }, {
// CHECK-NEXT:     affine.yield %y : f32
// CHECK-NEXT:   }) {tag} : (index) -> f32
func.func @conditions(%n: index, %i: index, %x: f32, %y: f32) {
  affine.if affine_set<(d0)[s0] : (d0 - s0 >= 0, d0 == 0)>(%i)[%n] {
  }
  %r = affine.if affine_set<(d0) : (d0 >= 0)>(%i) -> f32 {
    affine.yield %x : f32
  } else {
    affine.yield %y : f32
  } {tag}
  return
}

// CHECK-LABEL: func.func @product_of_symbols(
// CHECK-NEXT:   affine.load %m[(symbol(%i) * symbol(%n))] : memref<?xf32>
func.func @product_of_symbols(%m: memref<?xf32>, %i: index, %n: index) {
  %x = "affine.load"(%m, %i, %n) <{map = affine_map<()[s0, s1] -> (s0 * s1)>}> : (memref<?xf32>, index, index) -> f32
  return
}

// CHECK-LABEL: func.func @affine_prefetch(
// CHECK-NEXT:   affine.prefetch %m[(symbol(%n) + 1)], write, locality<1>, data : memref<4xf32>
func.func @affine_prefetch(%n: index, %m: memref<4xf32>) {
  affine.prefetch %m[symbol(%n) + 1], write, locality<1>, data : memref<4xf32>
  return
}

// CHECK-LABEL: func.func @affine_parallel_reductions(
// CHECK-NEXT:   %r0, %r0_1 = "affine.parallel"(%n, %n) <{lowerBoundsMap = affine_map<()[s0] -> (0, (s0 + -2), 1)>, lowerBoundsGroups = dense<[2, 1]> : tensor<2xi32>, upperBoundsMap = affine_map<()[s0] -> (s0, 10, 7)>, upperBoundsGroups = dense<[2, 1]> : tensor<2xi32>, reductions = [0 : i64, 14 : i64], steps = [2 : i64, 3 : i64]}> ({
// CHECK-NEXT:   ^bb0(%i: index, %j: index):
// CHECK-NEXT:     affine.yield %f, %a : f32, i32
// CHECK-NEXT:   }) {tag} : (index, index) -> (f32, i32)
func.func @affine_parallel_reductions(%f: f32, %a: i32, %n: index) {
  %r0:2 = affine.parallel (%i, %j) = (max(0, symbol(%n) - 2), 1) to (min(symbol(%n), 10), 7) step (2, 3) reduce ("addf", "ori") -> (f32, i32) {
    affine.yield %f, %a : f32, i32
  } {tag}
  return
}

// CHECK-LABEL: func.func @affine_parallel_nest(
// CHECK-NEXT:   "affine.parallel"(%n) <{lowerBoundsMap = affine_map<() -> (0)>, lowerBoundsGroups = dense<1> : tensor<1xi32>, upperBoundsMap = affine_map<(d0) -> (d0)>, upperBoundsGroups = dense<1> : tensor<1xi32>, reductions = [], steps = [1 : i64]}> ({
// CHECK-NEXT:   ^bb0(%i: index):
// CHECK-NEXT:     "affine.parallel"(%i, %i, %n) <{lowerBoundsMap = affine_map<(d0) -> (d0)>, lowerBoundsGroups = dense<1> : tensor<1xi32>, upperBoundsMap = affine_map<(d0)[s0] -> ((d0 + s0))>, upperBoundsGroups = dense<1> : tensor<1xi32>, reductions = [], steps = [1 : i64]}> ({
// CHECK-NEXT:     ^bb0(%j: index):
// CHECK-NEXT:       affine.store %f, %m[%i + %j] : memref<4xf32>
// CHECK-NEXT:       affine.yield
// CHECK-NEXT:     }) : (index, index, index) -> ()
// CHECK-NEXT:     affine.yield
// CHECK-NEXT:   }) : (index) -> ()
func.func @affine_parallel_nest(%f: f32, %n: index, %m: memref<4xf32>) {
  affine.parallel (%i) = (0) to (%n) {
    affine.parallel (%j) = (%i) to (%i + symbol(%n)) {
      affine.store %f, %m[%i + %j] : memref<4xf32>
    }
  }
  return
}

// CHECK-LABEL: func.func @affine_transfer(
// CHECK-NEXT:   "affine.dma_start"(%slow, %n, %fast, %tag, %n) {src_map = affine_map<(d0) -> (d0)>, dst_map = affine_map<() -> (0)>, tag_map = affine_map<() -> ()>} :
// CHECK-NEXT:   "affine.dma_wait"(%tag, %n) {tag_map = affine_map<() -> ()>} :
func.func @affine_transfer(%n: index, %slow: memref<4xf32>, %fast: memref<4xf32, 1>, %tag: memref<i32>) {
  affine.dma_start %slow[%n], %fast[0], %tag[], %n : memref<4xf32>, memref<4xf32, 1>, memref<i32>
  affine.dma_wait %tag[], %n : memref<i32>
  return
}
