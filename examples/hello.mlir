// The smallest PCF program: the workgroups of a GPU dispatch share out n stores.
//
//   xdsl-opt -p lower-structural-pcf examples/hello.mlir

func.func @fill(%n: index, %value: f32, %out: memref<?xf32>) {
  pcf.loop scope(#iree_codegen.workgroup_scope) count(%n)
    execute[%i: index] {
    memref.store %value, %out[%i] : memref<?xf32>
    pcf.return
  }
  return
}
