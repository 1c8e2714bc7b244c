// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @building(
// CHECK-NEXT:   %square = vector.shape_cast %v : vector<4xf32> to vector<2x2xf32>
// CHECK-NEXT:   %counting = vector.step : vector<4xindex>
// CHECK-NEXT:   %pair = vector.from_elements %x, %y : vector<2xf32>
func.func @building(%x: f32, %y: f32, %v: vector<4xf32>) {
  %square = vector.shape_cast %v : vector<4xf32> to vector<2x2xf32>
  %counting = vector.step : vector<4xindex>
  %pair = vector.from_elements %x, %y : vector<2xf32>
  return
}

// CHECK-LABEL: func.func @printing(
// CHECK-NEXT:   "vector.print"(%a) : (i32) -> ()
// CHECK-NEXT:   vector.print %x : f32 punctuation <comma>
func.func @printing(%a: i32, %x: f32) {
  vector.print %a : i32
  vector.print %x : f32 punctuation <comma>
  return
}

// CHECK-LABEL: func.func @text(
// CHECK-NEXT:   vector.print str "hi\0A"
// CHECK-NEXT:   vector.print punctuation <open>
// CHECK-NEXT:   vector.print{{$}}
func.func @text() {
  vector.print str "hi\n"
  vector.print punctuation <open>
  vector.print
  return
}

// CHECK-LABEL: func.func @reducing(
// CHECK-NEXT:   iterator_types = ["parallel", "reduction"], kind = #vector.kind<add>} %m, %v, %w {tag} : vector<2x4xf32>, vector<4xf32> into vector<2xf32>
// CHECK-NEXT:   vector.multi_reduction <maxnumf>, %m, %x [0, 1] : vector<2x4xf32> to f32
// CHECK-NEXT:   vector.outerproduct %w, %v : vector<2xf32>, vector<4xf32>
// CHECK-NEXT:   vector.outerproduct %v, %x, %v {kind = #vector.kind<mul>} : vector<4xf32>, f32
func.func @reducing(%m: vector<2x4xf32>, %v: vector<4xf32>, %w: vector<2xf32>, %x: f32) {
  %0 = vector.contract {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>], iterator_types = ["parallel", "reduction"]} %m, %v, %w {tag} : vector<2x4xf32>, vector<4xf32> into vector<2xf32>
  %1 = vector.multi_reduction <maxnumf>, %m, %x [0, 1] : vector<2x4xf32> to f32
  %2 = vector.outerproduct %w, %v : vector<2xf32>, vector<4xf32>
  %3 = vector.outerproduct %v, %x, %v {kind = #vector.kind<mul>} : vector<4xf32>, f32
  return
}

// CHECK-LABEL: func.func @moving(
// CHECK-NEXT:   vector.transpose %m, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
// CHECK-NEXT:   vector.to_elements %w : vector<2xf32>
// CHECK-NEXT:   vector.interleave %w, %w : vector<2xf32> -> vector<4xf32>
// CHECK-NEXT:   vector.deinterleave %m : vector<2x4xf32> -> vector<2x2xf32>
// CHECK-NEXT:   vector.vscale
func.func @moving(%m: vector<2x4xf32>, %w: vector<2xf32>) {
  %0 = vector.transpose %m, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
  %1:2 = vector.to_elements %w : vector<2xf32>
  %2 = vector.interleave %w, %w : vector<2xf32> -> vector<4xf32>
  %3:2 = vector.deinterleave %m : vector<2x4xf32> -> vector<2x2xf32>
  %4 = vector.vscale
  return
}

// The peers spell these differently in custom form, so they stay generic.
// CHECK-LABEL: func.func @spelled_two_ways(
// CHECK-NEXT:   "vector.extract_strided_slice"(%m)
// CHECK-NEXT:   "vector.insert_strided_slice"(%w, %m)
// CHECK-NEXT:   "vector.scan"(%m, %w) <{inclusive = true, kind = #vector.kind<add>, reduction_dim = 1 : i64}>
// CHECK-NEXT:   "vector.load"(%b, %i) <{alignment = 8 : i64
// CHECK-NEXT:   "vector.store"(%w, %b, %i) <{alignment = 8 : i64
// CHECK-NEXT:   "vector.maskedload"(%b, %i, %k, %w) <{alignment = 8 : i64}>
func.func @spelled_two_ways(%m: vector<2x4xf32>, %w: vector<2xf32>, %b: memref<8xf32>, %i: index, %k: vector<2xi1>) {
  %0 = "vector.extract_strided_slice"(%m) <{offsets = [1], sizes = [1], strides = [1]}> : (vector<2x4xf32>) -> vector<1x4xf32>
  %1 = "vector.insert_strided_slice"(%w, %m) <{offsets = [1, 2], strides = [1]}> : (vector<2xf32>, vector<2x4xf32>) -> vector<2x4xf32>
  %2:2 = "vector.scan"(%m, %w) <{inclusive = true, kind = #vector.kind<add>, reduction_dim = 1}> : (vector<2x4xf32>, vector<2xf32>) -> (vector<2x4xf32>, vector<2xf32>)
  %3 = "vector.load"(%b, %i) <{alignment = 8}> : (memref<8xf32>, index) -> vector<2xf32>
  "vector.store"(%w, %b, %i) <{alignment = 8}> : (vector<2xf32>, memref<8xf32>, index) -> ()
  %4 = "vector.maskedload"(%b, %i, %k, %w) <{alignment = 8}> : (memref<8xf32>, index, vector<2xi1>, vector<2xf32>) -> vector<2xf32>
  return
}

// CHECK-LABEL: func.func @scattered(
// CHECK-NEXT:   vector.gather %b[%i] [%at], %k, %w : memref<8xf32>, vector<2xi32>, vector<2xi1>, vector<2xf32> into vector<2xf32>
// CHECK-NEXT:   vector.scatter %b[%i] [%at], %k, %w : memref<8xf32>, vector<2xi32>, vector<2xi1>, vector<2xf32>{{$}}
// CHECK-NEXT:   vector.scatter %t[%i] [%at], %k, %w : {{.*}} -> tensor<8xf32>
// CHECK-NEXT:   vector.expandload %b[%i], %k, %w : memref<8xf32>, vector<2xi1>, vector<2xf32> into vector<2xf32>
// CHECK-NEXT:   vector.compressstore %b[%i], %k, %w : memref<8xf32>, vector<2xi1>, vector<2xf32>
func.func @scattered(%b: memref<8xf32>, %t: tensor<8xf32>, %i: index, %at: vector<2xi32>, %k: vector<2xi1>, %w: vector<2xf32>) {
  %0 = vector.gather %b[%i] [%at], %k, %w : memref<8xf32>, vector<2xi32>, vector<2xi1>, vector<2xf32> into vector<2xf32>
  vector.scatter %b[%i] [%at], %k, %w : memref<8xf32>, vector<2xi32>, vector<2xi1>, vector<2xf32>
  %1 = vector.scatter %t[%i] [%at], %k, %w : tensor<8xf32>, vector<2xi32>, vector<2xi1>, vector<2xf32> -> tensor<8xf32>
  %2 = vector.expandload %b[%i], %k, %w : memref<8xf32>, vector<2xi1>, vector<2xf32> into vector<2xf32>
  vector.compressstore %b[%i], %k, %w : memref<8xf32>, vector<2xi1>, vector<2xf32>
  return
}

// CHECK-LABEL: func.func @masking(
// CHECK-NEXT:   %k = vector.constant_mask [1] : vector<2xi1>
// CHECK-NEXT:   vector.mask %k, %w {
// CHECK-NEXT:     %[[READ:.*]] = vector.transfer_read
// CHECK-NEXT:     vector.yield %[[READ]] : vector<2xf32>
// CHECK-NEXT:   } : vector<2xi1> -> (vector<2xf32>)
// CHECK:        } {tag} : vector<2xi1>{{$}}
func.func @masking(%b: memref<8xf32>, %i: index, %x: f32, %w: vector<2xf32>) {
  %k = vector.constant_mask [1] : vector<2xi1>
  %0 = vector.mask %k, %w { vector.transfer_read %b[%i], %x : memref<8xf32>, vector<2xf32> } : vector<2xi1> -> vector<2xf32>
  vector.mask %k { vector.transfer_write %w, %b[%i] : vector<2xf32>, memref<8xf32> } {tag} : vector<2xi1>
  vector.mask %k {} : vector<2xi1>
  return
}

// CHECK-LABEL: func.func @other_ranks(
// CHECK-NEXT:   vector.create_mask %i : vector<i1>
// CHECK-NEXT:   "vector.maskedload"
// CHECK-NEXT:   "vector.maskedstore"
// CHECK-NEXT:   %rows = vector.type_cast %b : memref<2x2xf32> to memref<2xvector<2xf32>>
// CHECK-NEXT:   "vector.load"(%rows, %i)
// CHECK-NEXT:   "vector.store"
func.func @other_ranks(%b: memref<2x2xf32>, %i: index, %k: vector<2x2xi1>, %m: vector<2x2xf32>) {
  %0 = vector.create_mask %i : vector<i1>
  %1 = vector.maskedload %b[%i, %i], %k, %m : memref<2x2xf32>, vector<2x2xi1>, vector<2x2xf32> into vector<2x2xf32>
  vector.maskedstore %b[%i, %i], %k, %m : memref<2x2xf32>, vector<2x2xi1>, vector<2x2xf32>
  %rows = vector.type_cast %b : memref<2x2xf32> to memref<2xvector<2xf32>>
  %2 = vector.load %rows[%i] : memref<2xvector<2xf32>>, vector<2xf32>
  vector.store %2, %rows[%i] : memref<2xvector<2xf32>>, vector<2xf32>
  return
}

// CHECK-LABEL: func.func @transfer_attributes(
// CHECK-NEXT:   vector.transfer_read %b[%i], %x {tag} : memref<8xf32>, vector<2xf32>
// CHECK-NEXT:   vector.transfer_write %0, %b[%i] {tag, in_bounds = [true]}
func.func @transfer_attributes(%b: memref<8xf32>, %i: index, %x: f32) {
  %0 = vector.transfer_read %b[%i], %x {tag} : memref<8xf32>, vector<2xf32>
  vector.transfer_write %0, %b[%i] {in_bounds = [true], tag} : vector<2xf32>, memref<8xf32>
  return
}

// CHECK-LABEL: func.func @masked_broadcast(
// CHECK-NEXT:   vector.transfer_read %b[%i], %x, %k {
func.func @masked_broadcast(%b: memref<8xf32>, %i: index, %x: f32, %k: vector<1xi1>) {
  %0 = vector.transfer_read %b[%i], %x, %k {in_bounds = [true], permutation_map = affine_map<(d0) -> (0)>} : memref<8xf32>, vector<4xf32>
  return
}
