// Squares, with the first one set to zero. pcf-bufferize copies them once, since the old first
// element is read afterwards: see pcf-bufferize{remarks=true}.
func.func @main() -> (tensor<8xf32>, f32) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %x = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]> : tensor<8xf32>
  %squares = arith.mulf %x, %x : tensor<8xf32>

  %marked = tensor.insert %zero into %squares[%c0] : tensor<8xf32>
  %first = tensor.extract %squares[%c0] : tensor<8xf32>
  return %marked, %first : tensor<8xf32>, f32
}
