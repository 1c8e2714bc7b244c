// RUN: xdsl-opt %s -p pcf-fuse-writes 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK < %t

!ref = !pcf.sref<32xf32, #pcf.sequential>

// CHECK-LABEL: @covered
// CHECK:       scf.forall (%i) = (0) to (8) step (2) {
// CHECK:         %[[SCALED:.*]] = arith.muli %i, %{{.*}}
// CHECK-NEXT:    %[[AT:.*]] = arith.addi %base, %[[SCALED]]
// CHECK-NEXT:    pcf.write_slice %x into %dest[%[[AT]]] [2] [3]
// CHECK-NOT:   pcf.write_slice
func.func @covered(%init: tensor<8xf32>, %x: tensor<2xf32>, %dest: !ref, %base: index) {
  %t = scf.forall (%i) = (0) to (8) step (2) shared_outs(%out = %init) -> tensor<8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %x into %out[%i] [2] [1] : tensor<2xf32> into tensor<8xf32>
    }
  }
  pcf.write_slice %t into %dest[%base] [8] [3] : tensor<8xf32> into !ref
  return
}

// CHECK-LABEL: @with_gaps
// CHECK:       pcf.write_slice %t
// REMARK:      remark: 'pcf.write_slice' is left outside: it cannot be shown that the writes of the 'scf.forall' cover
func.func @with_gaps(%init: tensor<8xf32>, %x: tensor<2xf32>, %dest: !ref) {
  %t = scf.forall (%i) = (0) to (8) step (4) shared_outs(%out = %init) -> tensor<8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %x into %out[%i] [2] [1] : tensor<2xf32> into tensor<8xf32>
    }
  }
  pcf.write_slice %t into %dest[0] [8] [1] : tensor<8xf32> into !ref
  return
}
