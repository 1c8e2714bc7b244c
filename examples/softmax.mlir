// The softmax of each row, as five linalg ops on tensors.
#each = affine_map<(row, column) -> (row, column)>
#row = affine_map<(row, column) -> (row)>

func.func @softmax(%x: tensor<256x1024xf32>) -> tensor<256x1024xf32> {
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %rows = tensor.empty() : tensor<256xf32>
  %matrix = tensor.empty() : tensor<256x1024xf32>

  %lowests = linalg.fill ins(%lowest : f32) outs(%rows : tensor<256xf32>) -> tensor<256xf32>
  %max = linalg.reduce { arith.maximumf }
      ins(%x : tensor<256x1024xf32>) outs(%lowests : tensor<256xf32>) dimensions = [1]
  %shifted = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%x, %max : tensor<256x1024xf32>, tensor<256xf32>) outs(%matrix : tensor<256x1024xf32>) {
  ^bb0(%value: f32, %largest: f32, %unused: f32):
    %difference = arith.subf %value, %largest : f32
    linalg.yield %difference : f32
  } -> tensor<256x1024xf32>
  %exp = linalg.exp ins(%shifted : tensor<256x1024xf32>) outs(%matrix : tensor<256x1024xf32>) -> tensor<256x1024xf32>

  %zeros = linalg.fill ins(%zero : f32) outs(%rows : tensor<256xf32>) -> tensor<256xf32>
  %sum = linalg.reduce { arith.addf }
      ins(%exp : tensor<256x1024xf32>) outs(%zeros : tensor<256xf32>) dimensions = [1]
  %result = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%exp, %sum : tensor<256x1024xf32>, tensor<256xf32>) outs(%matrix : tensor<256x1024xf32>) {
  ^bb0(%value: f32, %total: f32, %unused: f32):
    %share = arith.divf %value, %total : f32
    linalg.yield %share : f32
  } -> tensor<256x1024xf32>
  return %result : tensor<256x1024xf32>
}
