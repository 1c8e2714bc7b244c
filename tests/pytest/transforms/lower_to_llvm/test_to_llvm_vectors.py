"""Vectors through lower-to-llvm, run natively against NumPy and the interpreter."""

import random

import numpy as np
import pytest
from to_llvm import compiled

import pcf_xdsl

INDICES = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(24))
DTYPES = {"i1": np.bool_, "i8": np.int8, "f32": np.float32, "i64": np.int64}


def shaped(kind, shape, element):
    return f"{kind}<{'x'.join([*map(str, shape), element])}>"


def literal(array):
    return str(array.tolist()).lower()


class RandomTransfer:
    """A transfer on the 3-D buffer %x, and the elements that it touches."""

    def __init__(self, rng, extents, element, is_read):
        rank = rng.choice([0, 1, 1, 2, 2, 3])
        self.shape = [rng.choice([1, 2, 3, 4, 17] if rank < 2 else [1, 2, 4]) for _ in range(rank)]
        self.dims = rng.choice([rng.sample(range(3), rank), list(range(3 - rank, 3))])
        if is_read and rank and rng.random() < 0.25:
            self.dims[rng.randrange(rank)] = None
        self.start = [rng.choice([0, rng.randrange(extent)]) for extent in extents]
        fits = [
            d is None or (self.start[d] + n <= extents[d] and rng.random() < 0.5)
            for d, n in zip(self.dims, self.shape, strict=True)
        ]
        order = sorted((d, own) for own, d in enumerate(self.dims) if d is not None)
        mask = None
        if order and rng.random() < 0.4:
            noise = np.random.default_rng(rng.getrandbits(32))
            mask = noise.random([self.shape[own] for _, own in order]) < 0.7
        self.pairs = []
        for lane in np.ndindex(*self.shape):
            place = list(self.start)
            for d, own in order:
                place[d] += lane[own]
            wanted = mask is None or mask[tuple(lane[own] for _, own in order)]
            if wanted and all(np.less(place, extents)):
                self.pairs.append((lane, tuple(place)))
        self.mask, self.type = mask, shaped("vector", self.shape, element)
        results = ", ".join("0" if d is None else f"d{d}" for d in self.dims)
        self.attributes = (
            f"{{in_bounds = {str(fits).lower()}, "
            f"permutation_map = affine_map<(d0, d1, d2) -> ({results})>}}"
        )
        self.place = f"%x[{', '.join(f'%c{i}' for i in self.start)}]"

    def masking(self, name):
        """The definition of the mask, and its place among the operands."""
        if self.mask is None:
            return "", ""
        type = shaped("vector", self.mask.shape, "i1")
        return f"{name} = arith.constant dense<{literal(self.mask)}> : {type}", f", {name}"


@pytest.mark.parametrize("layout", ["static", "dynamic", "strided"])
@pytest.mark.parametrize("element", DTYPES)
def test_random_transfers(element, layout):
    rng, noise = random.Random(element + layout), np.random.default_rng(1)
    extents, dtype = (4, 5, 19), DTYPES[element]
    buffer = {
        "static": shaped("memref", extents, element),
        "dynamic": f"memref<?x?x?x{element}>",
        "strided": f"memref<?x?x?x{element}, strided<[?, ?, ?], offset: ?>>",
    }[layout]
    log = shaped("memref", (12, 4, 4, 17), element)

    def numbers(shape):
        return noise.integers(0, 2 if element == "i1" else 100, shape).astype(dtype)

    start, lines = numbers(extents), []
    expected, expected_log = start.copy(), np.zeros((12, 4, 4, 17), dtype)
    for n in range(12):
        transfer = RandomTransfer(rng, extents, element, is_read=n % 2)
        definition, mask = transfer.masking(f"%m{n}")
        lines.append(definition)
        if n % 2:
            lines += [
                f"%v{n} = vector.transfer_read {transfer.place}, %pad{mask} {transfer.attributes}",
                f": {buffer}, {transfer.type}",
                f"vector.store %v{n}, %log[%c{n}, %c0, %c0, %c0] : {log}, {transfer.type}",
            ]
            read = np.ones(transfer.shape, dtype)
            for lane, place in transfer.pairs:
                read[lane] = expected[place]
            padded = [1] * (3 - read.ndim) + transfer.shape
            expected_log[n][tuple(map(slice, padded))] = read
        else:
            value = numbers(transfer.shape)
            lines += [
                f"%v{n} = arith.constant dense<{literal(value)}> : {transfer.type}",
                f"vector.transfer_write %v{n}, {transfer.place}{mask} {transfer.attributes}",
                f": {transfer.type}, {buffer}",
            ]
            for lane, place in transfer.pairs:
                expected[place] = value[lane]
    body = "\n".join(lines)
    text = f"func.func @f(%x: {buffer}, %log: {log}, %pad: {element}) {{ {INDICES} {body} return }}"
    module, native = pcf_xdsl.parse(text), compiled(text)
    for run in (native, lambda *arguments: pcf_xdsl.run(module, "f", *arguments)):
        for step in (1, -2) if layout == "strided" else (1,):
            x = np.zeros((4, 5, 19 * abs(step)), dtype)[:, :, ::step]
            x[...], seen = start, np.zeros_like(expected_log)
            run(x, seen, dtype(1).item())
            np.testing.assert_array_equal(x, expected)
            np.testing.assert_array_equal(seen, expected_log)


def evaluate(body, shape, *indices, element="i32"):
    """The vector %r, which `body` computes from the indices %i and %j."""
    vector, buffer = shaped("vector", shape, element), shaped("memref", shape, element)
    out = np.zeros(shape, {"i32": np.int32, "index": np.int64, **DTYPES}[element])
    compiled(f"""
    func.func @f(%out: {buffer}, %i: index, %j: index) {{
      {INDICES}
      %cube = arith.constant dense<{literal(CUBE)}> : vector<2x3x4xi32>
      {body}
      vector.store %r, %out[{", ".join(["%c0"] * len(shape))}] : {buffer}, {vector}
      return
    }}""")(out, *[*indices, 0, 0][:2])
    return out.tolist()


CUBE = np.arange(24).reshape(2, 3, 4)
FROM_CUBE = "from vector<2x3x4xi32>"


def test_extract():
    assert (
        evaluate(f"%r = vector.extract %cube[%i] : vector<3x4xi32> {FROM_CUBE}", (3, 4), 1)
        == CUBE[1].tolist()
    )
    assert (
        evaluate(f"%r = vector.extract %cube[1, %i] : vector<4xi32> {FROM_CUBE}", (4,), 2)
        == CUBE[1, 2].tolist()
    )
    one = f"""%s = vector.extract %cube[%i, 1, %j] : i32 {FROM_CUBE}
    %r = vector.broadcast %s : i32 to vector<2x1xi32>"""
    assert evaluate(one, (2, 1), 1, 3) == [[19], [19]]


def test_insert():
    body = """
    %row = arith.constant dense<[-1, -2, -3, -4]> : vector<4xi32>
    %s = arith.constant 99 : i32
    %a = vector.insert %row, %cube[%i, 1] : vector<4xi32> into vector<2x3x4xi32>
    %r = vector.insert %s, %a[0, %j, %i] : i32 into vector<2x3x4xi32>"""
    expected = CUBE.copy()
    expected[1, 1], expected[0, 2, 1] = [-1, -2, -3, -4], 99
    assert evaluate(body, (2, 3, 4), 1, 2) == expected.tolist()


@pytest.mark.parametrize("shape", [(24,), (4, 6), (24, 1), (12, 2), (2, 12)])
def test_shape_cast(shape):
    type = shaped("vector", shape, "i32")
    body = f"%r = vector.shape_cast %cube : vector<2x3x4xi32> to {type}"
    assert evaluate(body, shape) == CUBE.reshape(shape).tolist()


@pytest.mark.parametrize("shape", [(), (1,), (4,), (3, 1), (1, 4), (2, 1, 1)])
def test_broadcast(shape):
    source, type = (
        np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape),
        shaped("vector", shape, "i32"),
    )
    body = f"""%s = arith.constant dense<{literal(source)}> : {type}
    %r = vector.broadcast %s : {type} to vector<2x3x4xi32>"""
    assert evaluate(body, (2, 3, 4)) == np.broadcast_to(source, (2, 3, 4)).tolist()


def test_step_from_elements_and_shuffle():
    body = """
    %s = vector.step : vector<3xindex>
    %e = vector.from_elements %i, %j : vector<2xindex>
    %r = vector.shuffle %s, %e [4, 2, 0, 3] : vector<3xindex>, vector<2xindex>"""
    assert evaluate(body, (4,), 7, 9, element="index") == [9, 2, 0, 7]


def test_masked_load_and_store_and_bitcast():
    f = compiled("""
    func.func @f(%a: memref<?xi32>, %b: memref<?xf32>, %n: index) {
      %c1 = arith.constant 1 : index
      %fill = arith.constant dense<0x3F800000> : vector<4xi32>
      %some = "vector.create_mask"(%n) : (index) -> vector<4xi1>
      %odd = arith.constant dense<[true, false, true, false]> : vector<4xi1>
      %v = vector.maskedload %a[%c1], %some, %fill
        : memref<?xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
      %w = vector.bitcast %v : vector<4xi32> to vector<4xf32>
      vector.maskedstore %b[%c1], %odd, %w : memref<?xf32>, vector<4xi1>, vector<4xf32>
      return
    }""")
    out = np.zeros(4, np.float32)
    f(np.array([5, 6, 7], np.float32).view(np.int32), out, 2)
    assert out.tolist() == [0, 6, 0, 1]


def test_create_mask():
    body = '%r = "vector.create_mask"(%i, %j) : (index, index) -> vector<2x3xi1>'
    assert evaluate(body, (2, 3), 1, 2, element="i1") == [[1, 1, 0], [0, 0, 0]]
    assert evaluate(body, (2, 3), 5, -1, element="i1") == [[0, 0, 0], [0, 0, 0]]


REDUCTIONS = {
    "i32": dict(add=7, mul=-36, minsi=-2, maxsi=6, minui=3, maxui=-2, xor=-5)
    | {"and": 2, "or": -1},
    "f32": dict(add=7, mul=-36, minnumf=-2, maxnumf=6, minimumf=-2, maximumf=6),
}


@pytest.mark.parametrize("element", REDUCTIONS)
def test_reductions(element):
    """Of 3, -2 and 6: as one vector, and as the first two with an accumulator."""
    kinds, number = REDUCTIONS[element], float if element == "f32" else int
    lines = "".join(
        f"""%a{kind} = vector.reduction <{kind}>, %all : vector<3x{element}> into {element}
        %b{kind} = vector.reduction <{kind}>, %two, %acc : vector<2x{element}> into {element}
        """
        for kind in kinds
    )
    types = ", ".join([element] * 2 * len(kinds))
    f = compiled(f"""
    func.func @f(%acc: {element}) -> ({types}) {{
      %all = arith.constant dense<{list(map(number, [3, -2, 6]))}> : vector<3x{element}>
      %two = arith.constant dense<{list(map(number, [3, -2]))}> : vector<2x{element}>
      {lines}
      return {", ".join(f"%a{kind}, %b{kind}" for kind in kinds)} : {types}
    }}""")
    assert list(f(6)) == [value for value in kinds.values() for _ in range(2)]


@pytest.mark.parametrize("shape", [(1,), (3,), (2, 1), (2, 3)])
def test_vectors_pass_through_loops_and_memory(shape):
    type = shaped("vector", shape, "f32")
    start = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    body = f"""
    %start = arith.constant dense<{literal(start)}> : {type}
    %end = scf.for %k = %c0 to %i step %c1 iter_args(%v = %start) -> ({type}) {{
      %w = vector.fma %v, %v, %start : {type}
      scf.yield %w : {type}
    }}
    %cells = memref.alloc() : memref<3x{type}>
    memref.store %end, %cells[%c2] : memref<3x{type}>
    %r = memref.load %cells[%c2] : memref<3x{type}>"""
    expected = (start**2 + start) ** 2 + start
    assert evaluate(body, shape, 2, element="f32") == expected.tolist()
