"""Random teams that pass buffers around, each with a NumPy model of what it computes.

`@main(out, first, n)` has no race: each op syncs, and all workers take the same branches. Every
statement is written as text and as a function on a dictionary of values, side by side.
"""

import random
from dataclasses import dataclass, field

import numpy as np

SIZE, PRIME = 3, 1_000_003
SCOPES = {"threads": f"#pcf_ext.threads<{SIZE}>", "gpu": "#pcf_ext.gpu_thread"}
WORKERS = {"gpu_thread": SIZE}
_OUT = f"memref<{SIZE}xindex>"
_VIEW = f"memref<{SIZE}xindex, strided<[?], offset: ?>>"
_CONSTANTS = [f"%c{n} = arith.constant {n} : index" for n in (*range(8), PRIME)]


@dataclass
class _Block:
    buffers: list
    numbers: list
    lines: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    slots: list = field(default_factory=list)
    is_plain: bool = False
    """Holds no PCF op, since a team of threads calls it."""

    def add(self, text, step=None):
        self.lines.append(text)
        self.steps += [step] if step else []

    def inner(self, buffers=(), numbers=()):
        visible = [*self.buffers, *buffers], [*self.numbers, *numbers]
        return _Block(*visible, slots=list(self.slots), is_plain=self.is_plain)

    def run(self, values):
        for step in self.steps:
            step(values)

    def __str__(self):
        return "\n".join(self.lines)


def _mix(a, b):
    return (a * 7 + b) % PRIME


class Team:
    """`text` is the program, `kinds` the statements in it, and `model` its meaning."""

    def __init__(self, seed, scope):
        self.random, self.scope = random.Random(seed), scope
        self.in_team = self.random.random() < 0.6
        self.is_dynamic = self.random.random() < 0.3
        self.count, self.functions, self.kinds = 0, [], set()
        self.main = _Block(["%first"], ["%c1", "%c2"])
        self.fill(self.main, depth=2, length=3)
        for buffer in self.main.buffers[1:][-2:]:
            self.observe(self.main, buffer)
        body = str(self.main)
        if self.in_team:
            head = "pcf.generic sync true scope(#scope) execute[%me: index, %all: index]"
            body = f"{head} {{\n{body}\npcf.return\n}}"
        shape = "?" if self.is_dynamic else SIZE
        self.text = "\n".join(
            [
                f"#scope = {SCOPES[scope]}",
                f"!buf = memref<{shape}xindex>",
                f"!ref = !pcf.sref<{shape}xindex, #scope>",
                *self.functions,
                f"func.func @main(%out: {_OUT}, %first: !buf, %n: index) {{",
                *_CONSTANTS,
                body,
                "return\n}",
            ]
        )

    def model(self, out, first):
        self.main.run({"%out": out, "%first": first, "%c1": 1, "%c2": 2})

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def pick(self, choices):
        """Mostly one of the latest, so that values travel far."""
        return self.random.choice(choices[-2:] if self.random.random() < 0.7 else choices)

    def fill(self, block, depth, length):
        kinds = ["select", "memory", "reduce"]
        if not block.is_plain:
            kinds += ["make"] * 4 + ["observe"] * 2 + ["update", "initialize", "scratch", "untaken"]
        if depth:
            kinds += ["loop"] * 3 + ["call"] * 2 + ["branch", "jump", "alloca_scope"]
        for _ in range(self.random.randint(1, length) + (block is self.main)):
            kind = self.random.choice(kinds)
            self.kinds.add(kind)
            nests = kind in ("loop", "call", "branch", "jump", "alloca_scope")
            getattr(self, kind)(block, *[depth - 1] * nests)

    def nested(self, block, depth, buffers=(), numbers=()):
        inner = block.inner(buffers, numbers)
        self.fill(inner, depth, 2)
        return inner

    # Pieces of text

    def mixed(self, a, b):
        """Lines that compute `_mix(a, b)`, and the name of that."""
        times, plus, rest = self.name(), self.name(), self.name()
        return (
            f"{times} = arith.muli {a}, %c7 : index\n{plus} = arith.addi {times}, {b} : index\n"
            f"{rest} = arith.remui {plus}, %c{PRIME} : index\n"
        ), rest

    def neighbour(self, buffer, at, type="!buf"):
        after, wrapped, value = self.name(), self.name(), self.name()
        return (
            f"{after} = arith.addi {at}, %c1 : index\n"
            f"{wrapped} = arith.remui {after}, %c{SIZE} : index\n"
            f"{value} = memref.load {buffer}[{wrapped}] : {type}\n"
        ), value

    def note(self, at, value):
        """Mix `value` into one element of the output."""
        old = self.name()
        lines, new = self.mixed(old, value)
        element = f"%out[{at}] : {_OUT}\n"
        return f"{old} = memref.load {element}{lines}memref.store {new}, {element}"

    def write(self, value, reference, at):
        cell = self.name()
        return (
            f"{cell} = vector.broadcast {value} : index to vector<1xindex>\n"
            f"pcf.write_slice {cell} into {reference}[{at}] [1] [1] : vector<1xindex> into !ref\n"
        )

    def parallel(self, at, body, reference="", result=""):
        """An op that runs `body` for each element."""
        reference = reference and f"({reference})"
        result = result and f": (!ref) -> ({result})"
        if self.random.random() < 0.5:
            head = (
                f"pcf.loop sync true scope(#scope) count(%c{SIZE}) execute{reference}[{at}: index]"
            )
        else:
            ids = f"[{at}: index, {self.name()}: index]"
            head = f"pcf.generic sync true scope(#scope) execute{reference}{ids}"
        return f"{head} {result} {{\n{body}pcf.return\n}}"

    def condition(self, block):
        number, bound, name = self.pick(block.numbers), self.random.randrange(1, 3), self.name()
        block.add(f"{name} = arith.cmpi ult, {number}, %c{bound} : index")
        return name, lambda values: values[number] < bound

    # Statements

    def make(self, block):
        source, salt = self.pick(block.buffers), self.pick(block.numbers)
        result, reference, at = self.name(), self.name(), self.name()
        read, value = self.neighbour(source, at)
        mix, value = self.mixed(value, salt)
        type = "!buf{%n}" if self.is_dynamic else "!buf"
        op = self.parallel(at, read + mix + self.write(value, reference, at), reference, type)
        block.add(
            f"{result} = {op}", lambda v: v.update({result: _mix(np.roll(v[source], -1), v[salt])})
        )
        block.buffers.append(result)

    def update(self, block):
        buffer, result, reference, at, old = (
            self.pick(block.buffers),
            *(self.name() for _ in "1234"),
        )
        mix, new = self.mixed(old, at)
        body = f"{old} = memref.load {buffer}[{at}] : !buf\n{mix}{self.write(new, reference, at)}"

        def step(values):
            values[result] = values[buffer]
            values[buffer][:] = _mix(values[buffer], np.arange(SIZE))

        if self.in_team:
            block.add("pcf_ext.barrier scope(#scope)")
        block.add(f"{result} = {self.parallel(at, body, f'{reference} = {buffer}', '!buf')}", step)
        block.buffers.append(result)

    def observe(self, block, buffer=None):
        buffer = buffer or self.pick(block.buffers)
        if self.in_team:
            read, value = self.neighbour(buffer, "%me")
            text, seen = read + self.note("%me", value), lambda array: np.roll(array, -1)
        else:
            (read, value), at = self.neighbour(buffer, "%c0"), self.name()
            text, seen = read + self.parallel(at, self.note(at, value)), lambda array: array[1]
        block.add(text, lambda v: np.copyto(v["%out"], _mix(v["%out"], seen(v[buffer]))))

    def initialize(self, block):
        """The first worker's value goes to all: its id, or what it reads or counts."""
        buffer, number = self.pick(block.buffers), self.pick(block.numbers)
        given, at, count = self.name(), self.name(), self.name()
        kind = self.random.choice(["id", "read", "write"] if self.in_team else ["read", "write"])
        lines, value = self.mixed("%me", number) if kind == "id" else self.neighbour(buffer, "%c0")
        if kind == "write":
            mix, value = self.mixed(value, number)
            lines += f"{mix}memref.store {value}, {buffer}[%c1] : !buf\n"
            if self.in_team:
                block.add("pcf_ext.barrier scope(#scope)")

        def step(values):
            if kind == "write":
                values[buffer][1] = _mix(values[buffer][1], values[number])
            seen = _mix(0, values[number]) if kind == "id" else values[buffer][1]
            values["%out"][:] = _mix(values["%out"], seen)

        block.add(
            f"pcf.generic sync true scope(#scope) initialize {{\n{lines}pcf.yield {value} : index\n"
            f"}} -> ({given}: index) execute[{at}: index, {count}: index] {{\n"
            f"{self.note(at, given)}pcf.return\n}}",
            step,
        )

    def scratch(self, block):
        buffer, shared, view, at, count, own = (
            self.pick(block.buffers),
            *(self.name() for _ in "12345"),
        )
        read, value = self.neighbour(view, at, _VIEW)
        block.add(
            f"pcf.generic sync true scope(#scope) execute[{at}: index, {count}: index] {{\n"
            f"{shared} = pcf.alloc({count if self.is_dynamic else ''}) : !ref\n"
            f"{own} = memref.load {buffer}[{at}] : !buf\n{self.write(own, shared, at)}"
            f"{view} = pcf.get_memref {shared}[0] [{SIZE}] [1] : !ref to {_VIEW}\n"
            f"pcf_ext.barrier scope(#scope)\n{read}{self.note(at, value)}pcf.return\n}}",
            lambda v: np.copyto(v["%out"], _mix(v["%out"], np.roll(v[buffer], -1))),
        )

    def untaken(self, block):
        """An allocation whose size makes no sense, where it does not run."""
        size, never, number = self.name(), self.name(), self.pick(block.numbers)
        alloc = f"{self.name()} = pcf.alloc({size}) : !pcf.sref<?xindex, #scope>"
        guard = self.random.choice(
            [f"scf.if {never}", f"scf.for {self.name()} = %c7 to {number} step %c1"]
        )
        body = f"{never} = arith.cmpi ugt, {number}, %c7 : index\n{guard} {{\n{alloc}\n}}\n"
        block.add(f"{size} = arith.subi %n, %c7 : index\n{self.parallel(self.name(), body)}")

    def select(self, block):
        (name, holds), result = self.condition(block), self.name()
        a, b = self.pick(block.buffers), self.random.choice(block.buffers)
        block.add(
            f"{result} = arith.select {name}, {a}, {b} : !buf",
            lambda v: v.update({result: v[a if holds(v) else b]}),
        )
        block.buffers.append(result)

    def memory(self, block):
        """Swap a buffer with the one in a slot, which may be from an earlier round."""
        buffer, result = self.pick(block.buffers), self.name()
        if not block.slots:
            self.new_slot(block)
        slot = self.random.choice(block.slots)
        block.add(
            f"{result} = memref.load {slot}[] : memref<!buf>\n"
            f"memref.store {buffer}, {slot}[] : memref<!buf>",
            lambda v: v.update({result: v[slot], slot: v[buffer]}),
        )
        block.buffers.append(result)

    def new_slot(self, block):
        slot, buffer = self.name(), self.pick(block.buffers)
        block.add(
            f"{slot} = memref.alloca() : memref<!buf>\n"
            f"memref.store {buffer}, {slot}[] : memref<!buf>",
            lambda v: v.update({slot: v[buffer]}),
        )
        block.slots.append(slot)

    def reduce(self, block):
        """Of a start and what two iterations give, the buffer with the greatest first element."""
        start, index, result, a, b, x, y, more, best = (
            self.pick(block.buffers),
            *(self.name() for _ in range(8)),
        )
        inner = block.inner(numbers=[index])
        if not block.is_plain and self.random.random() < 0.4:
            self.make(inner)
        given = inner.buffers[-1]

        def step(values):
            candidates = [values[start]]
            for values[index] in range(2):
                inner.run(values)
                candidates.append(values[given])
            values[result] = max(candidates, key=lambda array: array[0])

        block.add(
            f"{result} = scf.parallel ({index}) = (%c0) to (%c2) step (%c1) init ({start}) "
            f"-> !buf {{\n{inner}\nscf.reduce({given} : !buf) {{\n^bb0({a}: !buf, {b}: !buf):\n"
            f"{x} = memref.load {a}[%c0] : !buf\n{y} = memref.load {b}[%c0] : !buf\n"
            f"{more} = arith.cmpi uge, {x}, {y} : index\n"
            f"{best} = arith.select {more}, {a}, {b} : !buf\n"
            f"scf.reduce.return {best} : !buf\n}}\n}}",
            step,
        )
        block.buffers.append(result)

    def loop(self, block, depth):
        if self.random.random() < 0.3:
            self.new_slot(block)
        trips, index, width = (
            self.random.choice([0, 2, 2, 3]),
            self.name(),
            self.random.randrange(3),
        )
        starts = [self.pick(block.buffers) for _ in range(width)]
        carried, results = ([self.name() for _ in starts] for _ in "12")
        inner = self.nested(block, depth, carried, [index])
        given = [self.pick(inner.buffers) for _ in starts]

        def step(values):
            state = [values[name] for name in starts]
            for values[index] in range(trips):
                values.update(zip(carried, state, strict=True))
                inner.run(values)
                state = [values[name] for name in given]
            values.update(zip(results, state, strict=True))

        text = f"scf.for {index} = %c0 to %c{trips} step %c1"
        if width:
            types = ", ".join(["!buf"] * width)
            pairs = ", ".join(f"{a} = {b}" for a, b in zip(carried, starts, strict=True))
            text = f"{', '.join(results)} = {text} iter_args({pairs}) -> ({types})"
            inner.add(f"scf.yield {', '.join(given)} : {types}")
        block.add(f"{text} {{\n{inner}\n}}", step)
        block.buffers += results

    def choice(self, block, depth, template):
        (name, holds), result = self.condition(block), self.name()
        sides = [self.nested(block, depth) for _ in "12"]
        given = [self.pick(side.buffers) for side in sides]

        def step(values):
            taken = 0 if holds(values) else 1
            sides[taken].run(values)
            values[result] = values[given[taken]]

        label = result[1:]
        block.add(f"{result} = " + template.format(name, *sides, *given, label=label), step)
        block.buffers.append(result)

    def branch(self, block, depth):
        self.choice(
            block,
            depth,
            "scf.if {0} -> (!buf) {{\n{1}\nscf.yield {3} : !buf\n}} else {{\n"
            "{2}\nscf.yield {4} : !buf\n}}",
        )

    def jump(self, block, depth):
        self.choice(
            block,
            depth,
            "scf.execute_region -> !buf {{\ncf.cond_br {0}, ^a{label}, ^b{label}\n"
            "^a{label}:\n{1}\ncf.br ^end{label}({3} : !buf)\n"
            "^b{label}:\n{2}\ncf.br ^end{label}({4} : !buf)\n"
            "^end{label}(%met_{label}: !buf):\nscf.yield %met_{label} : !buf\n}}",
        )

    def alloca_scope(self, block, depth):
        inner, result = self.nested(block, depth), self.name()
        given = self.pick(inner.buffers)
        block.add(
            f"{result} = memref.alloca_scope -> (!buf) {{\n{inner}\n"
            f"memref.alloca_scope.return {given} : !buf\n}}",
            lambda v: (inner.run(v), v.update({result: v[given]})),
        )
        block.buffers.append(result)

    def call(self, block, depth):
        a, b, number, symbol = self.name(), self.name(), self.name(), "@f" + self.name()[2:]
        is_plain = block.is_plain or (self.in_team and self.scope == "threads")
        body = _Block([a, b], ["%c1", number], is_plain=is_plain)
        self.fill(body, depth, 2)
        returned = self.pick(body.buffers)
        me = "%me" if self.in_team else "%c0"
        types = f"({_OUT}, index, index, !buf, !buf, index) -> !buf"
        self.functions.append(
            f"func.func private {symbol}(%out: {_OUT}, %n: index, %me: index, {a}: !buf, "
            f"{b}: !buf, {number}: index) -> !buf {{\n" + "\n".join(_CONSTANTS) + f"\n{body}\n"
            f"return {returned} : !buf\n}}"
        )
        for _ in range(self.random.randint(1, 2)):
            given = self.pick(block.buffers), self.pick(block.buffers), self.pick(block.numbers)
            result = self.name()

            def step(values, given=given, result=result):
                frame = {"%out": values["%out"], "%c1": 1}
                frame |= {p: values[g] for p, g in zip((a, b, number), given, strict=True)}
                body.run(frame)
                values[result] = frame[returned]

            operands = ", ".join(["%out", "%n", me, *given])
            block.add(f"{result} = func.call {symbol}({operands}) : {types}", step)
            block.buffers.append(result)
