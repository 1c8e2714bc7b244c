"""Seeded random kernels on blocks and threads that have no race, and any one result.

A kernel is `@main(%mem: memref<?xi64>)`. Each thread threads a hash through a few stages, and
stores it after each, so a wrong branch, exchange or barrier shows.
"""

import itertools
import random
import re

import random_scf

LANES = 8
_MEM, _SHARED = "memref<?xi64>", "memref<32xi64, #gpu.address_space<workgroup>>"
_TOTALS = 8
MEMORY_SIZE = 4 * 32 + _TOTALS


class _Writer:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.lines, self.functions = [], []
        self.threads = self.random.choice([(8, 1, 1), (4, 3, 1), (16, 2, 1), (5, 2, 2), (3, 1, 1)])
        self.blocks = self.random.choice([(1, 1, 1), (3, 1, 1), (2, 2, 1)])

    def name(self, sigil="%v"):
        return f"{sigil}{next(self.numbers)}"

    def op(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def constant(self, number, type="i64"):
        return self.op(f"arith.constant {number} : {type}")

    def mix(self, state, other=None):
        other = other or self.constant(self.random.randrange(1 << 40))
        scaled = self.op(f"arith.muli {state}, {self.constant(6364136223846793005)} : i64")
        return self.op(f"arith.addi {scaled}, {other} : i64")

    def coin(self, state):
        high = self.op(f"arith.shrui {state}, {self.constant(self.random.randrange(30, 60))} : i64")
        return self.op(f"arith.trunci {high} : i64 to i1")

    def structured(self, state):
        text = random_scf.random_program(self.random.randrange(1000), depth=2)
        name = self.name("@f")
        text = text.replace("func.func @main()", f"func.func private {name}(%seed: i64)")
        text = re.sub(r"arith.constant \d+", "arith.addi %seed, %seed", text, count=1)
        self.functions.append(text)
        return self.op(f"func.call {name}({state}) : (i64) -> i64")

    def blocks_of(self, state, fuel, depth, exits):
        """Plain blocks, which may jump to any of the `exits` around them. Loops burn `fuel`."""
        for _ in range(self.random.randint(1, 2)):
            state, after = self.mix(state), self.name("^b")
            kind = self.random.choice(["if", "switch", "loop", "leave"] if depth else ["leave"])
            edge = f"({state}, {fuel} : i64, i64)"
            if kind == "leave":
                target = self.random.choice(exits)
                rarely = self.op(f"arith.andi {self.coin(state)}, {self.coin(state)} : i1")
                self.lines.append(f"cf.cond_br {rarely}, {target}{edge}, {after}{edge}")
            elif kind == "loop":
                header, body = self.name("^b"), self.name("^b")
                self.lines.append(f"cf.br {header}{edge}")
                inner, left = self.enter(header)
                left = self.op(f"arith.subi {left}, {self.constant(1)} : i64")
                goes_on = self.op(f"arith.cmpi sgt, {left}, {self.constant(0)} : i64")
                leaving = f"{after}({inner}, {left} : i64, i64)"
                self.lines.append(f"cf.cond_br {goes_on}, {body}, {leaving}")
                self.lines.append(f"{body}:")
                self.jump(header, *self.blocks_of(inner, left, depth - 1, [*exits, header, after]))
            else:
                arms = [self.name("^b") for _ in range(2 if kind == "if" else 3)]
                if kind == "if":
                    self.lines.append(f"cf.cond_br {self.coin(state)}, {arms[0]}, {arms[1]}")
                else:
                    flag = self.op(f"arith.shrsi {state}, {self.constant(62)} : i64")
                    cases = f"default: {arms[0]}, -1: {arms[1]}, 1: {arms[2]}, 0: {after}{edge}"
                    self.lines.append(f"cf.switch {flag} : i64, [{cases}]")
                for arm in arms:
                    self.lines.append(f"{arm}:")
                    self.jump(after, *self.blocks_of(state, fuel, depth - 1, [*exits, after]))
            joined, fuel = self.enter(after)
            state = self.mix(joined, state)
        return state, fuel

    def enter(self, block):
        state, fuel = self.name(), self.name()
        self.lines.append(f"{block}({state}: i64, {fuel}: i64):")
        return state, fuel

    def jump(self, block, state, fuel):
        self.lines.append(f"cf.br {block}({state}, {fuel} : i64, i64)")

    def unstructured(self, state):
        result, early = self.name(), self.name("^b")
        self.lines.append(f"{result} = scf.execute_region -> i64 {{")
        state, _ = self.blocks_of(state, self.constant(6), 2, [early])
        self.lines.append(f"scf.yield {state} : i64")
        self.lines += [f"scf.yield {self.mix(self.enter(early)[0])} : i64", "}"]
        return result

    def swapped_buffers(self, state):
        """Each round reads a neighbour's value from one buffer, and writes the other."""
        pair = [self.op(f"memref.alloc() : {_SHARED}") for _ in range(2)]
        distance = self.constant(self.random.randrange(9), "index")
        shifted = self.op(f"arith.addi %thread, {distance} : index")
        other = self.op(f"arith.remui {shifted}, %threads : index")
        bounds = [self.constant(n, "index") for n in (0, self.random.randint(1, 3), 1)]
        results, old, new = self.name(), self.name(), self.name()
        self.lines += [
            f"memref.store {state}, {pair[0]}[%thread] : {_SHARED}",
            "gpu.barrier",
            f"{results}:2 = scf.for {self.name()} = {bounds[0]} to {bounds[1]} step {bounds[2]} "
            f"iter_args({old} = {pair[0]}, {new} = {pair[1]}) -> ({_SHARED}, {_SHARED}) {{",
        ]
        value = self.mix(state, self.op(f"memref.load {old}[{other}] : {_SHARED}"))
        self.lines += [f"memref.store {value}, {new}[%thread] : {_SHARED}", "gpu.barrier"]
        self.lines += [f"scf.yield {new}, {old} : {_SHARED}, {_SHARED}", "}"]
        return self.op(f"memref.load {results}#0[{other}] : {_SHARED}")

    def atomic(self, state):
        number = self.random.randrange(4)
        kind, at = ("addi", "xori", "maxu", "mins")[number], self.constant(number, "index")
        self.op(f"memref.atomic_rmw {kind} {state}, %mem[{at}] : (i64, {_MEM}) -> i64")
        return state

    def exchange(self, state):
        kind = self.random.choice(["add", "xor", "minsi", "maxui"])
        word, (offset, width) = (
            self.op(f"arith.trunci {state} : i64 to i32"),
            (
                self.constant(self.random.choice(numbers), "i32")
                for numbers in ((1, 2, 5), (4, LANES))
            ),
        )
        mode = self.random.choice(["xor", "up", "down", "idx"])
        cluster = self.random.choice(["size = 2", "size = 4", "size = 2, stride = 4"])
        text = self.random.choice(
            [
                f"gpu.subgroup_reduce {kind} {word} : (i32) -> i32",
                f"gpu.subgroup_reduce {kind} {word} cluster({cluster}) : (i32) -> i32",
                f"gpu.all_reduce {kind} {word} {{}} : (i32) -> i32",
                f"gpu.subgroup_broadcast {word}, first_active_lane : i32",
                f"gpu.shuffle {mode} {word}, {offset}, {width} : i32",
                f"gpu.rotate {word}, 1, 4 : i32",
            ]
        )
        if text.startswith(("gpu.shuffle", "gpu.rotate")):
            self.lines.append(f"{(pair := self.name())}:2 = {text}")
            text = f"arith.select {pair}#1, {pair}#0, {word} : i32"
        return self.mix(state, self.op(f"arith.extsi {self.op(text)} : i32 to i64"))

    def text(self):
        self.lines += [
            "pcf.generic scope(#pcf_ext.gpu_block) execute[%block: index, %blocks: index] {",
            "pcf.generic scope(#pcf_ext.gpu_thread) execute[%thread: index, %threads: index] {",
        ]
        row = self.op(f"arith.muli %block, {self.constant(32, 'index')} : index")
        first = self.op(f"arith.addi {row}, {self.constant(_TOTALS, 'index')} : index")
        own = self.op(f"arith.addi {first}, %thread : index")
        state = self.op(f"memref.load %mem[{own}] : {_MEM}")
        stages = [self.structured, self.unstructured, self.swapped_buffers, self.atomic]
        for stage in self.random.sample([*stages, self.exchange, self.exchange], 5):
            state = self.mix(stage(state))
        store = f"memref.store {{}}, %mem[{own}] : {_MEM}"
        self.lines += [
            store.format(state),
            f"pcf.br.cond_return {self.coin(state)} ^last",
            "^last:",
        ]
        self.lines += [store.format(self.mix(state)), "pcf.return }", "pcf.return }", "return }"]
        return "\n".join([*self.functions, f"func.func @main(%mem: {_MEM}) {{", *self.lines])


def random_kernel(seed):
    """Its text, and the `workers` that it is for."""
    writer = _Writer(seed)
    workers = {"gpu_block": writer.blocks, "gpu_thread": writer.threads, "lane_scope": LANES}
    return writer.text(), workers
