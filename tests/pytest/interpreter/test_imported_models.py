"""Forms that the importers of ONNX and JAX make."""

import numpy as np
from interpreting import run


def test_a_pad_by_amounts_that_are_all_dynamic_may_leave_a_dimension_as_it_is():
    body = """%p = tensor.pad %x low[%c0, %c1] high[%c0, %c2] {
      ^bb0(%i: index, %j: index):
        tensor.yield %k7 : i64
      } : tensor<1x2xi64> to tensor<1x5xi64>
      return %p : tensor<1x5xi64>"""
    padded = run(body, "%x: tensor<1x2xi64>", "tensor<1x5xi64>", np.array([[1, 2]]))
    assert padded.tolist() == [[7, 1, 2, 7, 7]]
