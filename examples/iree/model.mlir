// Scales each row of a matrix. docs/guides/iree.md has IREE compile it.
func.func @scale(%x: tensor<?x8xf32>, %by: tensor<8xf32>) -> tensor<?x8xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x8xf32>
  %empty = tensor.empty(%rows) : tensor<?x8xf32>
  %wide = linalg.broadcast ins(%by : tensor<8xf32>) outs(%empty : tensor<?x8xf32>) dimensions = [0]
  %y = arith.mulf %x, %wide : tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}
