"""Random graphs of structured ops on tensors, with arguments for them."""

import random
from math import prod
from typing import NamedTuple

import numpy as np

DTYPES = {"f32": np.float32, "f64": np.float64, "i32": np.int32}
SIZES = 1, 2, 3, 5, 6, 8, 11, 17


class Value(NamedTuple):
    name: str
    shape: tuple[int, ...]


def affine_map(loops, results):
    return f"affine_map<({', '.join(f'd{i}' for i in range(loops))}) -> ({', '.join(results)})>"


def dims(loops):
    return [f"d{loop}" for loop in loops]


class Graph:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.element = rng.choice(["f32", "f32", "f64", "i32"])
        self.suffix = self.element[0]
        self.sizes = rng.sample(SIZES, 3)
        # Every dimension of this size is dynamic.
        self.dynamic = rng.choice([None, None, max(self.sizes)])
        self.lines, self.parameters, self.values, self.count = [], [], [], 0
        self.values.append(self.parameter(self.shape(2)))
        kinds = [self.unary, self.binary, self.binary, self.broadcast, self.transpose, self.reduce]
        kinds += [self.reduce, self.matmul, self.window, self.slice, self.pad, self.reshape]
        for _ in range(rng.randint(3, 9)):
            source = rng.choice(self.values[-3:])
            self.values.append(rng.choice(kinds)(source) or self.unary(source))
        self.results = [self.values[-1], *rng.sample(self.values[1:], rng.randint(0, 1))]

    def text(self, name="main"):
        parameters = ", ".join(f"{v.name}: {self.type(v.shape)}" for v in self.parameters)
        types = ", ".join(self.type(v.shape) for v in self.results)
        returned = f"return {', '.join(v.name for v in self.results)} : {types}"
        return "\n".join(
            [f"func.func @{name}({parameters}) -> ({types}) {{", *self.lines, returned, "}"]
        )

    def in_forall(self):
        """The graph in each of two iterations, which put its last value one after the other."""
        last = next(value for value in reversed(self.values) if value.shape)
        rows, *rest = last.shape
        parameters = ", ".join(f"{v.name}: {self.type(v.shape)}" for v in self.parameters)
        whole = f"tensor<{''.join(f'{size}x' for size in (2 * rows, *rest))}{self.element}>"
        sizes = ", ".join("%size" if size == self.dynamic else str(size) for size in last.shape)
        where = f"[%at{', 0' * len(rest)}] [{sizes}] {[1] * len(last.shape)}"
        lines = "\n".join(self.lines)
        return f"""func.func @main({parameters}) -> {whole} {{
          %size = arith.constant {self.dynamic or 0} : index
          %room = tensor.empty() : {whole}
          %r = scf.forall (%at) = (0) to ({2 * rows}) step ({rows})
              shared_outs(%out = %room) -> {whole} {{
            {lines}
            scf.forall.in_parallel {{
              tensor.parallel_insert_slice {last.name} into %out{where}
                : {self.type(last.shape)} into {whole}
            }}
          }}
          return %r : {whole}
        }}"""

    def arguments(self):
        """Small whole numbers, so that most sums are exact in any order."""
        rng = np.random.default_rng(self.count)
        return [rng.integers(-2, 3, v.shape).astype(DTYPES[self.element]) for v in self.parameters]

    def shape(self, rank):
        return tuple(self.rng.choices(self.sizes, k=rank))

    def type(self, shape):
        sizes = "".join("?x" if size == self.dynamic else f"{size}x" for size in shape)
        return f"tensor<{sizes}{self.element}>"

    def add(self, text, shape=()):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return Value(f"%v{self.count}", tuple(shape))

    def parameter(self, shape):
        self.parameters.append(Value(f"%a{len(self.parameters)}", tuple(shape)))
        return self.parameters[-1]

    def any_of(self, shape):
        same = [value for value in self.values if value.shape == tuple(shape)]
        return self.rng.choice(same) if same and self.rng.random() < 0.7 else self.parameter(shape)

    def size(self, size):
        return (
            self.add(f"arith.constant {size} : index").name if size == self.dynamic else str(size)
        )

    def scalar(self):
        number = self.rng.choice([0, 1, 2])
        return self.add(
            f"arith.constant {number}{'.0' * (self.suffix == 'f')} : {self.element}"
        ).name

    def empty(self, shape):
        sizes = ", ".join(self.size(size) for size in shape if size == self.dynamic)
        return self.add(f"tensor.empty({sizes}) : {self.type(shape)}", shape)

    def init(self, shape):
        if self.rng.random() < 0.3:
            return self.any_of(shape)
        operands = f"ins({self.scalar()} : {self.element}) outs({self.typed(self.empty(shape))})"
        return self.add(f"linalg.fill {operands} -> {self.type(shape)}", shape)

    def typed(self, *values):
        return (
            f"{', '.join(v.name for v in values)} : {', '.join(self.type(v.shape) for v in values)}"
        )

    def generic(self, loops, inputs, output, results, body):
        """`body` makes %r of %x0, %x1, ...; the last of them is the output's element."""
        maps = ", ".join(affine_map(loops, result) for result in results)
        kinds = ", ".join(
            '"parallel"' if d in results[-1] else '"reduction"' for d in dims(range(loops))
        )
        arguments = ", ".join(f"%x{i}: {self.element}" for i in range(len(results)))
        return self.add(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
            f"ins({self.typed(*inputs)}) outs({self.typed(output)}) "
            f"{{\n^bb0({arguments}):\n{body}\n"
            f"linalg.yield {'%r' if body else '%x0'} : {self.element}\n}}"
            f" -> {self.type(output.shape)}",
            output.shape,
        )

    def arith(self, name, a, b, result="%r"):
        spelled = {"maxf": "maximumf", "maxi": "maxsi"}.get(name + self.suffix, name + self.suffix)
        return f"{result} = arith.{spelled} {a}, {b} : {self.element}\n"

    def unary(self, x):
        rank, kind = len(x.shape), self.rng.random()
        if kind < 0.3 and rank:
            cast = "arith.sitofp %n : i32" if self.suffix == "f" else "arith.addi %n, %n"
            body = f"%i = linalg.index {self.rng.randrange(rank)} : index\n"
            body += "%n = arith.index_cast %i : index to i32\n"
            body += f"%e = {cast} {'to' if self.suffix == 'f' else ':'} {self.element}\n"
            body += self.arith("sub", "%x0", "%e")
        elif kind < 0.6 and self.suffix == "f":
            body = f"%r = math.{self.rng.choice(['tanh', 'erf', 'absf'])} %x0 : {self.element}"
        else:
            body = self.arith(self.rng.choice(["add", "max"]), "%x0", self.scalar())
        output = self.rng.choice([self.empty(x.shape), x])
        return self.generic(rank, [x], output, [dims(range(rank))] * 2, body)

    def binary(self, x):
        rank, name = len(x.shape), self.rng.choice(["add", "sub", "mul", "max"])
        loops = [loop for loop in range(rank) if self.rng.random() < 0.8]
        y, whole = self.any_of([x.shape[loop] for loop in loops]), dims(range(rank))
        if self.rng.random() < 0.2:
            return self.generic(rank, [y], x, [dims(loops), whole], self.arith(name, "%x1", "%x0"))
        results = [whole, dims(loops), whole]
        return self.generic(
            rank, [x, y], self.empty(x.shape), results, self.arith(name, "%x0", "%x1")
        )

    def broadcast(self, x):
        if len(x.shape) > 2:
            return None
        dim = self.rng.randint(0, len(x.shape))
        shape = (*x.shape[:dim], *self.shape(1), *x.shape[dim:])
        operands = f"ins({self.typed(x)}) outs({self.typed(self.empty(shape))})"
        return self.add(f"linalg.broadcast {operands} dimensions = [{dim}]", shape)

    def transpose(self, x):
        if len(x.shape) < 2:
            return None
        order = self.rng.sample(range(len(x.shape)), len(x.shape))
        shape = [x.shape[dim] for dim in order]
        operands = f"ins({self.typed(x)}) outs({self.typed(self.empty(shape))})"
        return self.add(f"linalg.transpose {operands} permutation = {order}", shape)

    def reduce(self, x):
        if not (rank := len(x.shape)):
            return None
        kept = sorted(self.rng.sample(range(rank), max(0, rank - self.rng.choice([1, 1, 2]))))
        # A difference has no other order.
        body = self.arith(
            self.rng.choice(["add", "add", "max", "sub"]), *self.rng.sample(["%x0", "%x1"], 2)
        )
        init = self.init([x.shape[dim] for dim in kept])
        return self.generic(rank, [x], init, [dims(range(rank)), dims(kept)], body)

    def matmul(self, x):
        if len(x.shape) not in (2, 3):
            return None
        *batch, rows, depth = x.shape
        columns = self.rng.choice([*self.sizes, 19])
        y, init = self.any_of([*batch, depth, columns]), self.init([*batch, rows, columns])
        name = "batch_matmul" if batch else "matmul"
        operands = f"ins({self.typed(x, y)}) outs({self.typed(init)})"
        return self.add(f"linalg.{name} {operands} -> {self.type(init.shape)}", init.shape)

    def window(self, x):
        if len(x.shape) != 2 or x.shape[0] < 5:
            return None
        stride, dilation = self.rng.choice([(1, 1), (2, 1), (1, 2)])
        width, filters = self.rng.choice([2, 3]), self.rng.choice([1, 5])
        length = (x.shape[0] - (width - 1) * dilation - 1) // stride + 1
        weights, init = self.any_of([width, x.shape[1], filters]), self.init([length, filters])
        results = [[f"d0 * {stride} + d2 * {dilation}", "d3"], ["d2", "d3", "d1"], ["d0", "d1"]]
        body = self.arith("mul", "%x0", "%x1", "%p") + self.arith("add", "%x2", "%p")
        return self.generic(4, [x, weights], init, results, body)

    def slice(self, x):
        if not x.shape:
            return None
        offsets = [self.rng.randrange(size) // 3 for size in x.shape]
        strides = [self.rng.choice([1, 1, 1, 2]) for _ in x.shape]
        shape = [len(range(*bounds)) for bounds in zip(offsets, x.shape, strides, strict=True)]
        sizes = ", ".join(map(self.size, shape))
        types = f"{self.type(x.shape)} to {self.type(shape)}"
        return self.add(
            f"tensor.extract_slice {x.name}{offsets} [{sizes}] {strides} : {types}", shape
        )

    def pad(self, x):
        low, high = ([self.rng.randint(0, size != self.dynamic) for size in x.shape] for _ in "lh")
        shape = [sum(parts) for parts in zip(low, x.shape, high, strict=True)]
        if not shape or shape.count(self.dynamic) != x.shape.count(self.dynamic):
            return None
        indices = ", ".join(f"%i{dim}: index" for dim in range(len(shape)))
        body = f"{{\n^bb0({indices}):\ntensor.yield {self.scalar()} : {self.element}\n}}"
        types = f"{self.type(x.shape)} to {self.type(shape)}"
        return self.add(f"tensor.pad {x.name} low{low} high{high} {body} : {types}", shape)

    def reshape(self, x):
        if not x.shape:
            return None
        first, *rest = x.shape
        if rest and self.rng.random() < 0.5:
            shape, wide = (prod(x.shape[:2]), *rest[1:]), x.shape
        else:
            factor = self.rng.choice([n for n in (1, 2, 3, first) if first % n == 0])
            shape = wide = (factor, first // factor, *rest)
        if len(wide) > 3 or self.dynamic in (*wide[:2], prod(wide[:2])):
            return None
        groups = [[0, 1], *([dim] for dim in range(2, len(wide)))]
        types = f"{self.type(x.shape)} into {self.type(shape)}"
        if wide is x.shape:
            return self.add(f"tensor.collapse_shape {x.name} {groups} : {types}", shape)
        sizes = ", ".join(map(self.size, shape))
        return self.add(
            f"tensor.expand_shape {x.name} {groups} output_shape [{sizes}] : {types}", shape
        )
