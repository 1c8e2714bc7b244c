from io import StringIO

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType
from xdsl.ir import Block
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.rewriter import InsertPoint

from pcf_xdsl.support import mixed


def test_split_and_merge_are_inverse():
    first, second = Block(arg_types=[IndexType()] * 2).args
    values = [first, -3, second, 0]
    static, dynamic = mixed.split_mixed(values)
    assert static.get_values() == (DYNAMIC_INDEX, -3, DYNAMIC_INDEX, 0)
    assert mixed.merge_mixed(static, dynamic) == values


def test_a_list_prints_as_it_was_read():
    stream = StringIO()
    mixed.print_mixed(Printer(stream), mixed.parse_mixed(Parser(Context(), "[-1, %0, 7, %0]")))
    assert stream.getvalue() == "[-1, %0, 7, %0]"


def test_only_a_literal_becomes_a_constant_op():
    block = Block(arg_types=[IndexType()])
    builder = Builder(InsertPoint.at_end(block))
    unknown, seven = mixed.materialize(builder, block.args[0]), mixed.materialize(builder, 7)
    assert unknown is block.args[0] and len(block.ops) == 1
    assert [mixed.constant_of(value) for value in (unknown, seven, 5)] == [None, 7, 5]
