// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @generic_with_two_results(
// CHECK-NEXT:   %r, %r_1 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} outs(%t1, %t1 : tensor<8xf32>, tensor<8xf32>) attrs =  {tag} {
// CHECK-NEXT:   ^bb0(%p: f32, %q: f32):
// CHECK-NEXT:     linalg.yield %q, %p : f32, f32
// CHECK-NEXT:   } -> (tensor<8xf32>, tensor<8xf32>)
func.func @generic_with_two_results(%t1: tensor<8xf32>) {
  %r:2 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"], tag} outs(%t1, %t1 : tensor<8xf32>, tensor<8xf32>) {
^bb0(%p: f32, %q: f32):
    linalg.yield %q, %p : f32, f32
  } -> (tensor<8xf32>, tensor<8xf32>)
  return
}
