"""Writing PCF from Python, inside xDSL's `ImplicitBuilder`."""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager

from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from pcf_xdsl.dialects.pcf.control_flow import GenericOp, LoopOp, ReturnOp, YieldOp
from pcf_xdsl.dialects.pcf.interfaces import ScopeAttr
from pcf_xdsl.dialects.pcf.syntax import Out


@contextmanager
def loop(
    scope: ScopeAttr,
    counts: Sequence[SSAValue | Operation | int],
    outs: Sequence[Out] = (),
    *,
    sync: bool = False,
) -> Generator[LoopOp]:
    """Build a `pcf.loop` whose body is the `with` block, inside an `ImplicitBuilder`.

    Args:
        scope: The workers that share the iterations.
        counts: The number of iterations along each dimension.
        outs: For each result, the value that it is tied to, or an `Untied`.
        sync: Whether the op waits for all its workers before it returns.

    Yields:
        The op. Its terminator is added when the block ends.

    Example:
        >>> from xdsl.builder import ImplicitBuilder
        >>> from xdsl.ir import Block
        >>> with ImplicitBuilder(Block()), loop(SequentialAttr(), [640, 480]) as op:
        ...     x, y = op.indices
    """
    values = [
        arith.ConstantOp(IntegerAttr(count, IndexType())) if isinstance(count, int) else count
        for count in counts
    ]
    op = LoopOp(scope, [SSAValue.get(value) for value in values], outs, sync=sync)
    with ImplicitBuilder(op.entry):
        yield op
        ReturnOp()


@contextmanager
def generic(
    scope: ScopeAttr,
    num_ids: int = 1,
    outs: Sequence[Out] = (),
    *,
    initialize: Callable[[], Sequence[SSAValue | Operation]] | None = None,
    sync: bool = False,
) -> Generator[GenericOp]:
    """Build a `pcf.generic` whose body is the `with` block, inside an `ImplicitBuilder`.

    Args:
        scope: The workers that run the body.
        num_ids: How many ids, and as many counts, the body gets.
        outs: For each result, the value that it is tied to, or an `Untied`.
        initialize: Builds the initializer, and returns what the body sees as `op.leading_args`.
        sync: Whether the op waits for all its workers before it returns.

    Yields:
        The op. Its terminator is added when the block ends.

    Example:
        >>> from xdsl.builder import ImplicitBuilder
        >>> from xdsl.ir import Block
        >>> with ImplicitBuilder(Block()), generic(SequentialAttr()) as op:
        ...     worker, count = op.entry.args
    """
    initializer = None
    if initialize is not None:
        initializer = Region(Block())
        with ImplicitBuilder(initializer):
            YieldOp(*initialize())
    op = GenericOp(scope, num_ids, outs, initializer=initializer, sync=sync)
    with ImplicitBuilder(op.entry):
        yield op
        ReturnOp()
