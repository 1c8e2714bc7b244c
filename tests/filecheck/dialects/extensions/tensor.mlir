// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @tensor_bitcast(
// CHECK-NEXT:   %r0 = tensor.bitcast %t : tensor<4xf32> to tensor<4xi32>
func.func @tensor_bitcast(%t: tensor<4xf32>) {
  %r0 = tensor.bitcast %t : tensor<4xf32> to tensor<4xi32>
  return
}

// CHECK-LABEL: func.func @tensor_bitcast_unranked(
// CHECK-NEXT:   %r0 = tensor.bitcast %ut : tensor<*xf32> to tensor<*xi32>
func.func @tensor_bitcast_unranked(%ut: tensor<*xf32>) {
  %r0 = tensor.bitcast %ut : tensor<*xf32> to tensor<*xi32>
  return
}

// CHECK-LABEL: func.func @tensor_rank(
// CHECK-NEXT:   %r0 = tensor.rank %ut : tensor<*xf32>
func.func @tensor_rank(%ut: tensor<*xf32>) {
  %r0 = tensor.rank %ut : tensor<*xf32>
  return
}

// CHECK-LABEL: func.func @tensor_generate(
// CHECK-NEXT:   %r0 = tensor.generate %n {
// CHECK-NEXT:   ^bb0(%i: index, %j: index):
// CHECK-NEXT:     tensor.yield %f : f32
// CHECK-NEXT:   } {tag} : tensor<?x3xf32>
func.func @tensor_generate(%f: f32, %n: index) {
  %r0 = tensor.generate %n {
  ^bb0(%i: index, %j: index):
    tensor.yield %f : f32
  } {tag} : tensor<?x3xf32>
  return
}

// CHECK-LABEL: func.func @tensor_gather(
// CHECK-NEXT:   %r0 = tensor.gather %tt[%ix] gather_dims([0]) unique : (tensor<4x5xf32>, tensor<3x1xindex>) -> tensor<3x1x5xf32>
func.func @tensor_gather(%tt: tensor<4x5xf32>, %ix: tensor<3x1xindex>) {
  %r0 = tensor.gather %tt[%ix] gather_dims([0]) unique : (tensor<4x5xf32>, tensor<3x1xindex>) -> tensor<3x1x5xf32>
  return
}

// CHECK-LABEL: func.func @tensor_scatter(
// CHECK-NEXT:   %u = tensor.empty() : tensor<3x5xf32>
// CHECK-NEXT:   %r0 = tensor.scatter %u into %tt[%ix] scatter_dims([0]) unique : (tensor<3x5xf32>, tensor<4x5xf32>, tensor<3x1xindex>) -> tensor<4x5xf32>
func.func @tensor_scatter(%tt: tensor<4x5xf32>, %ix: tensor<3x1xindex>) {
  %u = tensor.empty() : tensor<3x5xf32>
  %r0 = tensor.scatter %u into %tt[%ix] scatter_dims([0]) unique : (tensor<3x5xf32>, tensor<4x5xf32>, tensor<3x1xindex>) -> tensor<4x5xf32>
  return
}

// CHECK-LABEL: func.func @tensor_reshape_dynamic(
// CHECK-NEXT:   %r0 = tensor.reshape %dt(%sh) {tag} : (tensor<?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
func.func @tensor_reshape_dynamic(%dt: tensor<?xf32>, %sh: tensor<2xindex>) {
  %r0 = tensor.reshape %dt(%sh) {tag} : (tensor<?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
  return
}

// CHECK-LABEL: func.func @tensor_reshape_unranked(
// CHECK-NEXT:   %r0 = tensor.reshape %ut(%sh) : (tensor<*xf32>, tensor<2xindex>) -> tensor<2x2xf32>
func.func @tensor_reshape_unranked(%ut: tensor<*xf32>, %sh: tensor<2xindex>) {
  %r0 = tensor.reshape %ut(%sh) : (tensor<*xf32>, tensor<2xindex>) -> tensor<2x2xf32>
  return
}

// CHECK-LABEL: func.func @tensor_reshape_to_unranked(
// CHECK-NEXT:   %s = tensor.empty(%n) : tensor<?xi32>
// CHECK-NEXT:   %r0 = tensor.reshape %t(%s) : (tensor<4xf32>, tensor<?xi32>) -> tensor<*xf32>
func.func @tensor_reshape_to_unranked(%n: index, %t: tensor<4xf32>) {
  %s = tensor.empty(%n) : tensor<?xi32>
  %r0 = tensor.reshape %t(%s) : (tensor<4xf32>, tensor<?xi32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: func.func @tensor_pad_to_a_static_size(
// CHECK-NEXT:   %r0 = tensor.pad %t nofold low[%n] high[1] {
// CHECK-NEXT:   ^bb0(%i: index):
// CHECK-NEXT:     tensor.yield %f : f32
// CHECK-NEXT:   } {tag} : tensor<4xf32> to tensor<8xf32>
func.func @tensor_pad_to_a_static_size(%f: f32, %n: index, %t: tensor<4xf32>) {
  %r0 = tensor.pad %t nofold low[%n] high[1] {
  ^bb0(%i: index):
    tensor.yield %f : f32
  } {tag} : tensor<4xf32> to tensor<8xf32>
  return
}

// CHECK-LABEL: func.func @tensor_pad_a_dynamic_size(
// CHECK-NEXT:   %r0 = tensor.pad %dt low[0] high[%n] {
// CHECK-NEXT:   ^bb0(%i: index):
// CHECK-NEXT:     tensor.yield %f : f32
// CHECK-NEXT:   } : tensor<?xf32> to tensor<8xf32>
func.func @tensor_pad_a_dynamic_size(%f: f32, %n: index, %dt: tensor<?xf32>) {
  %r0 = tensor.pad %dt low[0] high[%n] {
  ^bb0(%i: index):
    tensor.yield %f : f32
  } : tensor<?xf32> to tensor<8xf32>
  return
}

// CHECK-LABEL: func.func @tensor_empty_with_attributes(
// CHECK-NEXT:   %r0 = tensor.empty(%n) {tag} : tensor<?xf32>
func.func @tensor_empty_with_attributes(%n: index) {
  %r0 = tensor.empty(%n) {tag} : tensor<?xf32>
  return
}

// CHECK-LABEL: func.func @tensor_expand_a_scalar(
// CHECK-NEXT:   %s = tensor.empty() : tensor<f32>
// CHECK-NEXT:   %e = tensor.expand_shape %s [] output_shape [1, 1] : tensor<f32> into tensor<1x1xf32>
func.func @tensor_expand_a_scalar() {
  %s = tensor.empty() : tensor<f32>
  %e = tensor.expand_shape %s [] output_shape [1, 1] : tensor<f32> into tensor<1x1xf32>
  return
}
