// RUN: xdsl-opt %s -p pcf-fuse-producers 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK < %t

!ref = !pcf.sref<8xf32, sync(#pcf_ext.threads<2>)>

// CHECK-LABEL: @init_and_input
// CHECK-NOT:   linalg
// CHECK:       pcf.generic
// CHECK:         %[[OLD:.*]] = linalg.fill {{.*}} -> tensor<4xf32>
// CHECK:         %[[X:.*]] = linalg.exp {{.*}} -> tensor<4xf32>
// CHECK-NEXT:    linalg.add ins(%[[OLD]], %[[X]]
func.func @init_and_input(%a: tensor<8xf32>, %bias: f32) -> tensor<8xf32> {
  %c4 = arith.constant 4 : index
  %init = linalg.fill ins(%bias : f32) outs(%a : tensor<8xf32>) -> tensor<8xf32>
  %input = linalg.exp ins(%a : tensor<8xf32>) outs(%a : tensor<8xf32>) -> tensor<8xf32>
  %r = pcf.generic scope(#pcf_ext.threads<2>) execute(%ref = %init)[%id: index, %n: index] : (!ref) -> (tensor<8xf32>) {
    %at = arith.muli %id, %c4 : index
    %old = pcf.read_slice %ref[%at] [4] [1] : !ref to tensor<4xf32>
    %x = tensor.extract_slice %input[%at] [4] [1] : tensor<8xf32> to tensor<4xf32>
    %new = linalg.add ins(%old, %x : tensor<4xf32>, tensor<4xf32>) outs(%old : tensor<4xf32>) -> tensor<4xf32>
    pcf.write_slice %new into %ref[%at] [4] [1] : tensor<4xf32> into !ref
    pcf.return
  }
  return %r : tensor<8xf32>
}

// CHECK-LABEL: @read_back
// CHECK:       linalg.fill
// CHECK:       pcf.generic
// REMARK:      remark: 'linalg.fill' is left outside: a pcf.read_slice may overlap an earlier write
func.func @read_back(%a: tensor<8xf32>, %x: tensor<2xf32>, %bias: f32) -> tensor<8xf32> {
  %c4 = arith.constant 4 : index
  %init = linalg.fill ins(%bias : f32) outs(%a : tensor<8xf32>) -> tensor<8xf32>
  %r = pcf.generic scope(#pcf_ext.threads<2>) execute(%ref = %init)[%id: index, %n: index] : (!ref) -> (tensor<8xf32>) {
    %at = arith.muli %id, %c4 : index
    pcf.write_slice %x into %ref[%at] [2] [1] : tensor<2xf32> into !ref
    %mixed = pcf.read_slice %ref[%at] [4] [1] : !ref to tensor<4xf32>
    pcf.write_slice %mixed into %ref[%at] [4] [1] : tensor<4xf32> into !ref
    pcf.return
  }
  return %r : tensor<8xf32>
}
