// RUN: xdsl-opt %s -p lower-to-llvm,verify-cfg | filecheck %s

// A memref is its fields; those that its type states are constants.
// CHECK-LABEL: llvm.func @element(
// CHECK-SAME:    %{{\w+}}: !llvm.ptr, %[[DATA:\w+]]: !llvm.ptr {llvm.noalias}, %{{\w+}}: i64, %[[ROWS:\w+]]: i64,
// CHECK-SAME:    -> !llvm.struct<(f32, i64)>
// CHECK-NEXT:    %[[STRIDE:\w+]] = llvm.mlir.constant(8{{( : i64)?}}) : i64
// CHECK:         %[[ROW:\w+]] = llvm.mul %{{\w+}}, %[[STRIDE]] overflow<nsw>
// CHECK-NEXT:    %[[AT:\w+]] = llvm.add %[[ROW]], %{{\w+}} overflow<nsw>
// CHECK-NEXT:    llvm.getelementptr inbounds %[[DATA]][%[[AT]]]
// CHECK:         llvm.insertvalue %[[ROWS]]
func.func @element(%m: memref<?x8xf32> {llvm.noalias}, %i: index, %j: index) -> (f32, index) {
  %c0 = arith.constant 0 : index
  %v = memref.load %m[%i, %j] : memref<?x8xf32>
  %rows = memref.dim %m, %c0 : memref<?x8xf32>
  return %v, %rows : f32, index
}

// CHECK-LABEL: llvm.func @flags(
// CHECK:         llvm.add %{{.*}} overflow<nuw>
// CHECK:         llvm.fmul %{{.*}}#llvm.fastmath<contract>
// CHECK:         llvm.cond_br %{{\w+}} weights([9, 1])
// CHECK:         llvm.br {{.*}}loop_annotation
func.func @flags(%a: i32, %x: f32, %c: i1) {
  %sum = arith.addi %a, %a overflow<nuw> : i32
  %square = arith.mulf %x, %x fastmath<contract> : f32
  cf.cond_br %c weights([9, 1]), ^spin, ^done
^spin:
  "cf.br"()[^spin] {loop_annotation = #llvm.loop_annotation<mustProgress = true>} : () -> ()
^done:
  return
}

// A slice of one element is a scalar access with no test.
// CHECK-LABEL: llvm.func @one_lane(
// CHECK-NEXT:    llvm.getelementptr
// CHECK-NEXT:    llvm.load %{{.*}} -> f32
// CHECK-NEXT:    llvm.fneg %{{.*}} : f32
// CHECK-NEXT:    llvm.getelementptr
// CHECK-NEXT:    llvm.store
// CHECK-NEXT:    llvm.return
func.func @one_lane(%m: memref<?xf32>, %i: index, %pad: f32) {
  %c0 = arith.constant 0 : index
  %s = memref.subview %m[%i][1][1] : memref<?xf32> to memref<1xf32, strided<[1], offset: ?>>
  %v = vector.transfer_read %s[%c0], %pad : memref<1xf32, strided<[1], offset: ?>>, vector<1xf32>
  %w = arith.negf %v : vector<1xf32>
  vector.transfer_write %w, %s[%c0] : vector<1xf32>, memref<1xf32, strided<[1], offset: ?>>
  return
}

// The body captures the data pointer alone, and has its own copy of the constant.
// CHECK-LABEL: llvm.func internal @fill.omp.0.body.0(
// CHECK-SAME:    %{{\w+}}: !llvm.ptr {llvm.noalias})
// CHECK-NEXT:    llvm.mlir.constant(7 : i32)
// CHECK-LABEL: llvm.func @fill(
// CHECK:         llvm.call @GOMP_parallel(
func.func @fill(%m: memref<i32> {llvm.noalias}) {
  %seven = arith.constant 7 : i32
  omp.parallel {
    memref.store %seven, %m[] : memref<i32>
    omp.terminator
  }
  return
}
