// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @bufferization_to_strided_buffer(
// CHECK-NEXT:   %r0 = bufferization.to_buffer %t read_only {tag} : tensor<4xf32> to memref<4xf32, strided<[?], offset: ?>>
func.func @bufferization_to_strided_buffer(%t: tensor<4xf32>) {
  %r0 = bufferization.to_buffer %t read_only {tag} : tensor<4xf32> to memref<4xf32, strided<[?], offset: ?>>
  return
}

// CHECK-LABEL: func.func @bufferization_to_another_space(
// CHECK-NEXT:   %r0 = bufferization.to_buffer %t : tensor<4xf32> to memref<4xf32, 1 : i64>
func.func @bufferization_to_another_space(%t: tensor<4xf32>) {
  %r0 = bufferization.to_buffer %t : tensor<4xf32> to memref<4xf32, 1>
  return
}

// CHECK-LABEL: func.func @bufferization_from_strided_buffer(
// CHECK-NEXT:   %r0 = bufferization.to_tensor %sm restrict writable : memref<?xf32, strided<[?], offset: ?>> to tensor<?xf32>
func.func @bufferization_from_strided_buffer(%sm: memref<?xf32, strided<[?], offset: ?>>) {
  %r0 = bufferization.to_tensor %sm restrict writable : memref<?xf32, strided<[?], offset: ?>> to tensor<?xf32>
  return
}

// CHECK-LABEL: func.func @bufferization_into_a_dynamic_tensor(
// CHECK-NEXT:   %r0 = bufferization.materialize_in_destination %t in %dt : (tensor<4xf32>, tensor<?xf32>) -> tensor<?xf32>
func.func @bufferization_into_a_dynamic_tensor(%t: tensor<4xf32>, %dt: tensor<?xf32>) {
  %r0 = bufferization.materialize_in_destination %t in %dt : (tensor<4xf32>, tensor<?xf32>) -> tensor<?xf32>
  return
}

// CHECK-LABEL: func.func @bufferization_into_a_strided_buffer(
// CHECK-NEXT:   bufferization.materialize_in_destination %t in restrict writable %sm : (tensor<4xf32>, memref<?xf32, strided<[?], offset: ?>>) -> ()
func.func @bufferization_into_a_strided_buffer(%t: tensor<4xf32>, %sm: memref<?xf32, strided<[?], offset: ?>>) {
  bufferization.materialize_in_destination %t in restrict writable %sm : (tensor<4xf32>, memref<?xf32, strided<[?], offset: ?>>) -> ()
  return
}

// CHECK-LABEL: func.func @bufferization_clone(
// CHECK-NEXT:   %r0 = bufferization.clone %m : memref<4xf32> to memref<?xf32>
func.func @bufferization_clone(%m: memref<4xf32>) {
  %r0 = bufferization.clone %m : memref<4xf32> to memref<?xf32>
  return
}

// CHECK-LABEL: func.func @bufferization_dealloc(
// CHECK-NEXT:   %r0, %r0_1 = bufferization.dealloc (%m, %um : memref<4xf32>, memref<*xf32>) if (%c, %c) retain (%m, %dm : memref<4xf32>, memref<?xf32>) {tag}
func.func @bufferization_dealloc(%c: i1, %m: memref<4xf32>, %dm: memref<?xf32>, %um: memref<*xf32>) {
  %r0:2 = bufferization.dealloc (%m, %um : memref<4xf32>, memref<*xf32>) if (%c, %c) retain (%m, %dm : memref<4xf32>, memref<?xf32>) {tag}
  return
}

// CHECK-LABEL: func.func @bufferization_dealloc_in_part(
// CHECK-NEXT:   bufferization.dealloc (%m : memref<4xf32>) if (%c)
// CHECK-NEXT:   %r0 = bufferization.dealloc retain (%m : memref<4xf32>)
func.func @bufferization_dealloc_in_part(%c: i1, %m: memref<4xf32>) {
  bufferization.dealloc (%m : memref<4xf32>) if (%c)
  %r0 = bufferization.dealloc retain (%m : memref<4xf32>)
  return
}

// CHECK-LABEL: func.func @bufferization_dealloc_tensor(
// CHECK-NEXT:   bufferization.dealloc_tensor %t : tensor<4xf32>
func.func @bufferization_dealloc_tensor(%t: tensor<4xf32>) {
  bufferization.dealloc_tensor %t : tensor<4xf32>
  return
}
