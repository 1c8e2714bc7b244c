"""One function of many vector ops, with what NumPy says each should give."""

import numpy as np
from driver import interpreter_as_vulkan_device

import pcf_xdsl

ELEMENTS = {
    **{"bool": "i1", "int8": "i8", "int16": "i16", "int32": "i32", "int64": "i64"},
    **{"float16": "f16", "float32": "f32", "float64": "f64"},
}


def type_of(array, kind="vector"):
    """The type of an array; a NumPy scalar has that of its element."""
    element = ELEMENTS[array.dtype.name]
    if isinstance(array, np.generic):
        return element
    return f"{kind}<{''.join(f'{size}x' for size in array.shape)}{element}>"


class Program:
    """Inputs are arguments, so that no compiler can fold them."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.parameters, self.arguments, self.lines, self.results = [], [], [], []
        self.written = {}

    def numbers(self, shape, dtype=np.float32):
        """Small whole numbers, whose sums are exact in any order."""
        return np.asarray(self.rng.integers(-4, 5, shape), dtype)

    def mask(self, shape):
        return np.asarray(self.rng.random(shape) < 0.6)

    def given(self, value, type=None):
        type = type or ("index" if isinstance(value, int) else type_of(value))
        self.parameters.append(f"%a{len(self.arguments)}: {type}")
        self.arguments.append(value)
        return f"%a{len(self.arguments) - 1}"

    def buffer(self, array, type=None, becomes=None):
        name = self.given(array, type or type_of(array, "memref"))
        self.written[len(self.arguments) - 1] = array.copy() if becomes is None else becomes
        return name

    def at(self, *indices):
        return f"[{', '.join(self.given(int(index)) for index in indices)}]"

    def do(self, text):
        self.lines.append(text)

    def value(self, text):
        self.do(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def expect(self, text, *values):
        name = f"%v{len(self.lines)}"
        self.do(f"{name}:{len(values)} = {text}")
        self.results += [(f"{name}#{n}", value, text) for n, value in enumerate(values)]

    def expect_masked(self, mask, text, value, passthru=None):
        operands = ", ".join(self.given(each) for each in (mask, passthru) if each is not None)
        self.expect(
            f"vector.mask {operands} {{ {text} }} : {type_of(mask)} -> {type_of(value)}", value
        )

    def text(self):
        names = ", ".join(name for name, _, _ in self.results)
        types = ", ".join(type_of(value) for _, value, _ in self.results)
        body = "\n".join(self.lines)
        head = f"func.func @f({', '.join(self.parameters)}) -> ({types})"
        return f"{head} {{\n{body}\nreturn {names} : {types} }}"

    def _as_kernel(self, arguments):
        """A kernel gives no results and takes few numbers, so they go through buffers."""
        cells, lines, names, types = {}, [], [], [p.split(": ", 1)[1] for p in self.parameters]

        def cell(value):
            """A memref of one such value, and where it starts."""
            value, name = np.asarray(value, "i4" if type(value) is int else None), len(lines)
            held = cells.setdefault(value.dtype.name, [])
            start, memref = len(held), type_of(value, "memref")
            held.extend(value.tobytes())
            lines.append(f"%s{name} = arith.constant {start} : index")
            view = f"memref.view %{value.dtype}[%s{name}][] : memref<?xi8> to {memref}"
            lines.append(f"%m{name} = {view}")
            return f"%m{name}[{', '.join(['%c0'] * value.ndim)}] : {memref}", start

        for n, (value, kind) in enumerate(zip(arguments, types, strict=True)):
            names.append(f"%a{n}")
            if kind.startswith("vector"):
                lines.append(f"%a{n} = vector.load {cell(value)[0]}, {kind}")
            elif kind == "index":
                lines.append(f"%w{n} = memref.load {cell(value)[0]}")
                lines.append(f"%a{n} = arith.index_cast %w{n} : i32 to index")
            elif not kind.startswith("memref"):
                lines.append(f"%a{n} = memref.load {cell(value)[0]}")
        given = [type_of(value) for _, value, _ in self.results]
        signature = f"({', '.join(types)}) -> ({', '.join(given)})"
        lines.append(f"%r:{len(given)} = func.call @f({', '.join(names)}) : {signature}")
        starts = []
        for n, ((_, value, _), kind) in enumerate(zip(self.results, given, strict=True)):
            place, start = cell(np.zeros_like(value))
            store, tail = ("vector", f", {kind}") if kind.startswith("vector") else ("memref", "")
            lines.append(f"{store}.store %r#{n}, {place}{tail}")
            starts.append(start)
        memrefs = [n for n, kind in enumerate(types) if kind.startswith("memref")]
        head = ", ".join(
            [*(f"%{name}: memref<?xi8>" for name in cells), *(self.parameters[n] for n in memrefs)]
        )
        body = "\n".join(["%c0 = arith.constant 0 : index", *lines])
        module = pcf_xdsl.parse(f"{self.text()}\nfunc.func @main({head}) {{\n{body}\nreturn }}")
        memory = {name: np.array(held, np.uint8) for name, held in cells.items()}
        pcf_xdsl.jit(module, device=interpreter_as_vulkan_device())(
            *memory.values(), *(arguments[n] for n in memrefs)
        )
        return [
            np.frombuffer(memory[value.dtype.name], value.dtype, value.size, start).reshape(
                value.shape
            )
            for (_, value, _), start in zip(self.results, starts, strict=True)
        ]

    def check(self, engine):
        module = pcf_xdsl.parse(self.text())
        arguments = [a.copy() if isinstance(a, np.ndarray) else a for a in self.arguments]
        if engine == "run":
            results = pcf_xdsl.run(module, "f", *arguments)
        elif engine == "spirv":
            results = self._as_kernel(arguments)
        else:
            results = pcf_xdsl.jit(module, "f")(*arguments)
        for result, (_, value, text) in zip(results, self.results, strict=True):
            np.testing.assert_array_equal(result, value, text)
        for position, value in self.written.items():
            np.testing.assert_array_equal(arguments[position], value, self.parameters[position])
