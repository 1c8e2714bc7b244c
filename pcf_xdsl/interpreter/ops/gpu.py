"""Launches and global ids. The other ids and the barrier are declared in `grid`."""

from xdsl.dialects import gpu

from pcf_xdsl.interpreter.grid import BLOCK, THREAD, locate, xyz
from pcf_xdsl.interpreter.machine import Machine
from pcf_xdsl.interpreter.steps import Action, Values, action, reader
from pcf_xdsl.interpreter.workers import Env, Worker


@action(gpu.GlobalIdOp)
def define_global_id(machine: Machine, op: gpu.GlobalIdOp) -> Action:
    def global_id(env: Env) -> Values:
        block, _ = locate(machine, BLOCK, xyz(op))
        thread, block_size = locate(machine, THREAD, xyz(op))
        return [block * block_size + thread]

    return global_id


@action(gpu.LaunchOp)
def define_launch(machine: Machine, op: gpu.LaunchOp) -> Action:
    grid_size = reader([op.gridSizeX, op.gridSizeY, op.gridSizeZ])
    block_size = reader([op.blockSizeX, op.blockSizeY, op.blockSizeZ])

    def run_block(block: Worker, env: Env) -> None:
        def run_thread(thread: Worker, env: Env) -> None:
            arguments = (*block.ids, *thread.ids, *grid_size(env), *block_size(env))
            machine.run_with_own_stack(op.body, arguments, env, op)

        machine.fork(THREAD, run_thread, env, joins=True, shape=tuple(block_size(env)))

    def launch(env: Env) -> Values:
        machine.fork(BLOCK, run_block, env, joins=True, shape=tuple(grid_size(env)))
        return [None] * len(op.results)

    return launch
