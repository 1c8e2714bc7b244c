"""The forms of xDSL's tensor ops that xDSL refuses or prints wrongly."""

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.irdl import operand_def, result_def
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pcf_xdsl.dialects.extensions._shapes import (
    ANY_TENSOR,
    verify_compatible,
    verify_reshape,
    verify_same_element,
)
from pcf_xdsl.dialects.extensions._stand_in import StandIn, stand_in_definition
from pcf_xdsl.dialects.extensions._widened import Respelled, Widened
from pcf_xdsl.dialects.extensions.tensor.ops import verify_element_body
from pcf_xdsl.support.mixed import verify_mixed


@stand_in_definition
class EmptyOp(StandIn, tensor.EmptyOp):
    assembly_format = "`(` $dynamic_sizes `)` attr-dict `:` type($tensor)"

    def fits_stock(self) -> bool:
        return not self.attributes


@stand_in_definition
class ReshapeOp(Respelled, tensor.ReshapeOp):
    """A `tensor.reshape` whose source and result may be dynamic or unranked.

    Example:
        ```mlir
        %r0 = tensor.reshape %t(%s) : (tensor<4xf32>, tensor<?xi32>) -> tensor<*xf32>
        ```
    """

    source = operand_def(ANY_TENSOR)
    result = result_def(ANY_TENSOR)  # pyright: ignore[reportAssignmentType]

    assembly_format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        verify_reshape(self.source.type, self.shape.type, self.result.type)


@stand_in_definition
class ExpandShapeOp(Widened, tensor.ExpandShapeOp):
    """A `tensor.expand_shape` whose source may have no dimensions.

    Example:
        ```mlir
        %e = tensor.expand_shape %s [] output_shape [1, 1] : tensor<f32> into tensor<1x1xf32>
        ```
    """

    def verify_(self) -> None:
        source, result = self.src.type, self.result.type
        assert isa(source, TensorType)
        if source.get_shape() or self.reassociation:
            return super().verify_()
        verify_same_element(source, result)
        ones = (1,) * result.get_num_dims()
        if not result.get_shape() == self.static_output_shape.get_values() == ones:
            raise VerifyException("a tensor of no dimensions expands only to sizes of 1")


@stand_in_definition
class PadOp(Widened, tensor.PadOp):
    """A `tensor.pad` whose result type may state a size that is only known at run time.

    Example:
        ```mlir
        %r0 = tensor.pad %dt low[0] high[%n] {
        ^bb0(%i: index):
          tensor.yield %f : f32
        } : tensor<?xf32> to tensor<8xf32>
        ```
    """

    def verify_(self) -> None:
        source, result = self.source.type, self.result.type
        assert isa(source, TensorType)
        verify_mixed(self.static_low, self.low, "low padding")
        verify_mixed(self.static_high, self.high, "high padding")
        lists = self.static_low.get_values(), source.get_shape(), self.static_high.get_values()
        if len({*map(len, lists), result.get_num_dims()}) != 1:
            raise VerifyException("expected padding and a result size for each dimension")
        parts = list(zip(*lists, strict=True))
        sizes = [DYNAMIC_INDEX if DYNAMIC_INDEX in each else sum(each) for each in parts]
        verify_compatible(TensorType(source.element_type, sizes), result)
        # As ONNX's Pad is imported, with its amounts read from a tensor.
        is_all_dynamic = {*lists[0], *lists[2]} == {DYNAMIC_INDEX}
        for each, size, stated in zip(parts, sizes, result.get_shape(), strict=True):
            # MLIR accepts the second case, but xDSL's users rely on its refusal.
            pads_nothing = each == (DYNAMIC_INDEX, stated, DYNAMIC_INDEX) and not is_all_dynamic
            if stated != size and (stated == DYNAMIC_INDEX or pads_nothing):
                raise VerifyException(f"expected the type {TensorType(source.element_type, sizes)}")
        verify_element_body(self.region, result)
