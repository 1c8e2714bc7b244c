// RUN: xdsl-opt %s -p 'pcf-choose-layouts{vector-bits=256}' | filecheck %s --check-prefix=LAYOUT
// RUN: xdsl-opt %s -p 'pcf-choose-layouts{vector-bits=256},pcf-transpose-kernels{vector-bits=256}' | filecheck %s --check-prefix=KERNEL

func.func @row_sums(%x: tensor<256x10xf32>, %init: tensor<256xf32>) -> tensor<256xf32> {
  %sums = linalg.reduce {arith.addf} ins(%x : tensor<256x10xf32>) outs(%init : tensor<256xf32>) dimensions = [1]
  return %sums : tensor<256xf32>
}

// LAYOUT: [[COLUMNS:%.*]] = linalg.generic {{.*}} ins(%x : tensor<256x10xf32>) outs({{.*}} : tensor<10x256xf32>)
// LAYOUT: linalg.generic {{.*}} ins([[COLUMNS]] : tensor<10x256xf32>) outs(%init : tensor<256xf32>)

// KERNEL: vector.transpose {{.*}} : vector<8x8xf32> to vector<8x8xf32>
// KERNEL: vector.transpose {{.*}} : vector<8x2xf32> to vector<2x8xf32>
// KERNEL: linalg.generic {{.*}} : tensor<10x256xf32>) outs(%init : tensor<256xf32>)
