"""The selective scan over one sequence, block by block.

The forward pass saves the state before each block; the backward pass recomputes the rest.
"""

from numpy import ndarray

from nnunetv2_swinmamba.ops.cpu.arithmetic import LN_2, clear, exp2
from nnunetv2_swinmamba.ops.cpu.layout import Blocks, Mamba, Rows, Workspace
from nnunetv2_swinmamba.ops.cpu.projections import project, project_backward
from nnunetv2_swinmamba.ops.cpu.simd import (
    LANES,
    add_to,
    inlined,
    load,
    load_splat,
    routine,
    splat,
    store,
    sum_lanes,
)


@routine
def scan(x: ndarray, y: ndarray, saved: ndarray, blocks: Blocks, mamba: Mamba, work: Workspace) -> None:
    """x: (K - 1 + T, D), led by zeros. Adds to y: (kept, D). Fills saved: (blocks, N, D), unless empty."""
    clear(work.state)
    scan_on(x, y, saved, blocks, mamba, work)


@routine
def scan_on(x: ndarray, y: ndarray, saved: ndarray, blocks: Blocks, mamba: Mamba, work: Workspace) -> None:
    """From the state that the workspace holds."""
    for block in range(len(blocks.bounds) - 1):
        start, tokens = blocks.bounds[block], blocks.bounds[block + 1] - blocks.bounds[block]
        if len(saved):
            copy_state(work.state, saved[block])
        kept = start >= blocks.dropped
        project(x[start:], tokens, kept, False, mamba, work)
        if kept:
            _scan_kept(y[start - blocks.dropped :], tokens, mamba, work)
        else:
            _scan_dropped(tokens, mamba, work)


@routine
def scan_backward(
    x: ndarray, d_x: ndarray, d_y: ndarray, saved: ndarray, blocks: Blocks, mamba: Mamba,
    d_weights: Rows, d_totals: ndarray, work: Workspace,
) -> None:  # fmt: skip
    """Fills d_x, and adds the weights' gradients to d_totals, in float64 since a batch has many terms."""
    clear(d_x)
    clear(work.d_state)
    clear(d_weights.table)
    for block in range(len(blocks.bounds) - 2, -1, -1):
        start, tokens = blocks.bounds[block], blocks.bounds[block + 1] - blocks.bounds[block]
        kept = start >= blocks.dropped
        project(x[start:], tokens, kept, True, mamba, work)
        if kept:
            copy_state(saved[block], work.state_history)
            _scan_kept_backward(d_y[start - blocks.dropped :], tokens, mamba, d_weights, work)
        else:
            _scan_dropped_backward(saved[block], tokens, mamba, d_weights, work)
        project_backward(x[start:], d_x[start:], tokens, kept, mamba, d_weights, work)
    for row in range(d_totals.shape[0]):
        for d in range(d_totals.shape[1]):
            d_totals[row, d] += d_weights.table[row, d]


@inlined
def copy_state(state: ndarray, destination: ndarray) -> None:
    for n in range(len(state)):
        for d in range(0, state.shape[1], LANES):
            store(destination, n, d, load(state, n, d))


@inlined
def _collect_lane_sums(work: Workspace, t: int, first_column: int, count: int) -> None:
    for n in range(count):
        work.d_projected[t, first_column + n] = sum_lanes(load(work.lane_sums, n, 0))
        store(work.lane_sums, n, 0, 0.0)


@routine
def _scan_dropped(tokens: int, mamba: Mamba, work: Workspace) -> None:
    (states, inner), B = work.state.shape, len(mamba.weights.dt_proj)
    for d in range(0, inner, LANES):
        for t in range(tokens):
            step = load(work.step, t, d)
            drive = step * load(work.u, t, d)
            for n in range(states):
                decay = exp2(step * load(mamba.decay_rate, n, d))
                store(
                    work.state,
                    n,
                    d,
                    decay * load(work.state, n, d) + drive * load_splat(work.projected, t, B + n),
                )


@routine
def _scan_kept(y: ndarray, tokens: int, mamba: Mamba, work: Workspace) -> None:
    (states, inner), B = work.state.shape, len(mamba.weights.dt_proj)
    C = B + states
    for t in range(tokens):
        for d in range(0, inner, LANES):
            step, u = load(work.step, t, d), load(work.u, t, d)
            drive, output = step * u, load(mamba.weights.D, 0, d) * u
            for n in range(states):
                decay = exp2(step * load(mamba.decay_rate, n, d))
                state = decay * load(work.state, n, d) + drive * load_splat(work.projected, t, B + n)
                store(work.state, n, d, state)
                output += state * load_splat(work.projected, t, C + n)
            add_to(y, t, d, output)


@routine
def _scan_dropped_backward(
    entering: ndarray, tokens: int, mamba: Mamba, d_weights: Rows, work: Workspace
) -> None:
    """Only the block's last state is used, and it is a plain sum that needs no states in between:

    exp(A · all steps) · entering + Σ_t exp(A · steps after t) · step_t · u_t · B_t
    """
    (states, inner), B = work.state.shape, len(mamba.weights.dt_proj)
    d_leaving = work.state
    copy_state(work.d_state, d_leaving)
    for d in range(0, inner, LANES):
        steps, d_steps = splat(0.0), splat(0.0)
        for t in range(tokens - 1, -1, -1):
            store(work.later_steps, t, d, steps)
            steps += load(work.step, t, d)
        for n in range(states):
            rate = load(mamba.decay_rate, n, d)
            d_entering = load(d_leaving, n, d) * exp2(steps * rate)
            store(work.d_state, n, d, d_entering)
            d_exponent = d_entering * load(entering, n, d)
            d_steps += d_exponent * rate
            add_to(d_weights.A, n, d, d_exponent * steps)
        store(work.d_earlier_steps, 0, d, d_steps)
    d_inputs = work.decay_history
    for t in range(tokens):
        # A loop of their own, since with the sums below the exponentials would not fit in registers.
        for d in range(0, inner, LANES):
            later = load(work.later_steps, t, d)
            for n in range(states):
                store(d_inputs, n, d, load(d_leaving, n, d) * exp2(later * load(mamba.decay_rate, n, d)))
        for d in range(0, inner, LANES):
            step, u, later = load(work.step, t, d), load(work.u, t, d), load(work.later_steps, t, d)
            drive, d_drive, d_later = step * u, splat(0.0), splat(0.0)
            drive_later = drive * later
            for n in range(states):
                d_input = load(d_inputs, n, d)
                add_to(work.lane_sums, n, 0, d_input * drive)
                term = d_input * load_splat(work.projected, t, B + n)
                d_drive += term
                d_later += term * load(mamba.decay_rate, n, d)
                add_to(d_weights.A, n, d, term * drive_later)
            d_earlier = load(work.d_earlier_steps, 0, d)
            store(work.d_step, t, d, d_earlier * LN_2 + d_drive * u)
            store(work.d_u, t, d, d_drive * step)
            store(work.d_earlier_steps, 0, d, d_earlier + d_later * drive)
        _collect_lane_sums(work, t, B, states)


@routine
def _scan_kept_backward(d_y: ndarray, tokens: int, mamba: Mamba, d_weights: Rows, work: Workspace) -> None:
    """The state history must start with the state that enters the block."""
    (states, inner), B = work.state.shape, len(mamba.weights.dt_proj)
    C, history = B + states, work.state_history
    for t in range(tokens):
        for d in range(0, inner, LANES):
            step = load(work.step, t, d)
            drive = step * load(work.u, t, d)
            for n in range(states):
                row = t * states + n
                decay = exp2(step * load(mamba.decay_rate, n, d))
                store(work.decay_history, row, d, decay)
                state = decay * load(history, row, d) + drive * load_splat(work.projected, t, B + n)
                store(history, row + states, d, state)
    for t in range(tokens - 1, -1, -1):
        for d in range(0, inner, LANES):
            step, u, d_output = load(work.step, t, d), load(work.u, t, d), load(d_y, t, d)
            drive, d_drive, d_step = step * u, splat(0.0), splat(0.0)
            for n in range(states):
                row = t * states + n
                d_state = load(work.d_state, n, d) + d_output * load_splat(work.projected, t, C + n)
                add_to(work.lane_sums, n, 0, d_state * drive)
                add_to(work.lane_sums, states + n, 0, d_output * load(history, row + states, d))
                d_drive += d_state * load_splat(work.projected, t, B + n)
                d_state = d_state * load(work.decay_history, row, d)
                store(work.d_state, n, d, d_state)
                d_exponent = d_state * load(history, row, d)
                d_step += d_exponent * load(mamba.decay_rate, n, d)
                add_to(d_weights.A, n, d, d_exponent * step)
            store(work.d_step, t, d, d_step * LN_2 + d_drive * u)
            store(work.d_u, t, d, d_drive * step + d_output * load(mamba.weights.D, 0, d))
            add_to(d_weights.D, 0, d, d_output * u)
        _collect_lane_sums(work, t, B, 2 * states)
