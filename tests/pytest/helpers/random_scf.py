"""Seeded random programs that nest all seven scf constructs, and the values they must return.

`random_program(seed)` is the text of a `func.func @main() -> i64` that ends, has no undefined
behaviour, and threads a hash through every region it enters, so a wrong branch, trip count or
forwarded value changes its result. Parallel loops combine their iterations commutatively.
`random_case(seed)` also gives that result, worked out in Python beside the text.
"""

import itertools
import random

CONSTRUCTS = ("for", "if", "while", "execute_region", "index_switch", "parallel", "forall")
_MULTIPLIER = 1000003
_CASES = (0, 1, 2, -1, -2, 2**31, 2**32, 2**32 + 1, -(2**32), 2**63 - 1, -(2**63))


def _signed(value, width=64):
    half = 1 << (width - 1)
    return (value + half) % (2 * half) - half


def _mix(state, value):
    return _signed(state * _MULTIPLIER + value)


def _pick(state, count):
    return ((state % 2**64) >> 7) % count


class _Writer:
    """Each construct takes the name of the hash, writes its ops, and returns the name of the new
    hash with a Python function from the old value to the new."""

    def __init__(self, seed, constructs, portable):
        self.random = random.Random(seed)
        self.constructs = constructs
        self.portable = portable
        self.lines = []
        self.numbers = itertools.count()

    def name(self):
        return f"%v{next(self.numbers)}"

    def line(self, text):
        self.lines.append(text)

    def op(self, text):
        name = self.name()
        self.line(f"{name} = {text}")
        return name

    def constant(self, value, type="i64"):
        return self.op(f"arith.constant {value} : {type}")

    def bound(self, value, type, state):
        """`value`, at times computed so that a pass cannot see that it is a constant."""
        name = self.constant(value, type)
        if type == "index" or self.random.random() < 0.6:
            return name
        same = self.op(f"arith.cmpi eq, {state}, {state} : i64")
        return self.op(f"arith.select {same}, {name}, {self.constant(0, type)} : {type}")

    def mix(self, state, value):
        scaled = self.op(f"arith.muli {state}, {self.constant(_MULTIPLIER)} : i64")
        return self.op(f"arith.addi {scaled}, {value} : i64")

    def pick(self, state, count):
        high = self.op(f"arith.shrui {state}, {self.constant(7)} : i64")
        return self.op(f"arith.remui {high}, {self.constant(count)} : i64")

    def coin(self, state):
        return self.op(f"arith.cmpi ne, {self.pick(state, 2)}, {self.constant(0)} : i64")

    def widen(self, value, type, unsigned=False):
        if type == "i64":
            return value
        cast = "index_cast" if type == "index" else "extui" if unsigned else "extsi"
        return self.op(f"arith.{cast} {value} : {type} to i64")

    def cell(self, state):
        cell = self.op("memref.alloc() : memref<i64>")
        self.line(f"memref.store {state}, {cell}[] : memref<i64>")
        return cell

    def take(self, cell):
        value = self.op(f"memref.load {cell}[] : memref<i64>")
        self.line(f"memref.dealloc {cell} : memref<i64>")
        return value

    def body(self, state, depth, counts=(0, 1, 1, 2)):
        salt = self.random.randrange(1, 1 << 20)
        state = self.mix(state, self.constant(salt))
        steps = []
        for _ in range(self.random.choice(counts) if depth else 0):
            construct = getattr(self, f"write_{self.random.choice(self.constructs)}")
            state, step = construct(state, depth - 1)
            steps.append(step)

        def model(value):
            value = _mix(value, salt)
            for step in steps:
                value = step(value)
            return value

        return state, model

    def yielding(self, state, depth):
        result, model = self.body(state, depth)
        self.line(f"scf.yield {result} : i64")
        return model

    def write_for(self, state, depth):
        type = self.random.choice(("index", "i8", "i16", "i32", "i64"))
        width = 64 if type == "index" else int(type[1:])
        unsigned = self.random.random() < 0.4
        step, span = self.random.randint(1, 5), self.random.randint(-2, 9)
        limit = 2**width - 1 if unsigned else 2 ** (width - 1) - 1
        ends = [11, limit - step] + ([2 ** (width - 1) + 2] if unsigned else [2, -3])
        if not self.portable:
            ends.append(limit)
        upper = self.random.choice(ends)
        lower = min(upper - span, limit)
        start, end, stride = (
            self.bound(_signed(value, width), type, state) for value in (lower, upper, step)
        )
        result, counter, first, second = (self.name() for _ in range(4))
        self.line(
            f"{result}:2 = scf.for {'unsigned ' * unsigned}{counter} = {start} to {end} "
            f"step {stride} iter_args({first} = {state}, {second} = {self.constant(1)}) "
            f"-> (i64, i64){'' if type == 'index' else f' : {type}'} {{"
        )
        inner, body = self.body(self.mix(first, self.widen(counter, type, unsigned)), depth)
        self.line(f"scf.yield {self.mix(inner, second)}, {first} : i64, i64")
        self.line("}")

        def model(value):
            other = 1
            for i in range(lower, upper, step):
                value, other = _mix(body(_mix(value, i)), other), value
            return _mix(value, other)

        return self.mix(f"{result}#0", f"{result}#1"), model

    def write_if(self, state, depth):
        condition = self.coin(state)
        form = self.random.choice(("results", "then", "then-else"))
        if form == "results":
            result = self.op(f"scf.if {condition} -> (i64) {{")
            arms = [self.yielding(state, depth)]
            self.line("} else {")
            arms.append(self.yielding(state, depth))
            self.line("}")
        else:
            cell, arms = self.cell(state), []
            for opening in (f"scf.if {condition} {{", "} else {")[: 1 + (form == "then-else")]:
                self.line(opening)
                inner, arm = self.body(state, depth)
                self.line(f"memref.store {inner}, {cell}[] : memref<i64>")
                arms.append(arm)
            self.line("}")
            arms.append(lambda value: value)
            result = self.take(cell)
        return result, lambda value: arms[1 - _pick(value, 2)](value)

    def write_while(self, state, depth):
        form = self.random.choice(("full", "forwarding", "swapping"))
        trips = self.pick(state, 3)
        result, n, a, b, m, c, d = (self.name() for _ in range(7))
        types = "i64, i64, i64"
        self.line(
            f"{result}:3 = scf.while ({n} = {self.constant(0)}, {a} = {state}, "
            f"{b} = {self.constant(5)}) : ({types}) -> ({types}) {{"
        )
        inner, before = self.body(self.mix(a, b), depth)
        more = self.op(f"arith.cmpi slt, {n}, {trips} : i64")
        following = self.op(f"arith.addi {n}, {self.constant(1)} : i64")
        self.line(f"scf.condition({more}) {following}, {inner}, {a} : {types}")
        self.line("} do {")
        self.line(f"^bb0({m}: i64, {c}: i64, {d}: i64):")
        after = None
        if form == "full":
            c, after = self.body(c, depth)
        elif form == "swapping":
            c, d = d, c
        self.line(f"scf.yield {m}, {c}, {d} : {types}")
        self.line("}")

        def model(value):
            other = 5
            for _ in range(_pick(value, 3)):
                value, other = before(_mix(value, other)), value
                if form == "full":
                    value = after(value)
                elif form == "swapping":
                    value, other = other, value
            return _mix(before(_mix(value, other)), value)

        return self.mix(f"{result}#1", f"{result}#2"), model

    def write_execute_region(self, state, depth):
        result = self.op("scf.execute_region -> (i64) {")
        if self.random.random() < 0.3:
            model = self.yielding(state, depth)
            self.line("}")
            return result, model
        early, middle, last = (f"^b{next(self.numbers)}" for _ in range(3))
        inner, entry = self.body(state, depth)
        self.line(f"cf.cond_br {self.coin(inner)}, {early}, {middle}")
        self.line(f"{early}:")
        leave = self.yielding(inner, depth)
        self.line(f"{middle}:")
        passed, stay = self.body(inner, depth)
        argument = self.name()
        self.line(f"cf.br {last}({passed} : i64)")
        self.line(f"{last}({argument}: i64):")
        self.line(f"scf.yield {self.mix(argument, inner)} : i64")
        self.line("}")

        def model(value):
            value = entry(value)
            return leave(value) if _pick(value, 2) else _mix(stay(value), value)

        return result, model

    def write_index_switch(self, state, depth):
        values = _CASES[:5] if self.portable else _CASES
        choices = self.random.sample(values, self.random.randint(1, 4))
        cases = choices[1:]
        which = self.pick(state, len(choices))
        selector = self.constant(choices[0], "index")
        for number, case in enumerate(cases, 1):
            hit = self.op(f"arith.cmpi eq, {which}, {self.constant(number)} : i64")
            chosen = self.constant(case, "index")
            selector = self.op(f"arith.select {hit}, {chosen}, {selector} : index")
        result = self.op(f"scf.index_switch {selector} -> i64")
        arms = []
        for label in [f"case {case}" for case in cases] + ["default"]:
            self.line(f"{label} {{")
            arms.append(self.yielding(state, depth))
            self.line("}")
        return result, lambda value: arms[_pick(value, len(choices)) - 1](value)

    def space(self):
        """The ranges of a parallel loop, and the names of its induction variables."""
        ranges = []
        for _ in range(self.random.randint(1, 2)):
            lower, step = self.random.randint(-2, 2), self.random.randint(1, 3)
            ranges.append(range(lower, lower + self.random.randint(0, 2 * step), step))
        return ranges, [self.name() for _ in ranges]

    def point_body(self, state, counters, depth):
        for counter in counters:
            state = self.mix(state, self.widen(counter, "index"))
        result, body = self.body(state, depth)

        def model(value, point):
            for i in point:
                value = _mix(value, i)
            return body(value)

        return result, model

    def write_parallel(self, state, depth):
        ranges, counters = self.space()
        lower, upper, step = (
            ", ".join(self.constant(getattr(r, part), "index") for r in ranges)
            for part in ("start", "stop", "step")
        )
        result = self.name()
        self.line(
            f"{result}:2 = scf.parallel ({', '.join(counters)}) = ({lower}) to ({upper}) "
            f"step ({step}) init ({state}, {self.constant(3)}) -> (i64, i64) {{"
        )
        inner, body = self.point_body(state, counters, depth)
        self.line(f"scf.reduce({inner}, {self.mix(inner, inner)} : i64, i64) {{")
        for combiner, closing in (("addi", "}, {"), ("xori", "}")):
            left, right = self.name(), self.name()
            self.line(f"^bb0({left}: i64, {right}: i64):")
            combined = self.op(f"arith.{combiner} {left}, {right} : i64")
            if "if" in self.constructs and self.random.random() < 0.3:
                kept = self.op(f"scf.if {self.coin(left)} -> (i64) {{")
                self.line(f"scf.yield {combined} : i64")
                self.line("} else {")
                self.line(f"scf.yield {self.op(f'arith.{combiner} {right}, {left} : i64')} : i64")
                self.line("}")
                combined = kept
            self.line(f"scf.reduce.return {combined} : i64")
            self.line(closing)
        self.line("}")

        def model(value):
            total, bits = value, 3
            for point in itertools.product(*ranges):
                part = body(value, point)
                total, bits = total + part, bits ^ _mix(part, part)
            return _mix(total, bits)

        return self.mix(f"{result}#0", f"{result}#1"), model

    def write_forall(self, state, depth):
        """Each iteration stores to an element of its own, and straight-line code sums them."""
        ranges, counters = self.space()
        points = list(itertools.product(*ranges))
        type = f"memref<{'10x' * len(ranges)}i64>"
        buffer = self.op(f"memref.alloc() : {type}")

        def mixed(value):
            static = self.random.random() < 0.5
            return str(value) if static else self.constant(value, "index")

        lower, upper, step = (
            ", ".join(mixed(getattr(r, part)) for r in ranges) for part in ("start", "stop", "step")
        )
        self.line(f"scf.forall ({', '.join(counters)}) = ({lower}) to ({upper}) step ({step}) {{")
        inner, body = self.point_body(state, counters, depth)
        two = self.constant(2, "index")
        at = ", ".join(self.op(f"arith.addi {counter}, {two} : index") for counter in counters)
        self.line(f"memref.store {inner}, {buffer}[{at}] : {type}")
        self.line("}")
        for point in points:
            at = ", ".join(self.constant(i + 2, "index") for i in point)
            state = self.mix(state, self.op(f"memref.load {buffer}[{at}] : {type}"))
        self.line(f"memref.dealloc {buffer} : {type}")

        def model(value):
            result = value
            for point in points:
                result = _mix(result, body(value, point))
            return result

        return state, model


def random_case(seed, depth=3, constructs=CONSTRUCTS, portable=False):
    """The text of a program, and the value that its `@main` returns.

    A `portable` program avoids what mlir-opt 22 lowers wrongly: switch cases past 32 bits, and
    a last step that passes the largest value of the induction variable.
    """
    writer = _Writer(seed, constructs, portable)
    result, model = writer.body(writer.constant(seed), depth, counts=(2, 3))
    lines = "".join(f"  {line}\n" for line in writer.lines)
    return f"func.func @main() -> i64 {{\n{lines}  return {result} : i64\n}}\n", model(seed)


def random_program(seed, **options):
    return random_case(seed, **options)[0]
