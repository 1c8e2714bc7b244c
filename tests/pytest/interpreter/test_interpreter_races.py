"""Random racy programs: the interpreter flags the elements that comparing all accesses does."""

import random
from collections import defaultdict
from itertools import combinations, count, product

import numpy as np
import pytest
from interpreting import at_each_level, generic, program

import pcf_xdsl
from pcf_xdsl.interpreter import Race

SIZE = 97
M, VIEW = "memref<?xi64>", "memref<?xi64, strided<[?], offset: ?>>"
THREADS, THREAD, BLOCK = "pcf_ext.threads", "pcf_ext.gpu_thread", "pcf_ext.gpu_block"
UNUSED_IDS = "%u{0}: index, %v{0}: index"


class Kernel:
    """Writes a program, and beside it the events that each worker of a team will go through.

    An event is None for a barrier, or else an access: its kind, and its elements for a worker.
    """

    def __init__(self, seed, scope):
        self.random, self.names, self.scope = random.Random(seed), count(), scope
        self.threads = self.random.randint(1, 5)
        self.blocks = self.random.randint(1, 3) if scope == THREAD else 1

    def access(self):
        choose, n = self.random, next(self.names)
        kind = choose.choice(["read", "read", "write", "update"])
        size, step = (
            (1, 1) if kind == "update" else (choose.choice([0, 1, 1, 3]), choose.randint(1, 2))
        )
        start, per_thread, per_block = (
            choose.randrange(12),
            choose.randrange(4),
            choose.choice([0, 30]),
        )
        turns = choose.randint(1, 3)
        view, own, cell = f"%view{n}", f"%own{n}", f"%m[%at{n}]"
        if kind == "update":
            does = f'"memref.atomic_rmw"(%k1, %m, %at{n}) <{{kind = 1}}> : (i64, {M}, index) -> i64'
        elif size == 1:
            does = f"memref.{'load' if kind == 'read' else 'store %k1,'} {cell} : {M}"
        else:
            does = f"""{view} = memref.subview {cell} [%c{size}] [%c{step}] : {M} to {VIEW}
              {own} = memref.alloca(%c{size}) : {M}
              scf.for %i = %c0 to %c{size} step %c1 {{ memref.store %k1, {own}[%i] : {M} }}\n"""
            pair = f"{view}, {own} : {VIEW} to {M}", f"{own}, {view} : {M} to {VIEW}"
            does += f"memref.copy {pair[kind == 'write']}"
        place = f"affine_map<(t, b) -> ({start} + t * {per_thread} + b * {per_block})>"
        text = f"""%at{n} = affine.apply {place}(%id, %block)
          %turn{n} = arith.remui %id, %c{turns} : index
          %mine{n} = arith.cmpi eq, %turn{n}, %c0 : index
          scf.if %mine{n} {{ {does} }}\n"""

        def elements(block, thread):
            first = start + thread * per_thread + block * per_block
            return () if thread % turns else range(first, first + size * step, step)

        return text, [(kind, elements)]

    def barrier(self):
        return f"pcf_ext.barrier scope(#{self.scope})\n", [None]

    def sequence(self, *makers):
        parts = [self.random.choice(makers)() for _ in range(self.random.randint(1, 3))]
        return "".join(text for text, _ in parts), [e for _, events in parts for e in events]

    def repeated(self, make):
        times, n, (text, events) = self.random.randint(0, 2), next(self.names), make()
        return f"scf.for %r{n} = %c0 to %c{times} step %c1 {{ {text} }}\n", events * times

    def alone(self, make):
        text, events = make()
        return generic("pcf.sequential", text, ids=UNUSED_IDS.format(next(self.names))), events

    def in_workers(self):
        accesses = [self.access] * 6
        return self.sequence(*accesses, self.barrier, lambda: self.repeated(self.in_workers))

    def op(self):
        sync, (text, events) = self.random.random() < 0.5, self.in_workers()
        return generic(self.scope, text, sync), events + [None] * sync

    def ops(self):
        nested = lambda: self.repeated(self.ops), lambda: self.alone(self.ops)
        return self.sequence(*[self.op] * 6, *nested, self.barrier)

    def team(self):
        text, events = self.ops()
        if self.scope == THREAD:
            return generic(BLOCK, text, ids="%block: index, %blocks: index"), events
        text = f"%block = arith.constant 0 : index\n{text}"
        return generic(THREADS, text, ids=UNUSED_IDS.format("")), [*events, None]

    def raced(self, events):
        accesses, epoch = defaultdict(set), 0
        for event in events:
            epoch += event is None
            for worker in product(range(self.blocks), range(self.threads)) if event else ():
                for element in event[1](*worker):
                    accesses[element].add((event[0], worker, epoch))
        return sorted(
            element
            for element, touches in accesses.items()
            if any(conflict(*pair) for pair in combinations(touches, 2))
        )


def conflict(one, other):
    (kind, worker, epoch), (other_kind, other_worker, other_epoch) = one, other
    is_ordered = worker == other_worker or (worker[0] == other_worker[0] and epoch != other_epoch)
    return not is_ordered and (kind != other_kind or kind == "write")


def raced_in(module, kernel, seed):
    workers = {kernel.scope: kernel.threads, BLOCK: kernel.blocks}
    memory = np.zeros(SIZE, np.int64)
    try:
        pcf_xdsl.run(module, "main", memory, workers=workers, seed=seed, trace=True)
    except Race as race:
        return race.trace.buffers[0].raced.nonzero()[0].tolist()
    return []


@pytest.mark.parametrize("scope", [THREADS, THREAD])
def test_an_untied_result_is_new_in_each_round(scope):
    ref, made = f"!pcf.sref<4xi64, #{scope}>", "memref<4xi64>"
    if scope == THREAD:
        made = "memref<4xi64, #gpu.address_space<workgroup>>"
    body = f"""scf.for %round = %c0 to %c2 step %c1 {{
      %new = pcf.loop sync true scope(#{scope}) count(%c4) execute(%ref)[%i: index]
          : ({ref}) -> ({made}) {{
        %v = vector.broadcast %k3 : i64 to vector<1xi64>
        pcf.write_slice %v into %ref[%i] [1] [1] : vector<1xi64> into {ref}
        pcf.return
      }}
      %first = memref.load %new[%c0] : {made}
      memref.store %first, %m[%id] : {M}
    }}"""
    for module in at_each_level(program(generic(scope, body), f"%m: {M}")):
        memory = np.zeros(4, np.int64)
        pcf_xdsl.run(module, "main", memory)
        assert memory.tolist() == [3] * 4


def test_a_trace_tells_interleaved_arguments_apart():
    body = f"%x = memref.load %a[%id] : {M}\nmemref.store %x, %b[%id] : {M}"
    module, array = program(generic(THREADS, body), f"%a: {M}, %b: {M}"), np.arange(8)
    a, b = pcf_xdsl.run(module, "main", array[::2], array[1::2], trace=True).buffers
    assert [len(workers) for workers in (a.readers, a.writers, b.readers, b.writers)] == [
        4,
        0,
        0,
        4,
    ]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("scope", [THREADS, THREAD])
def test_the_raced_elements_at_any_level_and_schedule(scope, seed):
    kernel = Kernel(seed, scope)
    text, events = kernel.sequence(kernel.team)
    module = program(text, f"%m: {M}")
    for level in (module, pcf_xdsl.lower(module, "lower-pcf")):
        for schedule in (None, seed):
            assert raced_in(level, kernel, schedule) == kernel.raced(events)
