// RUN: xdsl-opt %s -p pcf-tile-copies | filecheck %s

// CHECK-LABEL: @large
// CHECK:       pcf.loop scope(#pcf_ext.threads)
// CHECK:         memref.copy{{.*}}memref<16x1024xf32, strided
func.func @large(%a: memref<1024x1024xf32>) -> memref<1024x1024xf32> {
  %b = memref.alloc() : memref<1024x1024xf32>
  memref.copy %a, %b : memref<1024x1024xf32> to memref<1024x1024xf32>
  return %b : memref<1024x1024xf32>
}

// CHECK-LABEL: @may_overlap
// CHECK-NOT:   pcf.loop
func.func @may_overlap(%a: memref<1024x1024xf32>, %b: memref<1024x1024xf32>) {
  memref.copy %a, %b : memref<1024x1024xf32> to memref<1024x1024xf32>
  return
}
