// RUN: xdsl-opt %s -p canonicalize,cse,dce | filecheck %s

!ref = !pcf.sref<16x16xi32, #pcf.sequential>
!view = memref<?x2xi32, strided<[?, ?], offset: ?>>

// Constant offsets and strides fold; sizes and negative offsets do not.
// CHECK-LABEL: @folds
// CHECK:      pcf.read_slice %ref[3, %i] [%three, 2] [3, -1] {tag}
// CHECK-NEXT: pcf.write_slice %lanes into %ref[%back, 3] [2, 2] [1, 3]
// CHECK-NEXT: pcf.get_memref %ref[3, 3] [%three, 2] [%i, 3]
func.func @folds(%ref: !ref, %i: index) -> !view {
  %three = arith.constant 3 : index
  %back = arith.constant -1 : index
  %lanes = pcf.read_slice %ref[%three, %i] [%three, 2] [%three, %back] {tag} : !ref to vector<4x2xi32>
  pcf.write_slice %lanes into %ref[%back, %three] [2, 2] [1, %three] : vector<4x2xi32> into !ref
  %view = pcf.get_memref %ref[%three, %three] [%three, 2] [%i, %three] : !ref to !view
  return %view : !view
}

// Reads on the two sides of a write or a barrier stay apart, and so do allocations.
// CHECK-LABEL: @effects
// CHECK-NEXT: %one = pcf.alloc
// CHECK-NEXT: %other = pcf.alloc
// CHECK-NEXT: %before = pcf.read_slice %one
// CHECK-NEXT: pcf_ext.barrier
// CHECK-NEXT: %after = pcf.read_slice %one
// CHECK-NEXT: pcf.loop
// CHECK-NEXT: execute
// CHECK-NEXT: pcf.write_slice %before into %other
// CHECK:      %last = pcf.read_slice %one
// CHECK-NEXT: pcf.generic sync true
// CHECK-NOT:  pcf.loop
// CHECK:      func.return %after, %last
func.func @effects(%n: index) -> (vector<1x1xi32>, vector<1x1xi32>) {
  %unused = pcf.alloc() : !ref
  %one = pcf.alloc() : !ref
  %other = pcf.alloc() : !ref
  %before = pcf.read_slice %one[0, 0] [1, 1] [1, 1] : !ref to vector<1x1xi32>
  pcf_ext.barrier scope(#pcf_ext.gpu_thread)
  %after = pcf.read_slice %one[0, 0] [1, 1] [1, 1] : !ref to vector<1x1xi32>
  pcf.loop scope(#pcf.sequential) count(%n) execute[%i: index] {
    pcf.write_slice %before into %other[%i, 0] [1, 1] [1, 1] : vector<1x1xi32> into !ref
    pcf.return
  }
  %last = pcf.read_slice %one[0, 0] [1, 1] [1, 1] : !ref to vector<1x1xi32>
  pcf.generic sync true scope(#pcf_ext.gpu_thread) execute[] {
    pcf.return
  }
  pcf.loop scope(#pcf.sequential) count(%n) execute[%i: index] {
    pcf.return
  }
  return %after, %last : vector<1x1xi32>, vector<1x1xi32>
}
