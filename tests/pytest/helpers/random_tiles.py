"""Random PCF ops between a producer and a consumer, whose writes may or may not allow fusion."""

import random

import numpy as np
from random_graphs import Graph

# How three iterations, or three workers, write twelve rows.
SOUND = ["exact", "halves", "inner loop", "ragged"]
UNSOUND = ["partial", "gaps", "overlapping", "conditional", "strided"]
READ_BACK = ["read back", "accumulating"]


class Tiles(Graph):
    """`producer -> pcf.loop or pcf.generic -> consumer`, on rows of `tensor<12x?>`."""

    def __init__(self, seed, writes):
        self.rng = rng = random.Random(seed)
        self.element, self.suffix, self.dynamic, self.sizes = "i32", "i", None, (2, 3, 5)
        self.lines, self.parameters, self.values, self.count = [], [], [], 0
        self.columns = rng.choice(self.sizes)
        shape = 12, self.columns
        init = rng.choice([self.unary, self.binary])(self.parameter(shape))
        self.kind = rng.choice(["loop", "generic"])
        self.scope = "#pcf_ext.threads<3>"
        sync = rng.choice([self.scope, f"sync({self.scope})"])
        self.reference = f"!pcf.sref<12x{self.columns}xi32, {sync}>"
        self.lines += [f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 5, 12)]
        self.serial = 0
        head = "count(%c3) " * (self.kind == "loop") + f"execute(%ref = {init.name})"
        head += "[%i: index]" if self.kind == "loop" else "[%i: index, %n: index]"
        body = "\n".join(["%at = arith.muli %i, %c4 : index", *self.body(writes), "pcf.return"])
        types = f"({self.reference}) -> ({self.type(shape)})"
        result = self.add(f"pcf.{self.kind} scope({self.scope}) {head} : {types} {{{body}}}", shape)
        self.results = [rng.choice([self.unary, self.binary, self.transpose, self.matmul])(result)]

    def arguments(self):
        rng = np.random.default_rng(self.count)
        return [rng.integers(-9, 10, value.shape, np.int32) for value in self.parameters]

    def update(self, offset, rows, stride=1):
        """Read these rows, square them, and write them back."""
        self.serial += 1
        old, new = f"%old{self.serial}", f"%new{self.serial}"
        type = f"tensor<{rows if isinstance(rows, int) else '?'}x{self.columns}xi32>"
        where = f"%ref[{offset}, 0] [{rows}, {self.columns}] [{stride}, 1]"
        return [
            f"{old} = pcf.read_slice {where} : {self.reference} to {type}",
            f"{new} = linalg.mul ins({old}, {old} : {type}, {type}) outs({old} : {type}) -> {type}",
            f"pcf.write_slice {new} into {where} : {type} into {self.reference}",
        ]

    def body(self, writes):
        second = ["%next = arith.addi %at, %c2 : index"]
        match writes:
            case "exact":
                return self.update("%at", 4)
            case "halves":
                return [*self.update("%at", 2), *second, *self.update("%next", 2)]
            case "inner loop":
                loop = "scf.for %j = %c0 to %c4 step %c2 { %row = arith.addi %at, %j : index"
                return [loop, *self.update("%row", 2), "}"]
            case "ragged":
                start = "%row = arith.muli %i, %c5 : index %rest = arith.subi %c12, %row : index"
                return [
                    start,
                    "%rows = arith.minsi %rest, %c5 : index",
                    *self.update("%row", "%rows"),
                ]
            case "partial":
                return ["%row = arith.muli %i, %c3 : index", *self.update("%row", 3)]
            case "gaps":
                return self.update("%at", 3)
            case "overlapping":
                return [*self.update("%at", 3), *second, *self.update("%next", 2)]
            case "conditional":
                return [
                    "%odd = arith.cmpi ne, %i, %c1 : index scf.if %odd {",
                    *self.update("%at", 4),
                    "}",
                ]
            case "strided":
                return self.update("%at", 2, 2)
            case "read back":
                return [*self.update("%at", 4), *self.update("%at", 4)]
            case "accumulating":
                return ["scf.for %j = %c0 to %c2 step %c1 {", *self.update("%at", 4), "}"]
        raise ValueError(writes)
