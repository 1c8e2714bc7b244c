"""A scan by a team of workers, one tile of iterations at a time."""

from collections.abc import Generator
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import SSAValue

from pcf_xdsl.builders.code import Code, Values
from pcf_xdsl.dialects import pcf
from pcf_xdsl.dialects.pcf_ext.scan import ScanOp
from pcf_xdsl.support.mixed import Mixed
from pcf_xdsl.transforms.lower_scan.scratch import Scratch, size_in_bytes

# The bytes of one tile: what stays in a core's cache between the phases, and what leaves most of
# a GPU's workgroup memory to the kernel.
_TILE_BYTES = 256 * 1024
_TILE_BYTES_IN_SPECIAL_MEMORY = 8 * 1024
# One worker adds up the chunks, so more of them would not pay.
_MAX_CHUNKS = 256
# Few enough iterations that the CPU has the loads of one phase in flight with the other's stores.
_STRIP = 64


def _tile_size(op: ScanOp) -> int:
    if op.tile is not None:
        return op.tile.value.data
    is_default = isinstance(op.scope.memory_space, NoneAttr)
    budget = _TILE_BYTES if is_default else _TILE_BYTES_IN_SPECIAL_MEMORY
    return max(1, budget // max(1, sum(map(size_in_bytes, op.result_types))))


class _Chunk(NamedTuple):
    """One worker's iterations of one tile."""

    first: Mixed
    length: Mixed


class TiledScan:
    """Cuts each tile into one chunk per worker, and builds:

        for each tile, and for an empty one after the last:
          pcf.loop sync, over chunks, for each strip of rows of `local`:
            run the scan phases of the tile before, on combiner(chunk's prefix, local prefix)
            run the input phases, and keep each iteration's prefix within the chunk in `local`
          pcf.loop sync, once: turn each chunk's sum into its prefix; update the total
        read the total

    A chunk keeps its worker and its rows from tile to tile, and only the second loop looks across
    chunks. No barrier is needed before the scan runs again in the same scratch, since the total
    changes only after the first barrier of a tile.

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
        team = code.insert(pcf.GenericOp(op.scope, sync=not joins))
        with code.body(team.entry, pcf.ReturnOp()) as (_, workers):
            self._build_tiles(workers, local, sums)
        return sums.load(self.total_row)

    @contextmanager
    def _spread(self, count: Mixed) -> Generator[SSAValue]:
        loop = pcf.LoopOp(self.op.scope, [self.code.index(count)], sync=True)
        with self.code.body(self.code.insert(loop).entry, pcf.ReturnOp()) as (index,):
            yield index

    def _combine(self, earlier: Values, later: Values) -> Values:
        return self.code.call(self.op.combiner, [*earlier, *later])

    def _build_tiles(self, workers: SSAValue, local: Scratch, sums: Scratch) -> None:
        op, code, binary = self.op, self.code, self.code.binary
        count = code.max(op.count, 0)
        chunks = binary(arith.MinUIOp, workers, self.max_chunks)
        rows_per_chunk = code.div(self.tile, chunks)
        stride = code.mul(rows_per_chunk, chunks)

        def chunk_size(length: Mixed) -> Mixed:
            return binary(arith.MaxUIOp, code.ceil_div(length, chunks), 1)

        def cut(base: Mixed, length: Mixed, index: SSAValue) -> _Chunk:
            size = chunk_size(length)
            offset = binary(arith.MinUIOp, code.mul(index, size), length)
            rest = code.sub(length, offset)
            return _Chunk(code.add(base, offset), binary(arith.MinUIOp, rest, size))

        def build_tile(base: SSAValue, carried: Values) -> Values:
            (length_before,) = carried
            rest = code.max(code.sub(count, base), 0)
            length = binary(arith.MinUIOp, rest, stride)
            is_later_tile = code.compare(base, "ne", 0)
            with self._spread(chunks) as index:
                prefix = code.if_else(
                    is_later_tile, lambda: sums.load(index), lambda: op.identities
                )
                earlier = cut(code.sub(base, stride), length_before, index)
                row = code.mul(index, rows_per_chunk)
                current = cut(base, length, index)
                sums.store(index, self._build_phases(earlier, prefix, current, row, local))
            with self._spread(1):
                total = code.if_else(
                    is_later_tile, lambda: sums.load(self.total_row), lambda: op.starts
                )
                chunks_used = code.ceil_div(length, chunk_size(length))
                sums.store(self.total_row, self._build_chunk_prefixes(total, chunks_used, sums))
            return (code.index(length),)

        code.loop(0, code.add(count, stride), [code.index(0)], build_tile, stride)

    def _build_phases(
        self, earlier: _Chunk, prefix: Values, current: _Chunk, row: Mixed, local: Scratch
    ) -> Values:
        """Run the scan phases of `earlier` and the input phases of `current`, and give its sum."""
        op, code, binary = self.op, self.code, self.code.binary

        def scan_phase(offset: SSAValue, _: Values) -> Values:
            prefixes = self._combine(prefix, local.load(code.add(row, offset)))
            return code.inline(op.scan, [code.index(code.add(earlier.first, offset)), *prefixes])

        def input_phase(offset: SSAValue, before: Values) -> Values:
            index = code.index(code.add(current.first, offset))
            after = self._combine(before, code.inline(op.input, [index]))
            local.store(code.add(row, offset), after if op.inclusive else before)
            return after

        def strip(start: SSAValue, before: Values) -> Values:
            end = code.add(start, _STRIP)
            code.loop(start, binary(arith.MinUIOp, end, earlier.length), (), scan_phase)
            return code.loop(start, binary(arith.MinUIOp, end, current.length), before, input_phase)

        longer = binary(arith.MaxUIOp, earlier.length, current.length)
        return code.loop(0, longer, op.identities, strip, _STRIP)

    def _build_chunk_prefixes(self, total: Values, chunks_used: Mixed, sums: Scratch) -> Values:
        def add_chunk(chunk: SSAValue, before: Values) -> Values:
            after = self._combine(before, sums.load(chunk))
            sums.store(chunk, before)
            return after

        return self.code.loop(0, chunks_used, total, add_chunk)
