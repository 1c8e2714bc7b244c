// RUN: xdsl-opt %s -p pcf-relax-floats | filecheck %s --check-prefix=RELAX
// RUN: xdsl-opt %s -p pcf-fuse-elementwise | filecheck %s --check-prefix=FUSE
// RUN: xdsl-opt %s -p 'pcf-group{threads=2 vector-bits=256}' | filecheck %s --check-prefix=GROUP
// RUN: xdsl-opt %s -p 'pcf-group{threads=2},pcf-tile-groups{threads=2}' | filecheck %s --check-prefix=TILES
// RUN: xdsl-opt %s -p 'pcf-contraction-kernels{vector-bits=256}' | filecheck %s --check-prefix=KERNEL
// RUN: xdsl-opt %s -p 'pcf-order-loops{vector-bits=256}' | filecheck %s --check-prefix=ORDER
// RUN: xdsl-opt %s -p pcf-relax-floats,pcf-approximate-math | filecheck %s --check-prefix=MATH
// RUN: xdsl-opt %s -p 'pcf-parallelize{threads=2}' | filecheck %s --check-prefix=ALL
// RUN: xdsl-opt %s -p 'pcf-tile{sizes=100,32}' | filecheck %s --check-prefix=TILE

func.func @layer(%x: tensor<240x64xf32>, %w: tensor<64x96xf32>, %b: tensor<96xf32>) -> tensor<240x96xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<240x96xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<240x96xf32>) -> tensor<240x96xf32>
  %product = linalg.matmul ins(%x, %w : tensor<240x64xf32>, tensor<64x96xf32>) outs(%zeros : tensor<240x96xf32>) -> tensor<240x96xf32>
  %bias = linalg.broadcast ins(%b : tensor<96xf32>) outs(%empty : tensor<240x96xf32>) dimensions = [0]
  %sum = linalg.add ins(%product, %bias : tensor<240x96xf32>, tensor<240x96xf32>) outs(%empty : tensor<240x96xf32>) -> tensor<240x96xf32>
  %y = linalg.tanh ins(%sum : tensor<240x96xf32>) outs(%empty : tensor<240x96xf32>) -> tensor<240x96xf32>
  return %y : tensor<240x96xf32>
}

// RELAX:      arith.mulf {{.*}} fastmath<contract>
// RELAX-NEXT: arith.addf {{.*}} fastmath<reassoc,contract>
// RELAX:      math.tanh {{.*}} fastmath<afn>

// FUSE:      linalg.matmul
// FUSE-NEXT: linalg.generic {{.*}} ins(%product, %b :
// FUSE-NEXT: ^bb0
// FUSE-NEXT:   arith.addf
// FUSE-NEXT:   math.tanh

// GROUP:     scf.execute_region
// GROUP:       linalg.matmul
// GROUP:       linalg.tanh
// GROUP:     } {group}

// TILES:     pcf.loop scope(#pcf_ext.threads)
// TILES:       linalg.fill
// TILES:       linalg.matmul
// TILES:       linalg.tanh
// TILES-NEXT:  pcf.write_slice

// KERNEL-NOT: linalg.matmul
// KERNEL:     tensor.empty() : tensor<64x16xf32>
// KERNEL:     vector.transfer_read {{.*}} tensor<240x96xf32>, vector<16xf32>
// KERNEL:     arith.mulf {{.*}} : vector<16xf32>
// KERNEL:     vector.transfer_write

// ORDER: iterator_types = ["parallel", "reduction", "parallel"]

// MATH-NOT: math.tanh
// MATH:     math.copysign

// ALL:     pcf.loop
// ALL-NOT: pcf.loop
// ALL:     vector.transfer_write
// ALL:     math.copysign

// TILE:      linalg.add
// TILE:      pcf.loop scope(#pcf_ext.threads)
// TILE:        arith.minsi
// TILE:        linalg.tanh ins({{.*}} : tensor<?x32xf32>)
// TILE-NEXT:   pcf.write_slice
