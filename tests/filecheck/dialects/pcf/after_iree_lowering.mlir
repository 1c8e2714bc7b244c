// We read what IREE's own lowering prints.
// REQUIRES: iree-opt
// RUN: timeout 20 iree-opt %s --iree-pcf-resolve-tokens --iree-pcf-convert-sref-to-memref --iree-pcf-lower-structural-pcf -o %t
// RUN: xdsl-opt < %t | iree-opt | diff - %t
// RUN: iree-opt %t --mlir-print-op-generic | xdsl-opt --print-op-generic | iree-opt | diff - %t

!shared = !pcf.sref<8xf32, #iree_gpu.subgroup_scope>
util.func public @kernel(%n: index, %v: vector<4xf32>, %t: tensor<2xf32>) {
  pcf.loop scope(#iree_codegen.workgroup_scope<linearize>) count(%n, %n, %n)
    execute[%x: index, %y: index, %z: index] {
    pcf.generic sync true scope(#iree_gpu.subgroup_scope) initialize {
      %new = pcf.alloc() : !shared
      pcf.yield %new : !shared
    } -> (%shared: !shared) execute[%id: index, %count: index] {
      pcf.loop scope(#iree_gpu.lane_scope) count(%n) execute[%lane: index] {
        pcf.write_slice %v into %shared[%lane] [3] [1] : vector<4xf32> into !shared
        pcf.write_slice %t into %shared[%id] [2] [1] : tensor<2xf32> into !shared
        pcf.return
      }
      pcf.return
    }
    pcf.return
  }
  util.return
}
