// RUN: xdsl-opt -p pcf-bufferize %s | filecheck %s
// RUN: xdsl-opt -p 'pcf-bufferize{remarks=true}' %s 2>&1 >/dev/null | filecheck %s --check-prefix=REMARK

!ref = !pcf.sref<8x4xf32, #pcf_ext.threads>
!tile = tensor<2x4xf32>

// CHECK: memref.global{{.*}}constant_0

// A tile is computed in the result, and each worker has its temporary on the stack.
// CHECK-LABEL: @tiles(%x: memref<8x4xf32>) -> memref<8x4xf32>
// CHECK:      %[[RESULT:.*]] = {{.?}}memref.alloc{{.?}}()
// CHECK-NEXT: pcf.generic scope(#pcf_ext.threads)
// CHECK:        %[[SCRATCH:.*]] = {{.?}}memref.alloca{{.?}}()
// CHECK-NEXT:   pcf.loop
// CHECK-NEXT:     execute(%ref = %[[RESULT]])
// CHECK:          %[[TILE:.*]] = memref.subview %[[RESULT]][%at, 0] {{.*}} strided<[4, 1], offset: ?>>
// CHECK-NEXT:     linalg.exp {{.*}} outs(%[[TILE]] :
// CHECK-NEXT:     linalg.sqrt {{.*}} outs(%[[SCRATCH]] :
// CHECK-NEXT:     linalg.add {{.*}} outs(%[[TILE]] :
// CHECK-NEXT:     pcf.return
// CHECK:      func.return %[[RESULT]]
func.func @tiles(%x: tensor<8x4xf32>) -> tensor<8x4xf32> {
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %r = pcf.loop scope(#pcf_ext.threads) count(%c4)
      execute(%ref)[%i: index] : (!ref) -> (tensor<8x4xf32>) {
    %at = arith.muli %i, %c2 : index
    %rows = tensor.extract_slice %x[%at, 0] [2, 4] [1, 1] : tensor<8x4xf32> to !tile
    %e = tensor.empty() : !tile
    %a = linalg.exp ins(%rows : !tile) outs(%e : !tile) -> !tile
    %b = linalg.sqrt ins(%rows : !tile) outs(%e : !tile) -> !tile
    %c = linalg.add ins(%a, %b : !tile, !tile) outs(%e : !tile) -> !tile
    pcf.write_slice %c into %ref[%at, 0] [2, 4] [1, 1] : !tile into !ref
    pcf.return
  }
  return %r : tensor<8x4xf32>
}

// A reference from outside has no known layout.
// CHECK-LABEL: @into_reference
// CHECK-NEXT: %[[VIEW:.*]] = pcf.get_memref %ref[2, 0] [2, 4] [1, 1]
// CHECK-NEXT: linalg.exp ins(%[[VIEW]] : {{.*}}) outs(%[[VIEW]] :
// CHECK-NOT:  pcf.write_slice
func.func @into_reference(%ref: !ref) {
  %old = pcf.read_slice %ref[2, 0] [2, 4] [1, 1] : !ref to !tile
  %new = linalg.exp ins(%old : !tile) outs(%old : !tile) -> !tile
  pcf.write_slice %new into %ref[2, 0] [2, 4] [1, 1] : !tile into !ref
  return
}

// A constant is copied before it is written, and the copy is freed.
// CHECK-LABEL: @constant
// CHECK:      %[[GLOBAL:.*]] = memref.get_global @constant_0
// CHECK-NEXT: %[[COPY:.*]] = {{.?}}memref.alloc{{.?}}()
// CHECK-NEXT: memref.copy{{.*}}%[[GLOBAL]], %[[COPY]]
// CHECK-NEXT: memref.store %x, %[[COPY]][%i]
// CHECK-NEXT: memref.load %[[COPY]][%j]
// CHECK-NEXT: memref.dealloc %[[COPY]]
// REMARK: remark: 'tensor.insert' copies operand 1: it is a constant
// REMARK-NOT: remark
func.func @constant(%x: i32, %i: index, %j: index) -> i32 {
  %k = arith.constant dense<[1, 2]> : tensor<2xi32>
  %t = tensor.insert %x into %k[%i] : tensor<2xi32>
  %r = tensor.extract %t[%j] : tensor<2xi32>
  return %r : i32
}
