"""Each vector op gives what NumPy does, in the interpreter, as native code and as SPIR-V."""

from functools import reduce

import numpy as np
import pytest
from vector_programs import Program, type_of

from pcf_xdsl.transforms.lower_to_llvm import contractions

pytestmark = pytest.mark.parametrize("engine", ["run", "jit", "spirv"])


def unsigned(function):
    return lambda a, b: function(a.view(np.uint32), b.view(np.uint32)).view(np.int32)


KINDS = {
    np.float32: {
        **{"add": np.add, "mul": np.multiply, "minnumf": np.fmin, "maxnumf": np.fmax},
        **{"minimumf": np.minimum, "maximumf": np.maximum},
    },
    np.int32: {
        **{"add": np.add, "mul": np.multiply, "minsi": np.minimum, "maxsi": np.maximum},
        **{"minui": unsigned(np.minimum), "maxui": unsigned(np.maximum)},
        **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    },
}


def test_moving_elements(engine):
    p = Program()
    orders = {(8, 8): (1, 0), (4, 2): (1, 0), (3, 5): (1, 0), (4, 1): (1, 0), (): ()}
    for shape, order in (orders | {(2, 4, 4): (2, 0, 1), (4, 3, 8): (1, 2, 0)}).items():
        x = np.arange(np.prod(shape), dtype=np.int16).reshape(shape)
        y = x.transpose(order)
        p.expect(f"vector.transpose {p.given(x)}, {list(order)} : {type_of(x)} to {type_of(y)}", y)
    x = np.arange(60, dtype=np.int32).reshape(3, 4, 5)
    for offsets, sizes in [([1], [2]), ([0, 1, 2], [2, 3, 3]), ([2, 3, 4], [1, 1, 1])]:
        box = tuple(slice(o, o + n) for o, n in zip(offsets, sizes, strict=True))
        lists = f"offsets = {offsets}, sizes = {sizes}, strides = {[1] * len(sizes)}"
        for spelling in (lists, f"{{{lists}}}"):
            types = f"{type_of(x)} to {type_of(x[box])}"
            p.expect(f"vector.extract_strided_slice {p.given(x)} {spelling} : {types}", x[box])
    for corner, shape in [([1, 1, 2], (3, 2)), ([2, 3, 0], (5,)), ([0, 0, 4], (2, 2, 1))]:
        part, y = p.numbers(shape, np.int32), x.copy()
        sizes = [1] * (3 - len(shape)) + [*shape]
        y[tuple(slice(o, o + n) for o, n in zip(corner, sizes, strict=True))] = part
        p.expect(
            f"vector.insert_strided_slice {p.given(part)}, {p.given(x)} offsets = {corner}, "
            f"strides = {[1] * len(shape)} : {type_of(part)} into {type_of(x)}",
            y,
        )
    for shape in [(2, 3), (1,), ()]:
        a, b = p.numbers(shape), p.numbers(shape)
        both = np.empty((*shape[:-1], 2 * (shape or [1])[-1]), np.float32)
        both[..., ::2], both[..., 1::2] = a, b
        types = type_of(a), type_of(both)
        p.expect(f"vector.interleave {p.given(a)}, {p.given(b)} : {types[0]} -> {types[1]}", both)
        p.expect(f"vector.to_elements {p.given(a)} : {types[0]}", *a.ravel())
        if shape:
            p.expect(f"vector.deinterleave {p.given(both)} : {types[1]} -> {types[0]}", a, b)
    p.expect("vector.constant_mask [1, 2] : vector<2x3xi1>", np.array([[1, 1, 0], [0, 0, 0]], bool))
    p.expect("vector.step : vector<3xi8>", np.arange(3, dtype=np.int8))
    for size in (-1, 0, 1, 7):
        p.expect(f"vector.create_mask {p.given(size)} : vector<i1>", np.array(size > 0))
    p.expect("vector.constant_mask [1] : vector<i1>", np.array(True))
    a, b, mask = p.numbers(4), p.numbers(4), p.mask(4)
    p.expect_masked(mask, f"vector.yield {p.given(a)} : vector<4xf32>", np.where(mask, a, b), b)
    p.check(engine)


def contract(p, spec, sizes, dtypes=(np.float32, np.float32), masked=False):
    loops, (lhs, rhs, out) = "".join(sizes), spec.replace("->", ",").split(",")
    a, b = (p.numbers([sizes[loop] for loop in each], dtypes[0]) for each in (lhs, rhs))
    c = p.numbers([sizes[loop] for loop in out], dtypes[1])[()]
    mask = p.mask(list(sizes.values())) | (not masked)
    total = c + np.einsum(f"{lhs},{rhs},{loops}->{out}", a, b, mask, dtype=c.dtype)
    maps = [f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in (lhs, rhs, out)]
    kinds = ['"parallel"' if loop in out else '"reduction"' for loop in loops]
    text = (
        f"vector.contract {{indexing_maps = [{', '.join(maps)}], "
        f"iterator_types = [{', '.join(kinds)}]}} {p.given(a)}, {p.given(b)}, {p.given(c)} "
        f": {type_of(a)}, {type_of(b)} into {type_of(c)}"
    )
    p.expect_masked(mask, text, total) if masked else p.expect(text, total)


def test_products(engine, monkeypatch):
    p, sizes = Program(), {"i": 3, "j": 4, "k": 2}
    for spec in ("ik,kj->ij", "ik,jk->ij", "ki,kj->ji", "ijk,k->ij", "ijk,jk->i", "ijk,kji->"):
        contract(p, spec, sizes)
        contract(p, spec, sizes, masked=True)
    contract(p, "bik,bkj->bij", {"k": 2, "b": 2, "i": 1, "j": 3}, (np.int8, np.int32))
    contract(p, "ik,k->i", {"i": 1, "k": 4}, (np.float16, np.float64))
    monkeypatch.setattr(contractions, "_UNROLLED_TERMS", 24)
    contract(p, "ik,jk->ij", {"i": 4, "j": 4, "k": 5}, (np.int32, np.int32))
    contract(p, "ikl,klj->ij", {"i": 2, "k": 3, "l": 2, "j": 8}, masked=True)
    contract(p, "ij,ij->", {"i": 5, "j": 6}, masked=True)
    for rhs in (p.numbers(4), np.float32(3)):
        lhs = p.numbers(3)
        outer, types = np.multiply.outer(lhs, rhs), f": {type_of(lhs)}, {type_of(rhs)}"
        acc, mask = p.numbers(outer.shape), p.mask(outer.shape)
        text = f"vector.outerproduct {p.given(lhs)}, {p.given(rhs)}"
        p.expect(f"{text} {types}", outer)
        text += f", {p.given(acc)}"
        p.expect(f"{text} {{kind = #vector.kind<maxnumf>}} {types}", np.fmax(acc, outer))
        p.expect_masked(mask, f"{text} {types}", acc + outer * mask)
    p.check(engine)


def test_a_sum_of_products_rounds_once_for_each(engine):
    if engine == "spirv":
        pytest.skip("Vulkan need not fuse an fma")
    p, near_one = Program(), np.float32([1 + 2**-12])
    square, rounded = np.float64(near_one) ** 2, near_one * near_one
    for _ in range(2):
        operands = f"{p.given(near_one)}, {p.given(near_one[0])}, {p.given(-rounded)}"
        p.expect(f"vector.outerproduct {operands} : vector<1xf32>, f32", np.float32([2**-24]))
    assert square - rounded == 2**-24
    p.check(engine)


def fold(combine, total, source, mask, dimensions):
    """One element after another, in row-major order."""
    source, mask = (np.moveaxis(x, dimensions, range(len(dimensions))) for x in (source, mask))
    for at in np.ndindex(source.shape[: len(dimensions)]):
        total = np.where(mask[at], combine(total, source[at]), total)
    return total[()]


def test_reductions(engine):
    p = Program()
    shapes = [((3, 4), [1]), ((2, 3, 4), [0, 2]), ((3, 4), [0]), ((2, 3), [0, 1]), ((2, 1), [1])]
    cases = [(dtype, *kind) for dtype, kinds in KINDS.items() for kind in kinds.items()]
    for number, (dtype, kind, combine) in enumerate(cases):
        for shape, dimensions in shapes if kind == "add" else [shapes[number % 4]]:
            # Thirds are inexact, so the order of a sum shows.
            x, mask = (p.numbers(shape) / 3 * 7).astype(dtype), p.mask(shape)
            acc = p.numbers(np.delete(shape, dimensions), dtype)[()]
            text = (
                f"vector.multi_reduction <{kind}>, {p.given(x)}, {p.given(acc)} {dimensions} "
                f": {type_of(x)} to {type_of(acc)}"
            )
            p.expect(text, fold(combine, acc, x, mask | True, dimensions))
            p.expect_masked(mask, text, fold(combine, acc, x, mask, dimensions))
        x, mask = p.numbers(4, dtype), np.array([0, 1, 0, 1], bool)
        text = f"vector.reduction <{kind}>, {p.given(x)} : {type_of(x)} into {type_of(x[0])}"
        p.expect_masked(mask, text, reduce(combine, x[mask]))
    for shape, axis in [((5,), 0), ((2, 3), 0), ((2, 3, 2), 1), ((2, 3), 1)]:
        x, start = p.numbers(shape), p.numbers(np.delete(shape, axis))
        sums = np.cumsum(x, axis)
        for inclusive, y in (("true", sums), ("false", sums - x + np.expand_dims(start, axis))):
            p.expect(
                f"vector.scan <add>, {p.given(x)}, {p.given(start)} reduction_dim = {axis}, "
                f"inclusive = {inclusive} : {type_of(x)}, {type_of(start)}",
                y,
                np.asarray(y.take(-1, axis)),
            )
    p.check(engine)


def test_transfers(engine):
    p, padding = Program(), np.float32(99)
    memory = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    for dimensions, shape, start in [
        ([2, 1], (4, 4), (1, 1, 2)),
        ([0, None, 2], (2, 3, 4), (2, 3, 0)),
        ([2, 0, 1], (2, 3, 4), (0, 2, 4)),
        ([1, None], (3, 2), (0, 2, 1)),
        ([None], (4,), (1, 1, 1)),
        ([], (), (2, 1, 3)),
    ]:
        order = sorted((d, own) for own, d in enumerate(dimensions) if d is not None)
        mask = p.mask([shape[own] for _, own in order] or [1]) | (not order)
        value, passthru = p.numbers(shape), p.numbers(shape)
        read, active, written = np.full(shape, padding), np.zeros(shape, bool), memory.copy()
        for lane in np.ndindex(shape):
            point = list(start)
            for d, own in order:
                point[d] += lane[own]
            active[lane] = mask[tuple(lane[own] for _, own in order) or 0]
            if np.less(point, memory.shape).all():
                read[lane] = memory[*point]
                written[*point] = value[lane] if active[lane] else memory[*point]
        results = ", ".join("0" if d is None else f"d{d}" for d in dimensions)
        flags = str([d is None for d in dimensions]).lower()
        rest = f"{{in_bounds = {flags}, permutation_map = affine_map<(d0, d1, d2) -> ({results})>}}"
        head = f"vector.transfer_read {p.buffer(memory)}{p.at(*start)}, {p.given(padding)}"
        types = type_of(memory, "memref"), type_of(value)
        rest_of_read = f"{rest} : {types[0]}, {types[1]}"
        p.expect(f"{head} {rest_of_read}", read)
        p.expect(f"{head}, {p.given(mask)} {rest_of_read}", np.where(active, read, padding))
        p.expect_masked(mask, f"{head} {rest_of_read}", np.where(active, read, passthru), passthru)
        if None not in dimensions:
            target = p.buffer(memory, becomes=written) + p.at(*start)
            write = (
                f"vector.transfer_write {p.given(value)}, {target} {rest} : {types[1]}, {types[0]}"
            )
            p.do(f"vector.mask {p.given(mask)} {{ {write} }} : {type_of(mask)}")
    mask, others = p.mask((2, 3)), p.numbers((2, 3))
    types, written = "memref<3x4x5xf32>, vector<2x3xi1>, vector<2x3xf32>", memory.copy()
    written[1, 2:, 2:][mask] = others[mask]
    operands = (
        f"{p.buffer(memory, becomes=written)}{p.at(1, 2, 2)}, {p.given(mask)}, {p.given(others)}"
    )
    loaded = np.where(mask, memory[1, 2:, 2:], others)
    p.expect(f"vector.maskedload {operands} alignment = 4 : {types} into vector<2x3xf32>", loaded)
    p.do(f"vector.maskedstore {operands} : {types}")
    p.check(engine)


def test_gathers_and_scatters(engine):
    p, memory = Program(), np.arange(48, dtype=np.int32).reshape(6, 8)
    strided = "memref<3x3xi32, strided<[16, 2], offset: 1>>"

    def views(becomes=None):
        """Each has nine elements."""
        whole = memory.copy()
        if becomes is not None:
            becomes(whole[::2, 1:7:2])
        cut = f"memref.subview {p.buffer(memory, becomes=whole)}[0, 1] [3, 3] [2, 2]"
        yield p.value(f"{cut} : memref<6x8xi32> to {strided}"), strided
        plain = p.buffer(elements, "memref<?x?xi32>", whole[::2, 1:7:2])
        yield plain, "memref<?x?xi32>"

    elements = memory[::2, 1:7:2].copy()
    for shape in [(5,), (2, 3), (2, 1)]:
        mask, others = p.mask(shape), p.numbers(shape, np.int32)
        steps = (p.rng.permutation(9)[: mask.size] - 4).reshape(shape)
        offsets = np.where(mask, steps, 100).astype(np.int8)
        operands = f"{p.at(1, 1)} [{p.given(offsets)}], {p.given(mask)}, {p.given(others)}"
        types = ", ".join(map(type_of, (offsets, mask, others)))
        gathered, outer = np.where(mask, elements.ravel()[steps + 4], others), p.mask(shape)
        for name, type in views(lambda view, at=steps[mask] + 4, v=others[mask]: view.put(at, v)):
            text = f"vector.gather {name}{operands} : {type}, {types} into {type_of(others)}"
            p.expect(text, gathered)
            p.expect_masked(outer, text, np.where(outer, gathered, -others), -others)
            p.do(f"vector.scatter {name}{operands} : {type}, {types}")
    mask, others = np.array([1, 0, 0, 1, 1, 0, 1], bool), p.numbers(7, np.int32)
    operands, expanded = f"{p.at(1, 2)}, {p.given(mask)}, {p.given(others)}", others.copy()
    expanded[mask] = elements.ravel()[5:]
    for name, type in views(lambda view: view.put(range(5, 9), others[mask])):
        types = f"{type}, vector<7xi1>, vector<7xi32>"
        p.expect(f"vector.expandload {name}{operands} : {types} into vector<7xi32>", expanded)
        p.do(f"vector.compressstore {name}{operands} : {types}")
    p.check(engine)


def test_memrefs_of_vectors(engine):
    p, rows = Program(), np.arange(12, dtype=np.float32).reshape(3, 4)
    type, row, written = "memref<3xvector<4xf32>>", p.numbers(4), rows[[0, 1, 1]]
    written[0] = row
    name = p.buffer(rows, type, written)
    p.expect(f"vector.load {name}{p.at(2)} : {type}, vector<4xf32>", rows[2])
    read = f"vector.transfer_read {name}{p.at(2)}, {p.given(row)} : {type}, vector<2x4xf32>"
    p.expect(read, np.stack([rows[2], row]))
    p.do(f"vector.store {p.given(row)}, {name}{p.at(0)} : {type}, vector<4xf32>")
    p.do(f"vector.transfer_write {p.given(rows[1:])}, {name}{p.at(2)} : vector<2x4xf32>, {type}")
    whole = p.value(
        f"vector.type_cast {p.buffer(rows)} : memref<3x4xf32> to memref<vector<3x4xf32>>"
    )
    p.expect(f"memref.load {whole}[] : memref<vector<3x4xf32>>", rows)
    for value in (p.numbers((2, 2, 3)), p.mask((2, 2, 3))):
        one, parts = f"memref<{type_of(value)}>", f"memref<2x{type_of(value[0])}>"
        slot = p.value(f"memref.alloca() : {one}")
        p.do(f"memref.store {p.given(value)}, {slot}[] : {one}")
        view = p.value(f"vector.type_cast {slot} : {one} to {parts}")
        copy = p.value(f"memref.alloca() : {parts}")
        p.do(f"memref.copy {view}, {copy} : {parts} to {parts}")
        p.expect(f"memref.load {copy}{p.at(1)} : {parts}", value[1])
        if value.dtype != bool:
            types = f"{parts}, {type_of(value)}"
            p.expect(f"vector.transfer_read {view}{p.at(0)}, {p.given(value[0])} : {types}", value)
    p.check(engine)
