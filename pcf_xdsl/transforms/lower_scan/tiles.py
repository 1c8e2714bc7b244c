"""A scan by a team of workers, one tile of iterations at a time."""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects import arith
from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import SSAValue

from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf_ext.scan import ScanOp
from pcf_xdsl.transforms.lower_scan.code import Code, Values
from pcf_xdsl.transforms.lower_scan.scratch import Scratch, size_in_bytes

# The bytes of one tile: what stays in a core's cache between the phases, and what leaves most of
# a GPU's workgroup memory to the kernel.
_TILE_BYTES = 256 * 1024
_TILE_BYTES_IN_SPECIAL_MEMORY = 8 * 1024
# One worker adds up the chunks, so more of them would not pay.
_MAX_CHUNKS = 256


def _tile_size(op: ScanOp) -> int:
    if op.tile is not None:
        return op.tile.value.data
    is_default = isinstance(op.scope.memory_space, NoneAttr)
    budget = _TILE_BYTES if is_default else _TILE_BYTES_IN_SPECIAL_MEMORY
    return max(1, budget // max(1, sum(map(size_in_bytes, op.result_types))))


class TiledScan:
    """Cuts each tile into one chunk per worker, and builds:

        for each tile, and for one even if the count is 0:
          pcf.loop sync, over chunks: run the input phases, keep each iteration's prefix within
                                      the chunk in `local`, and the chunk's sum in `sums`
          pcf.loop sync, once:        turn each sum into the prefix of its chunk; update the total
          pcf.loop, over chunks:      run the scan phases on combiner(chunk's prefix, local prefix)
        read the total

    No barrier is needed between tiles: a chunk keeps its worker and its rows from tile to tile,
    and only the middle loop looks across chunks. Nor is one needed before the scan runs again in
    the same scratch, since the total changes only after the first barrier of a tile.

    The phases stay in a `pcf.loop`, so that ops of the scope in them are still run by one worker.
    """

    def __init__(self, op: ScanOp, code: Code) -> None:
        self.op, self.code = op, code
        self.tile = _tile_size(op)
        self.max_chunks = min(_MAX_CHUNKS, max(1, self.tile // 2))
        self.total_row = self.max_chunks

    def build(self) -> Values:
        op, code = self.op, self.code
        local = Scratch(code, op.scope, op.result_types, self.tile)
        sums = Scratch(code, op.scope, op.result_types, self.max_chunks + 1)
        joins = op.scope.launches and pcf.nesting(op, op.scope) is pcf.Nesting.OUTERMOST
        team = code.rewriter.insert(pcf.GenericOp(op.scope, sync=not joins))
        with code.body(team.entry, pcf.ReturnOp()) as (_, workers):
            self._build_tiles(workers, local, sums)
        return sums.load(self.total_row)

    @contextmanager
    def _spread(self, count: SSAValue | int, *, sync: bool) -> Generator[SSAValue]:
        loop = pcf.LoopOp(self.op.scope, [self.code.index(count)], sync=sync)
        with self.code.body(self.code.rewriter.insert(loop).entry, pcf.ReturnOp()) as (index,):
            yield index

    def _combine(self, earlier: Values, later: Values) -> Values:
        return self.code.call(self.op.combiner, [*earlier, *later])

    def _build_tiles(self, workers: SSAValue, local: Scratch, sums: Scratch) -> None:
        op, code, binary = self.op, self.code, self.code.binary
        count = binary(arith.MaxSIOp, op.count, 0)
        chunks = binary(arith.MinUIOp, workers, self.max_chunks)
        rows_per_chunk = binary(arith.DivUIOp, self.tile, chunks)
        stride = binary(arith.MuliOp, rows_per_chunk, chunks)

        def divide_up(value: SSAValue, divisor: SSAValue) -> SSAValue:
            rounded = binary(arith.AddiOp, value, binary(arith.SubiOp, divisor, 1))
            return binary(arith.DivUIOp, rounded, divisor)

        def build_tile(base: SSAValue, _: Values) -> Values:
            length = binary(arith.MinUIOp, binary(arith.SubiOp, count, base), stride)
            size = binary(arith.MaxUIOp, divide_up(length, chunks), 1)

            def extent(chunk: SSAValue) -> tuple[SSAValue, SSAValue, SSAValue]:
                """The chunk's first iteration, its first row in `local`, and its length."""
                offset = binary(arith.MinUIOp, binary(arith.MuliOp, chunk, size), length)
                return (
                    binary(arith.AddiOp, base, offset),
                    binary(arith.MuliOp, chunk, rows_per_chunk),
                    binary(arith.MinUIOp, binary(arith.SubiOp, length, offset), size),
                )

            with self._spread(chunks, sync=True) as chunk:
                sums.store(chunk, self._build_inputs(*extent(chunk), local))
            with self._spread(1, sync=True):
                self._build_chunk_prefixes(base, divide_up(length, size), sums)
            with self._spread(chunks, sync=False) as chunk:
                self._build_scans(*extent(chunk), local, sums.load(chunk))
            return ()

        code.loop(0, binary(arith.MaxSIOp, count, 1), (), build_tile, stride)

    def _build_inputs(
        self, first: SSAValue, row: SSAValue, length: SSAValue, local: Scratch
    ) -> Values:
        op, code = self.op, self.code

        def iteration(offset: SSAValue, before: Values) -> Values:
            index = code.binary(arith.AddiOp, first, offset)
            after = self._combine(before, code.inline(op.input, [index]))
            local.store(code.binary(arith.AddiOp, row, offset), after if op.inclusive else before)
            return after

        return code.loop(0, length, op.identities, iteration)

    def _build_chunk_prefixes(self, base: SSAValue, chunks_used: SSAValue, sums: Scratch) -> None:
        code = self.code

        def add_chunk(chunk: SSAValue, before: Values) -> Values:
            after = self._combine(before, sums.load(chunk))
            sums.store(chunk, before)
            return after

        is_later_tile = code.compare(base, "ne", 0)
        total = code.choose(is_later_tile, lambda: sums.load(self.total_row), self.op.starts)
        sums.store(self.total_row, code.loop(0, chunks_used, total, add_chunk))

    def _build_scans(
        self, first: SSAValue, row: SSAValue, length: SSAValue, local: Scratch, before: Values
    ) -> None:
        code = self.code

        def iteration(offset: SSAValue, _: Values) -> Values:
            prefixes = self._combine(before, local.load(code.binary(arith.AddiOp, row, offset)))
            return code.inline(self.op.scan, [code.binary(arith.AddiOp, first, offset), *prefixes])

        code.loop(0, length, (), iteration)
