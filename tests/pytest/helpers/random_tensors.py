"""Random programs on tensors, which are right by construction: no race, and nothing undefined."""

import random
from contextlib import contextmanager
from itertools import count

ROW, HALF, SQUARE = "tensor<4xi64>", "tensor<2xi64>", "tensor<2x2xi64>"
ANY, POINT = "tensor<?xi64>", "tensor<i64>"
_TYPES = [ROW] * 5 + [HALF, HALF, SQUARE, ANY, ANY, POINT]
_MEMORY = "memref<4xi64>"
_MAPS = {SQUARE: "affine_map<(i, j) -> (i, j)>", POINT: "affine_map<() -> ()>"}
_PRELUDE = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(5))


class _Function:
    """Writes one function. An ANY has one to four elements, and an index is 0, 1 or 2."""

    def __init__(self, rng, callees):
        self.rng, self.callees = rng, callees
        self.lines, self.values, self.numbers = [], [], count()
        self.depth, self.is_parallel, self.reference = 0, False, None

    def name(self):
        return f"%v{next(self.numbers)}"

    def emit(self, text, *types):
        names = [self.name() for _ in types]
        self.lines.append(f"{', '.join(names)} = {text}" if names else text)
        self.values += zip(names, types, strict=True)
        return names[0] if len(names) == 1 else names

    def hidden(self, text):
        return self.emit(text, None)

    def pick(self, type):
        found = [name for name, each in self.values if each == type]
        if not found:
            return self.constant(type)
        return self.rng.choice(found[-2:] if self.rng.random() < 0.6 else found)

    def index(self):
        return self.pick("index") if self.rng.random() < 0.4 else f"%c{self.rng.randrange(3)}"

    def condition(self):
        return self.hidden(f"arith.cmpi ne, {self.pick('index')}, {self.index()} : index")

    def some_types(self):
        return self.rng.choices(_TYPES, k=self.rng.randint(1, 3))

    @contextmanager
    def region(self, opening, values=(), is_parallel=False, closing="}"):
        outer = len(self.values), self.is_parallel, self.reference
        self.lines.append(opening)
        self.values += values
        self.depth += 1
        if is_parallel:
            self.is_parallel, self.reference = True, None
        yield
        self.depth -= 1
        del self.values[outer[0] :]
        self.is_parallel, self.reference = outer[1:]
        self.lines.append(closing)

    def ops(self, most=4):
        for _ in range(self.rng.randint(0, most)):
            self.rng.choice(_PLAIN + (_NESTING if self.depth < 3 else []))(self)

    def passed(self, types):
        return f"{', '.join([self.pick(type) for type in types])} : {', '.join(types)}"

    def results(self, types):
        names = [self.name() for _ in types]
        return f"{', '.join(names)} =", list(zip(names, types, strict=True))

    # Plain ops

    def constant(self, type=None):
        type = type or self.rng.choice(_TYPES)
        if type == ANY:
            return self.emit(f"tensor.cast {self.pick(ROW)} : {ROW} to {ANY}", ANY)
        a, b, c, d = self.rng.choices(range(1, 50), k=4)
        lists = {ROW: [a, b, c, d], HALF: [a, b], SQUARE: [[a, b], [c, d]]}
        content = lists.get(type, a) if self.rng.random() < 0.7 else a
        text = f"{a % 3 if type == 'index' else a}" if "tensor" not in type else f"dense<{content}>"
        return self.emit(f"arith.constant {text} : {type}", type)

    def size(self, value):
        return self.hidden(f"tensor.dim {value}, %c0 : {ANY}")

    def destination(self, type, like):
        """A tensor with the shape of `like`, to overwrite."""
        if self.rng.random() < 0.4:
            return like if type == ANY else self.pick(type)
        if type == ANY:
            return self.hidden(f"tensor.empty({self.size(like)}) : {ANY}")
        shared = [name for name, each in self.values if each == ("empty", type)]
        return shared[-1] if shared else self.emit(f"tensor.empty() : {type}", ("empty", type))

    def fill(self):
        type = self.rng.choice(_TYPES)
        out = self.destination(type, self.pick(type))
        self.emit(f"linalg.fill ins({self.pick('i64')} : i64) outs({out} : {type}) -> {type}", type)

    def generic(self, type=None, first=None):
        type = type or self.rng.choice(_TYPES)
        first = first or self.pick(type)
        second = first if type == ANY else self.pick(type)
        keeps = self.rng.random() < 0.4
        out = first if keeps else self.destination(type, first)
        maps = [_MAPS.get(type, "affine_map<(i) -> (i)>")] * 3
        turned = {ROW: "affine_map<(i) -> (3 - i)>", SQUARE: "affine_map<(i, j) -> (j, i)>"}
        if type in turned and self.rng.random() < 0.4:
            maps[1] = turned[type]
        kinds = ", ".join(['"parallel"'] * {SQUARE: 2, POINT: 0}.get(type, 1))
        x, y, old, u, v, w = (self.name() for _ in range(6))
        other = f"arith.addi {old if keeps else x}, {y} : i64"
        if self.rng.random() < 0.15:
            other = f"tensor.extract {self.pick(ROW)}[%c0] : {ROW}"
        return self.emit(
            f"""linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{kinds}]}}
            ins({first}, {second} : {type}, {type}) outs({out} : {type}) {{
            ^bb0({x}: i64, {y}: i64, {old}: i64):
              {u} = {other}
              {v} = arith.addi {u}, {x} : i64
              {w} = arith.addi {v}, {u} : i64
              linalg.yield {w} : i64
            }} -> {type}""",
            type,
        )

    def element(self, type):
        index = self.index() if type == ROW else "%c0"
        return {SQUARE: "[%c1, %c0]", POINT: "[]"}.get(type, f"[{index}]")

    def insert(self):
        type = self.rng.choice(_TYPES)
        where = f"{self.pick(type)}{self.element(type)}"
        self.emit(f"tensor.insert {self.pick('i64')} into {where} : {type}", type)

    def extract(self):
        type = self.rng.choice(_TYPES)
        self.emit(f"tensor.extract {self.pick(type)}{self.element(type)} : {type}", "i64")

    def part(self):
        """The whole's type, the slice, and the piece's type."""
        offset = self.rng.choice([self.index(), "0", "1", "2"])
        return self.rng.choice(
            [(ROW, f"[{offset}] [2] [1]", HALF)] * 4
            + [(ROW, "[1] [2] [2]", HALF), (ROW, f"[{offset}] [1] [1]", POINT)]
            + [(SQUARE, "[0, 1] [2, 1] [1, 1]", HALF), (SQUARE, "[1, 0] [1, 2] [1, 1]", HALF)]
        )

    def extract_slice(self):
        whole, part, piece = self.part()
        if self.rng.random() < 0.2:
            size = self.hidden(f"arith.addi {self.index()}, %c1 : index")
            whole, part, piece = ROW, f"[1] [{size}] [1]", ANY
        self.emit(f"tensor.extract_slice {self.pick(whole)}{part} : {whole} to {piece}", piece)

    def insert_slice(self):
        whole, part, piece = self.part()
        dest, source = self.pick(whole), self.pick(piece)
        if self.rng.random() < 0.5:
            old = self.emit(f"tensor.extract_slice {dest}{part} : {whole} to {piece}", piece)
            source = self.generic(piece, old)
            self.ops(1)
        self.emit(f"tensor.insert_slice {source} into {dest}{part} : {piece} into {whole}", whole)

    def reshape(self):
        row, half, square = self.pick(ROW), self.pick(HALF), self.pick(SQUARE)
        pad = f"{{ ^bb0({self.name()}: index): tensor.yield {self.pick('i64')} : i64 }}"
        text, type = self.rng.choice(
            [
                (f"expand_shape {row} [[0, 1]] output_shape [2, 2] : {ROW} into {SQUARE}", SQUARE),
                (f"collapse_shape {square} [[0, 1]] : {SQUARE} into {ROW}", ROW),
                (f"cast {row} : {ROW} to {ANY}", ANY),
                (f"cast {half} : {HALF} to {ANY}", ANY),
                (f"concat dim(0) {half}, {self.pick(HALF)} : ({HALF}, {HALF}) -> {ROW}", ROW),
                (f"pad {half} low[1] high[1] {pad} : {HALF} to {ROW}", ROW),
            ]
        )
        self.emit(f"tensor.{text}", type)

    def transfer(self):
        types = f"{ROW}, vector<2xi64>"
        source = f"{self.pick(ROW)}[{self.index()}], {self.pick('i64')}"
        lanes = self.hidden(f"vector.transfer_read {source} {{in_bounds = [true]}} : {types}")
        type, index = self.rng.choice([(ROW, self.index()), (HALF, "%c0")])
        dest = f"{self.pick(type)}[{index}]"
        self.emit(f"vector.transfer_write {lanes}, {dest} : vector<2xi64>, {type}", type)

    def select(self):
        type = self.rng.choice(_TYPES)
        arms = f"{self.pick(type)}, {self.pick(type)}"
        self.emit(f"arith.select {self.condition()}, {arms} : {type}", type)

    def memory(self):
        memory, choice = self.rng.choice(["%m", "%m", "%n"]), self.rng.random()
        if self.reference is not None:
            self.tile_access()
        elif choice < 0.4 or self.is_parallel:
            self.emit(f"iree_codegen.load_from_buffer {memory} : {_MEMORY} -> {ROW}", ROW)
        elif choice < 0.8:
            stored = f"{self.pick(ROW)}, {memory}"
            self.emit(f"iree_codegen.store_to_buffer {stored} : {ROW} into {_MEMORY}")
        elif choice < 0.9:
            self.emit(f"memref.store {self.pick('i64')}, {memory}[{self.index()}] : {_MEMORY}")
        else:
            self.emit(f"memref.load {memory}[{self.index()}] : {_MEMORY}", "i64")

    def tile_access(self):
        name, type, offset = self.reference
        part = f"{name}[{offset or self.index()}] [2] [1]"
        if self.rng.random() < 0.5:
            self.emit(f"pcf.read_slice {part} : {type} to {HALF}", HALF)
        else:
            self.emit(f"pcf.write_slice {self.pick(HALF)} into {part} : {HALF} into {type}")

    def call(self):
        if self.callees:
            name, inputs, outputs = self.rng.choice(self.callees)
            arguments = ", ".join(["%m", "%n", self.index(), *map(self.pick, inputs)])
            types = f"({_MEMORY}, {_MEMORY}, index, {', '.join(inputs)}) -> ({', '.join(outputs)})"
            if not self.is_parallel:
                self.emit(f"func.call @{name}({arguments}) : {types}", *outputs)

    # Ops with regions

    def carried(self, types):
        """The block arguments, and the text that gives them their first values."""
        arguments = [(self.name(), type) for type in types]
        return arguments, ", ".join(f"{name} = {self.pick(type)}" for name, type in arguments)

    def for_(self):
        types, index = self.some_types(), self.name()
        (arguments, inits), (head, results) = self.carried(types), self.results(types)
        bounds = f"%c0 to {self.rng.choice(['%c3', '%c2', self.index()])} step %c1"
        opening = f"{head} scf.for {index} = {bounds} iter_args({inits}) -> ({', '.join(types)}) {{"
        with self.region(opening, [(index, "index"), *arguments]):
            self.ops()
            self.emit(f"scf.yield {self.passed(types)}")
        self.values += results

    def while_(self):
        types, before, after = self.some_types(), self.name(), self.name()
        outputs = types if self.rng.random() < 0.7 else self.some_types()
        (arguments, inits), (head, results) = self.carried(types), self.results([None, *outputs])
        signature = f"(index, {', '.join(types)}) -> (index, {', '.join(outputs)})"
        with self.region(f"{head} scf.while ({before} = %c0, {inits}) : {signature} {{", arguments):
            self.ops(2)
            more = self.hidden(f"arith.cmpi slt, {before}, {self.index()} : index")
            values = self.passed(outputs).replace(" : ", " : index, ")
            self.emit(f"scf.condition({more}) {before}, {values}")
        inner = [(self.name(), type) for type in outputs]
        listed = ", ".join(f"{name}: {type}" for name, type in inner)
        with self.region(f"do {{ ^bb0({after}: index, {listed}):", [(after, "index"), *inner]):
            self.ops()
            next_ = self.hidden(f"arith.addi {after}, %c1 : index")
            self.emit(f"scf.yield {next_}, {self.passed(types).replace(' : ', ' : index, ')}")
        self.values += results

    def choice(self):
        types = self.some_types()
        head, results = self.results(types)
        openings = [f"{head} scf.if {self.condition()} -> ({', '.join(types)}) {{", "else {"]
        if self.rng.random() < 0.25:
            switch = f"{head} scf.index_switch {self.pick('index')} -> {', '.join(types)}"
            openings = [f"{switch} case 0 {{", "case 2 {", "default {"]
        for opening in openings:
            with self.region(opening):
                self.ops(3)
                self.emit(f"scf.yield {self.passed(types)}")
        self.values += results

    def blocks(self):
        """A loop of branches, with an exit from its middle."""
        types, outputs = self.some_types(), self.some_types()
        head, results = self.results(outputs)
        top, middle, bottom, done = (f"^b{next(self.numbers)}" for _ in range(4))

        def start(label, types, first=()):
            arguments = [*first, *((self.name(), type) for type in types)]
            self.emit(f"{label}({', '.join(f'{name}: {type}' for name, type in arguments)}):")
            self.values += arguments[len(first) :]
            self.ops(2)

        with self.region(f"{head} scf.execute_region -> ({', '.join(outputs)}) {{"):
            self.ops(2)
            self.emit(f"cf.br {top}(%c0, {self.passed(types).replace(' : ', ' : index, ')})")
            start(top, types, [(round_ := self.name(), "index")])
            more = self.hidden(f"arith.cmpi slt, {round_}, {self.index()} : index")
            edges = f"{middle}({self.passed(types)}), {done}({self.passed(outputs)})"
            self.emit(f"cf.cond_br {more}, {edges}")
            visible = len(self.values)
            start(middle, types)
            edges = f"{bottom}({self.passed([ROW])}), {done}({self.passed(outputs)})"
            self.emit(f"cf.cond_br {self.condition()}, {edges}")
            start(bottom, [ROW])
            next_ = self.hidden(f"arith.addi {round_}, %c1 : index")
            self.emit(f"cf.br {top}({next_}, {self.passed(types).replace(' : ', ' : index, ')})")
            del self.values[visible:]
            start(done, outputs)
            self.emit(f"scf.yield {self.passed(outputs)}")
        self.values += results

    def own_tile(self, index, source):
        offset = self.emit(f"arith.muli {index}, %c2 : index", "index")
        if self.rng.random() < 0.5:
            self.emit(f"tensor.extract_slice {source}[{offset}] [2] [1] : {ROW} to {HALF}", HALF)
        return offset

    def pcf_loop(self, scope=None):
        is_team = scope is not None or (not self.is_parallel and self.rng.random() < 0.6)
        scope = scope or ("#pcf_ext.threads<2>" if is_team else "#pcf.sequential")
        type, reference, index = f"!pcf.sref<4xi64, {scope}>", self.name(), self.name()
        init, (head, results) = self.pick(ROW), self.results([ROW])
        tie = self.rng.choice([f" = {init}", f" = {init}", f" = {self.destination(ROW, init)}", ""])
        is_defined = tie == f" = {init}"
        number = self.rng.choice(["%c1", "%c2"]) if is_defined else "%c2"
        opening = (
            f"{head} pcf.loop scope({scope}) count({number}) execute({reference}{tie})"
            f"[{index}: index] : ({type}) -> ({ROW}) {{"
        )
        with self.region(opening, is_parallel=True):
            offset = self.own_tile(index, init)
            if is_defined:
                # One worker may touch any part of the reference.
                self.reference = reference, type, offset if is_team else None
                self.tile_access()
            self.ops()
            tile = self.generic(HALF) if self.rng.random() < 0.7 else self.pick(HALF)
            self.emit(
                f"pcf.write_slice {tile} into {reference}[{offset}] [2] [1] : {HALF} into {type}"
            )
            self.ops(1)
            self.emit("pcf.return")
        self.values += results

    def team(self):
        """Workers that compute a tensor together, and then each write a part of the result."""
        if self.is_parallel:
            return
        scope, (head, results) = "#pcf_ext.threads<2>", self.results([ROW])
        type, reference, worker = f"!pcf.sref<4xi64, {scope}>", self.name(), self.name()
        opening = (
            f"{head} pcf.generic scope({scope}) execute({reference} = {self.pick(ROW)})"
            f"[{worker}: index, {self.name()}: index] : ({type}) -> ({ROW}) {{"
        )
        with self.region(opening, is_parallel=True):
            for _ in range(self.rng.randint(1, 2)):
                self.ops(2)
                self.pcf_loop(scope)
            offset = self.own_tile(worker, self.values[-1][0])
            tile = self.generic(HALF)
            self.emit(
                f"pcf.write_slice {tile} into {reference}[{offset}] [2] [1] : {HALF} into {type}"
            )
            self.emit("pcf.return")
        self.values += results

    def forall(self):
        index, output, (head, results) = self.name(), self.name(), self.results([ROW])
        loop = f"scf.forall ({index}) in ({self.rng.randint(1, 2)})"
        opening = f"{head} {loop} shared_outs({output} = {self.pick(ROW)}) -> ({ROW}) {{"
        with self.region(opening, [(output, ROW)] * self.rng.randint(0, 1), is_parallel=True):
            offset = self.own_tile(index, output)
            self.ops()
            insert = f"{self.generic(HALF)} into {output}[{offset}] [2] [1] : {HALF} into {ROW}"
            self.emit(f"scf.forall.in_parallel {{ tensor.parallel_insert_slice {insert} }}")
        self.values += results

    def checksum(self):
        """Leave one `i64`, which depends on all the others, so that no read goes unseen."""
        total, *others = [name for name, type in self.values if type == "i64"]
        factor = self.hidden("arith.constant 31 : i64")
        for other in others:
            scaled = self.hidden(f"arith.muli {total}, {factor} : i64")
            total = self.hidden(f"arith.addi {scaled}, {other} : i64")
        self.values = [*(value for value in self.values if value[1] != "i64"), (total, "i64")]

    def text(self, head, inputs, outputs, length):
        self.values += [("%k", "index"), *((self.name(), type) for type in inputs)]
        parameters = ", ".join(f"{name}: {type}" for name, type in self.values)
        for _ in range(length):
            self.ops(2)
            self.extract()
        if outputs[-1] == "i64":
            self.checksum()
        self.emit(f"func.return {self.passed(outputs)}")
        signature = f"(%m: {_MEMORY}, %n: {_MEMORY}, {parameters}) -> ({', '.join(outputs)})"
        return "\n".join([f"func.func {head}{signature} {{", _PRELUDE, *self.lines, "}"])


_F = _Function
_PLAIN = [_F.constant, _F.fill, _F.extract, _F.extract_slice, _F.reshape, _F.transfer, _F.select]
_PLAIN += [_F.generic, _F.insert, _F.insert_slice, _F.memory] * 2 + [_F.generic, _F.call]
_NESTING = [_F.for_, _F.for_, _F.while_, _F.choice, _F.blocks, _F.pcf_loop, _F.team, _F.forall]


def random_program(seed, name="main"):
    """`@name` takes two memrefs of 4 `i64`s, which may overlap, an index below 3, and two ROWs."""
    rng, callees, texts = random.Random(seed), [], []
    for number in range(rng.randint(0, 2)):
        function = _Function(rng, list(callees))
        inputs, outputs = function.some_types(), function.some_types()
        visibility = rng.choice(["private ", "private ", ""])
        texts.append(function.text(f"{visibility}@{name}_{number}", inputs, outputs, 3))
        callees.append((f"{name}_{number}", inputs, outputs))
    main = _Function(rng, callees)
    outputs = [ROW, ROW, *main.some_types(), "i64"]
    return "\n".join([*texts, main.text(f"@{name}", [ROW, ROW], outputs, 7)])
