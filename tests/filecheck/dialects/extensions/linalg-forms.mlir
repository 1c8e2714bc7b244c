// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | filecheck %s

#a = affine_map<(i, j, k) -> (k, i)>
#b = affine_map<(i, j, k) -> (j, k)>
#c = affine_map<(i, j, k) -> (i, j)>
#row = affine_map<(i, j) -> (j)>
#flip = affine_map<(i, j) -> (j, i)>
#same = affine_map<(i, j) -> (i, j)>

func.func @products(%m: tensor<4x4xf32>, %bytes: tensor<4x4xi8>, %words: tensor<4x4xi32>) {
  // CHECK: linalg.matmul {cast = #linalg.type_fn<cast_unsigned>, tag} ins(%bytes, %bytes :
  %0 = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>, tag} ins(%bytes, %bytes : tensor<4x4xi8>, tensor<4x4xi8>) outs(%words : tensor<4x4xi32>) -> tensor<4x4xi32>
  // CHECK: linalg.matmul indexing_maps = [affine_map<(d0, d1, d2) -> (d2, d0)>,
  %1 = linalg.matmul indexing_maps = [#a, #b, #c] ins(%m, %m : tensor<4x4xf32>, tensor<4x4xf32>) outs(%m : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK: linalg.contract indexing_maps = [{{.*}}] {tag} ins(%m, %bytes :
  %2 = linalg.contract indexing_maps = [#a, #b, #c] {tag} ins(%m, %bytes : tensor<4x4xf32>, tensor<4x4xi8>) outs(%m : tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

func.func @elementwise(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %s: f32) {
  // CHECK: "linalg.elementwise"(%v, %m, %m) <{{.*}}#linalg.elementwise_kind<sub>
  // CHECK: arith.subf
  %0 = linalg.elementwise kind=#linalg.elementwise_kind<sub> indexing_maps = [#row, #flip, #same] ins(%v, %m : tensor<4xf32>, tensor<4x4xf32>) outs(%m : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK: linalg.map ins(%m, %m : {{.*}}) {tag} (%[[A:.*]]: f32, %[[B:.*]]: f32, %{{.*}}: f32) {
  // CHECK-NEXT: arith.subf %[[A]], %[[B]] fastmath<fast>
  %1 = linalg.map { arith.subf {fastmath = #arith.fastmath<fast>} } ins(%m, %m : tensor<4x4xf32>, tensor<4x4xf32>) outs(%m : tensor<4x4xf32>) {tag}
  // CHECK: linalg.map outs(%m : tensor<4x4xf32>) (%init: f32) {
  %2 = linalg.map outs(%m : tensor<4x4xf32>) (%init: f32) {
    %i = linalg.index 1 : index
    linalg.yield %s : f32
  }
  return
}

func.func @lists(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %w: tensor<4xf64>) {
  // CHECK: dimensions = [1] {tag} (%[[IN:.*]]: f32, %[[INIT:.*]]: f32) {
  // CHECK-NEXT: arith.subf %[[INIT]], %[[IN]]
  %0 = linalg.reduce { arith.subf } ins(%m : tensor<4x4xf32>) outs(%v : tensor<4xf32>) dimensions = [1] {tag}
  // CHECK: linalg.reduce ins(%m, %m : {{.*}}) outs(%v, %w :
  %1:2 = linalg.reduce ins(%m, %m : tensor<4x4xf32>, tensor<4x4xf32>) outs(%v, %w : tensor<4xf32>, tensor<4xf64>) dimensions = [0]
    (%a: f32, %b: f32, %c: f32, %d: f64) {
      linalg.yield %a, %d : f32, f64
    }
  // CHECK: permutation = [1, 0] {tag}
  %2 = linalg.transpose ins(%m : tensor<4x4xf32>) outs(%m : tensor<4x4xf32>) permutation = [1, 0] {tag}
  // CHECK: dimensions = [1] {tag}
  %3 = linalg.broadcast ins(%v : tensor<4xf32>) outs(%m : tensor<4x4xf32>) dimensions = [1] {tag}
  return
}

func.func @composites(%m: tensor<4x4xf32>, %tiles: tensor<?x2x?x2xf32>, %s: f32, %n: index) {
  // CHECK: linalg.softmax {tag} dimension(1) ins(%m : tensor<4x4xf32>) outs(%m : tensor<4x4xf32>) -> tensor<4x4xf32>
  %0 = linalg.softmax {tag} dimension(1) ins(%m : tensor<4x4xf32>) outs(%m : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK: linalg.pack %m padding_value(%s : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [%n, 2] into %tiles {tag} : tensor<4x4xf32> -> tensor<?x2x?x2xf32>
  %1 = linalg.pack %m padding_value(%s : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [%n, 2] into %tiles {tag} : tensor<4x4xf32> -> tensor<?x2x?x2xf32>
  // CHECK: linalg.unpack %tiles inner_dims_pos = [0, 1] inner_tiles = [%n, 2] into %m : tensor<?x2x?x2xf32> -> tensor<4x4xf32>
  %2 = linalg.unpack %tiles inner_dims_pos = [0, 1] inner_tiles = [%n, 2] into %m : tensor<?x2x?x2xf32> -> tensor<4x4xf32>
  return
}
