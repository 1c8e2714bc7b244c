// RUN: xdsl-opt %s -p pcf-fuse-consumers 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK < %t
// RUN: xdsl-opt %s -p 'pcf-fuse-consumers{assume-covered=true}' | filecheck %s --check-prefix=PROMISED

!ref = !pcf.sref<8xf32, #pcf_ext.threads>

// CHECK-LABEL: @covered
// CHECK:       %[[R:.*]] = pcf.loop
// CHECK:         %[[TILE:.*]] = linalg.exp ins(%x : tensor<2xf32>)
// CHECK-NEXT:    pcf.write_slice %[[TILE]] into %{{.*}}[%at] [2] [1]
// CHECK-NEXT:    pcf.return
// CHECK-NEXT:  }
// CHECK-NEXT:  return %[[R]]
func.func @covered(%a: tensor<8xf32>) -> tensor<8xf32> {
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %t = pcf.loop scope(#pcf_ext.threads) count(%c4) execute(%ref)[%i: index] : (!ref) -> (tensor<8xf32>) {
    %at = arith.muli %i, %c2 : index
    %x = tensor.extract_slice %a[%at] [2] [1] : tensor<8xf32> to tensor<2xf32>
    pcf.write_slice %x into %ref[%at] [2] [1] : tensor<2xf32> into !ref
    pcf.return
  }
  %r = linalg.exp ins(%t : tensor<8xf32>) outs(%a : tensor<8xf32>) -> tensor<8xf32>
  return %r : tensor<8xf32>
}

// CHECK-LABEL:    @unknown_count
// CHECK:          pcf.return
// CHECK:          linalg.exp
// REMARK:         remark: 'linalg.exp' is left outside: it cannot be shown that the writes of the 'pcf.loop' cover
// PROMISED-LABEL: @unknown_count
// PROMISED:       linalg.exp
// PROMISED:       pcf.return
func.func @unknown_count(%a: tensor<8xf32>, %n: index) -> tensor<8xf32> {
  %t = pcf.loop scope(#pcf_ext.threads) count(%n) execute(%ref)[%i: index] : (!ref) -> (tensor<8xf32>) {
    %x = tensor.extract_slice %a[%i] [1] [1] : tensor<8xf32> to tensor<1xf32>
    pcf.write_slice %x into %ref[%i] [1] [1] : tensor<1xf32> into !ref
    pcf.return
  }
  %r = linalg.exp ins(%t : tensor<8xf32>) outs(%a : tensor<8xf32>) -> tensor<8xf32>
  return %r : tensor<8xf32>
}

!matrix = !pcf.sref<4x2xf32, #pcf_ext.threads>

// CHECK-LABEL: @collapse
// CHECK:       pcf.generic
// CHECK:         %[[ROW:.*]] = tensor.collapse_shape %row
// CHECK:         pcf.write_slice %[[ROW]] into %{{.*}} [2] [1] : tensor<2xf32> into !pcf.sref<8xf32
// CHECK-NOT:   tensor.collapse_shape
func.func @collapse(%row: tensor<1x2xf32>) -> tensor<8xf32> {
  %t = pcf.generic scope(#pcf_ext.threads) execute(%ref)[%id: index, %n: index] : (!matrix) -> (tensor<4x2xf32>) {
    pcf.write_slice %row into %ref[%id, 0] [1, 2] [1, 1] : tensor<1x2xf32> into !matrix
    pcf.return
  }
  %r = tensor.collapse_shape %t [[0, 1]] : tensor<4x2xf32> into tensor<8xf32>
  return %r : tensor<8xf32>
}
