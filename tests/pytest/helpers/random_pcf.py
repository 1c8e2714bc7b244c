"""Seeded random PCF programs that have no race, for every scope.

A program is `@main(%mem: memref<?xi64>)`. Loops of the outer scopes pick a part of `%mem`, and in
it the innermost scope runs a few stages, each of which adds to its own row. What a stage adds
depends on its indices, ids and counts, so work that is lost, repeated or renumbered shows.
"""

import itertools
import math
import random
from contextlib import contextmanager
from dataclasses import dataclass

ROW = 64
STAGES = 3
_PARTS = 16
MEMORY_SIZE = _PARTS * STAGES * ROW

_MEM = "memref<?xi64>"
_DYNAMIC = "memref<?xi64, strided<[?], offset: ?>>"


@dataclass(frozen=True)
class Scope:
    """`text` takes the number of workers where it has a `{}`."""

    name: str
    text: str = ""
    dimensions: int = 1
    has_barrier: bool = False
    allocates: bool = False
    on_cpu: bool = False
    needs_all_ids: bool = False


SEQUENTIAL = Scope("pcf.sequential", allocates=True, on_cpu=True)
THREADS = Scope("pcf_ext.threads", "<{}>", has_barrier=True, allocates=True, on_cpu=True)
CYCLIC = Scope("pcf_ext.threads", "<{}, cyclic>", has_barrier=True, allocates=True, on_cpu=True)
ANY_THREADS = Scope("pcf_ext.threads", has_barrier=True, allocates=True)
WORKGROUP = Scope("iree_codegen.workgroup_scope", dimensions=3, needs_all_ids=True)
LINEAR = Scope("iree_codegen.workgroup_scope", "<linearize>", dimensions=3)
SUBGROUP = Scope("iree_gpu.subgroup_scope", has_barrier=True, allocates=True)
LANE = Scope("iree_gpu.lane_scope")
BLOCK = Scope("pcf_ext.gpu_block", dimensions=3)
THREAD = Scope("pcf_ext.gpu_thread", dimensions=3, has_barrier=True, allocates=True)

NESTS = {
    "sequential": [SEQUENTIAL],
    "threads": [THREADS],
    "cyclic": [CYCLIC],
    "any_threads": [ANY_THREADS],
    "workgroup": [WORKGROUP],
    "linearized": [LINEAR],
    "subgroup": [SUBGROUP],
    "lane": [LANE],
    "block": [BLOCK],
    "thread": [THREAD],
    "sequential_threads": [SEQUENTIAL, THREADS],
    "threads_sequential": [THREADS, SEQUENTIAL],
    "block_thread": [BLOCK, THREAD],
    "workgroup_subgroup": [WORKGROUP, SUBGROUP],
    "workgroup_subgroup_lane": [LINEAR, SUBGROUP, LANE],
}


@dataclass(frozen=True)
class Program:
    text: str
    workers: dict
    on_cpu: bool
    """Whether native code can run it, with the same number of workers."""
    trip_counts: list
    """The number of iterations of each loop of the innermost scope."""


class _Writer:
    def __init__(self, seed, nest):
        self.random = random.Random(f"{nest} {seed}")
        self.lines = []
        self.trip_counts = []
        self.numbers = itertools.count()
        *outer, self.scope = NESTS[nest]
        self.workers = {scope.name: self.grid(scope, self.random.randint(1, 4)) for scope in outer}
        self.workers[self.scope.name] = self.grid(self.scope, seed % 7 + 1)

    def grid(self, scope, size):
        shapes = itertools.product(range(1, 8), repeat=self.random.randint(1, scope.dimensions))
        return self.random.choice([shape for shape in shapes if math.prod(shape) == size])

    def attribute(self, scope=None):
        scope = scope or self.scope
        return f"#{scope.name}{scope.text.format(self.workers[scope.name][0])}"

    def ref(self, size="?", syncs=False):
        return f"!pcf.sref<{size}xi64, {'sync({})' if syncs else '{}'}>".format(self.attribute())

    def name(self):
        return f"%v{next(self.numbers)}"

    def value(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def index(self, number):
        return self.value(f"arith.constant {number} : index")

    def op(self, kind, a, b, type="index"):
        return self.value(f"arith.{kind} {a}, {b} : {type}")

    def linear(self, indices, counts):
        total = self.index(0)
        for index, count in zip(indices[::-1], counts[::-1], strict=True):
            total = self.op("addi", self.op("muli", total, count), index)
        return total

    def hash(self, indices):
        total = self.index(self.random.randint(1, 9))
        for index in indices:
            total = self.op("addi", self.op("muli", total, self.index(11)), index)
        return self.value(f"arith.index_cast {total} : index to i64")

    def rank(self, scope):
        return self.random.randint(len(self.workers[scope.name]) if scope.needs_all_ids else 1, 4)

    def counts(self, scope, limit, choices=(-1, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 5, 7, 9)):
        rank = self.rank(scope)
        while True:
            counts = [self.random.choice(choices) for _ in range(rank)]
            if math.prod(max(count, 1) for count in counts) <= limit:
                return counts

    def sync(self):
        return "sync true" if self.scope.has_barrier else ""

    @contextmanager
    def loop(self, scope, counts, sync="", refs="", types=""):
        """Gives the result, the indices, and their place in the iteration space."""
        bounds, indices = [*map(self.index, counts)], [self.name() for _ in counts]
        result = self.name()
        if scope is self.scope:
            self.trip_counts.append(math.prod(max(count, 0) for count in counts))
        self.lines.append(
            f"{f'{result} =' if refs else ''} pcf.loop {sync} scope({self.attribute(scope)}) "
            f"count({', '.join(bounds)}) execute{refs}"
            f"[{', '.join(f'{index}: index' for index in indices)}] {types} {{"
        )
        yield result, indices, self.linear(indices, bounds)
        self.lines.append("pcf.return }")

    @contextmanager
    def generic(self, initializer=""):
        """Gives the ids and counts, the worker's number, and the number of workers."""
        rank = self.rank(self.scope)
        ids, counts = [self.name() for _ in range(rank)], [self.name() for _ in range(rank)]
        self.lines.append(
            f"pcf.generic {self.sync()} scope({self.attribute()}) {initializer} "
            f"execute[{', '.join(f'{name}: index' for name in ids + counts)}] {{"
        )
        total = self.index(1)
        for count in counts:
            total = self.op("muli", total, count)
        yield ids + counts, self.linear(ids, counts), total
        self.lines.append("pcf.return }")

    def add(self, row, position, amount):
        old = self.value(f"memref.load {row}[{position}] : {_DYNAMIC}")
        new = self.op("addi", old, amount, "i64")
        self.lines.append(f"memref.store {new}, {row}[{position}] : {_DYNAMIC}")

    def from_other(self, earlier, position, indices):
        """A hash of the indices, plus an element that another worker may have written."""
        amount = self.hash(indices)
        if earlier is None:
            return amount
        other = self.op("remui", self.op("addi", position, self.index(1)), self.index(ROW))
        loaded = self.value(f"memref.load {earlier}[{other}] : {_DYNAMIC}")
        return self.op("addi", amount, loaded, "i64")

    def write(self, ref, type, position, amount):
        """One element, in one of the forms that a slice can take."""
        form = self.random.choice(["vector<1xi64>", "vector<3xi64>", "tensor<1xi64>", "view"])
        where = f"{ref}[{position}] [1] [{self.random.randint(1, 2)}]"
        if form == "view":
            view_type = _DYNAMIC.replace("?", "1", 1)
            view = self.value(f"pcf.get_memref {where} : {type} to {view_type}")
            self.lines.append(f"memref.store {amount}, {view}[{self.index(0)}] : {view_type}")
            return
        made = "tensor.from_elements {} :" if "tensor" in form else "vector.broadcast {} : i64 to"
        piece = self.value(f"{made.format(amount)} {form}")
        self.lines.append(f"pcf.write_slice {piece} into {where} : {form} into {type}")

    def read(self, ref, type, position):
        form = self.random.choice(["vector<1xi64>", "vector<3xi64>", "tensor<1xi64>"])
        piece = self.value(f"pcf.read_slice {ref}[{position}] [1] [1] : {type} to {form}")
        if "tensor" in form:
            return self.value(f"tensor.extract {piece}[{self.index(0)}] : {form}")
        return self.value(f"vector.extract {piece}[0] : i64 from {form}")

    def plain_loop(self, row, earlier):
        with self.loop(self.scope, self.counts(self.scope, ROW), self.sync()) as (_, indices, at):
            self.add(row, at, self.from_other(earlier, at, indices))

    def tied_loop(self, row, earlier):
        ref, type = self.name(), self.ref(syncs=self.scope.has_barrier)
        refs, types = f"({ref} = {row})", f": ({type}) -> ({_DYNAMIC})"
        with self.loop(self.scope, self.counts(self.scope, ROW), "", refs, types) as loop:
            _, indices, at = loop
            amount = self.from_other(earlier, at, indices)
            self.write(ref, type, at, self.op("addi", self.read(ref, type, at), amount, "i64"))

    def early_return(self, row, earlier):
        with self.generic() as (arguments, me, _):
            amount = self.from_other(earlier, me, arguments)
            self.add(row, me, amount)
            residue = self.op("remui", me, self.index(self.random.randint(1, 3)))
            done = self.value(f"arith.cmpi eq, {residue}, {self.index(0)} : index")
            passed = self.name()
            self.lines.append(f"pcf.br.cond_return {done} ^rest({amount} : i64)")
            self.lines.append(f"^rest({passed}: i64):")
            self.add(row, me, passed)

    def loop_in_team(self, row, earlier):
        with self.generic() as (_, me, _):
            # Adding the worker's number shows who was given each point.
            counts = self.counts(self.scope, ROW)
            with self.loop(self.scope, counts) as (_, indices, at):
                self.add(row, at, self.from_other(earlier, at, [me, *indices]))

    def loop_in_loop(self, row, earlier):
        outer_counts, counts = self.counts(self.scope, 6), self.counts(self.scope, 10)
        with (
            self.loop(self.scope, outer_counts, self.sync()) as (_, outer_indices, outer),
            self.loop(self.scope, counts) as (_, indices, inner),
        ):
            at = self.linear([inner, outer], [self.index(10), self.index(6)])
            self.add(row, at, self.from_other(earlier, at, outer_indices + indices))

    def exchange(self, row, earlier):
        scratch, shared, type = self.name(), self.name(), self.ref(7)
        initializer = (
            f"initialize {{ {scratch} = pcf.alloc() : {type}\n pcf.yield {scratch} : {type} }} "
            f"-> ({shared}: {type})"
        )
        in_body = self.random.random() < 0.3
        with self.generic("" if in_body else initializer) as (arguments, me, total):
            if in_body:
                self.lines.append(f"{shared} = pcf.alloc() : {type}")
            self.write(shared, type, me, self.from_other(earlier, me, arguments))
            if self.scope.has_barrier:
                self.lines.append(f"pcf_ext.barrier scope({self.attribute()})")
            right = self.op("remui", self.op("addi", me, self.index(1)), total)
            self.add(row, me, self.read(shared, type, right))

    def own_result(self, row, earlier):
        """One loop allocates its result, and another adds it to the row in reverse."""
        counts = self.counts(self.scope, ROW, (1, 2, 3, 5))
        size = math.prod(counts)
        is_dynamic = self.random.random() < 0.5
        extent = "?" if is_dynamic else size
        ref, type, made = self.name(), self.ref(extent), f"memref<{extent}xi64>"
        types = f": ({type}) -> ({made}{f'{{{self.index(size)}}}' if is_dynamic else ''})"
        with self.loop(self.scope, counts, self.sync(), f"({ref})", types) as (result, indices, at):
            self.write(ref, type, at, self.from_other(earlier, at, indices))
        with self.loop(self.scope, [size], self.sync()) as (_, _, at):
            mirrored = self.op("subi", self.index(size - 1), at)
            self.add(row, at, self.value(f"memref.load {result}[{mirrored}] : {made}"))

    def stages(self, part):
        kinds = [self.plain_loop, self.tied_loop, self.early_return]
        kinds += [self.loop_in_team, self.loop_in_loop]
        kinds += [self.exchange, self.own_result] if self.scope.allocates else []
        earlier = None
        for stage in range(STAGES):
            number = self.linear([self.index(stage), part], [self.index(STAGES), self.index(1)])
            start = self.op("muli", number, self.index(ROW))
            view = f"%mem[{start}] [{self.index(ROW)}] [{self.index(1)}]"
            row = self.value(f"memref.subview {view} : {_MEM} to {_DYNAMIC}")
            self.random.choice(kinds)(row, earlier)
            earlier = row if self.scope.has_barrier or self.scope is SEQUENTIAL else None

    def nest(self, scopes, part):
        if len(scopes) == 1:
            return self.stages(part)
        with self.loop(scopes[0], self.counts(scopes[0], 4, (1, 1, 2, 3))) as (_, _, at):
            self.nest(scopes[1:], self.linear([at, part], [self.index(4), self.index(1)]))


def random_program(seed, nest):
    """`nest` is a key of `NESTS`. Seeds 0 to 6 give its innermost scope 1 to 7 workers."""
    scopes = NESTS[nest]
    writer = _Writer(seed, nest)
    writer.nest(scopes, writer.index(0))
    text = "\n".join([f"func.func @main(%mem: {_MEM}) {{", *writer.lines, "return }"])
    return Program(text, writer.workers, all(scope.on_cpu for scope in scopes), writer.trip_counts)


def random_forall(seed, on_tensor):
    """A `@main` whose `scf.forall` changes parts of its argument, and that argument's shape."""
    choose = random.Random(seed)
    rank = choose.randint(1, 3)
    starts = [choose.randint(0, 2) for _ in range(rank)]
    stops = [choose.choice([0, 3, 4, 4, 5, 5, 5]) for _ in range(rank)]
    steps = [choose.randint(1, 3) for _ in range(rank)]
    whole = f"{'tensor' if on_tensor else 'memref'}<{'5x' * rank}i64>"
    cell = f"tensor<{'1x' * rank}i64>"

    def listed(items):
        return ", ".join(map(str, items))

    def bounds(numbers):
        return listed(f"%c{n}" if choose.random() < 0.5 else n for n in numbers)

    indices, ones = listed(f"%i{d}" for d in range(rank)), listed([1] * rank)
    head = (
        f"scf.forall ({indices}) = ({bounds(starts)}) to ({bounds(stops)}) step ({bounds(steps)})"
    )
    change = f"""
        %place = affine.linearize_index [{indices}] by ({listed([7] * rank)}) : index
        %amount = arith.index_cast %place : index to i64
        %new = arith.addi %old, %amount : i64"""
    on_tensors = f"""%result = {head} shared_outs(%out = %init) -> ({whole}) {{
        %old = tensor.extract %out[{indices}] : {whole} {change}
        %cell = tensor.from_elements %new : {cell}
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %cell into %out[{indices}] [{ones}] [{ones}]
            : {cell} into {whole}
        }}
      }}
      return %result : {whole}"""
    on_memrefs = f"""{head} {{
        %old = memref.load %init[{indices}] : {whole} {change}
        memref.store %new, %init[{indices}] : {whole}
      }}
      return %init : {whole}"""
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(6))
    body = on_tensors if on_tensor else on_memrefs
    return f"func.func @main(%init: {whole}) -> {whole} {{ {constants}\n{body} }}", (5,) * rank
