"""The loops that take planned walks.

Arrays by pair are samples x lanes. `slots` gives each of a pair's states a place in the `pool` of
values. Values are compared by their bits, so that a missing one equals itself.

Many visits change nothing: those from a source that is the same at both ends, and those through a
mechanism that stays on one step. They call neither a mechanism nor the model. To spare the
processor its wrong guesses, each is written down all the same, and written over if it is idle.
"""

import numpy as np

from flowshap.flow.orderings import Recipe, Steps
from flowshap.jit import strict_bare_kernel, strict_kernel
from flowshap.types import AnyArray, FloatArray, IntArray

_ONE = np.uintp(1)


@strict_bare_kernel
def find_mixes(
    recipe: Recipe,
    origins: IntArray,
    draws: IntArray,
    n_origins: int,
    first_state: int,
    first_slot: int,
    slots: IntArray,
    pool: AnyArray,
    cells: AnyArray,
    input_of_mix: IntArray,
    draw_of_mix: IntArray,
) -> tuple[int, int]:
    """List one variable's *mixes*, the states that have to be computed, and give all its states
    their slots. From `first_slot`, the pool is to get the origins' values and then the mixes'.
    `cells` holds the origins' parents, and gets the other inputs. Returns how many inputs there are
    in all, and how many mixes."""
    inputs, switch = recipe
    size, n_parents = inputs.shape[2:]
    n_inputs, n_mixes = np.uintp(n_origins), np.uintp(0)
    for sample in range(origins.shape[0]):
        for lane in range(origins.shape[1]):
            own, start, end = (
                slots[sample, lane],
                origins[sample, lane, 0],
                origins[sample, lane, 1],
            )
            for way in range(2):
                states, turn = own[first_state + way * size :], switch[sample, way]
                first_input, latest, draw = n_inputs, np.uintp(start), draws[sample, lane, 0]
                slot = states[0] = first_slot + np.intp(start)
                for visit in range(1, size):
                    moved = False
                    for parent in range(n_parents):
                        cell = pool[own[inputs[sample, way, visit, parent]]]
                        moved |= cell != cells[latest, parent]
                        cells[n_inputs, parent] = cell
                    latest = n_inputs if moved else latest
                    n_inputs += np.uintp(moved)
                    draw = draws[sample, lane, 1] if visit == turn else draw
                    input_of_mix[n_mixes], draw_of_mix[n_mixes] = latest, draw
                    mixed = moved | (visit == turn)
                    slot = first_slot + n_origins + np.intp(n_mixes) if mixed else slot
                    states[visit] = slot
                    n_mixes += np.uintp(mixed)
                # The last input and the last mix are the end's own.
                for visit in range(1, size):
                    states[visit] = (
                        first_slot + np.intp(end) if states[visit] == slot else states[visit]
                    )
                n_inputs -= np.uintp(n_inputs > first_input)
                n_mixes -= np.uintp(slot >= first_slot + n_origins)
                last = max(n_mixes, _ONE) - _ONE
                input_of_mix[last] = end if input_of_mix[last] == n_inputs else input_of_mix[last]
    return np.intp(n_inputs), np.intp(n_mixes)


@strict_kernel
def find_changes(
    steps: Steps, slots: IntArray, pool: AnyArray, n_columns: int
) -> tuple[IntArray, IntArray, AnyArray, IntArray, IntArray]:
    """The first three arrays of the `Changes` that the model has to see, each row's path, and
    pairs x 2: the number of rows by the end of each ordering."""
    features, start, state, feature, path = steps
    n_samples, n_lanes, n_steps = *slots.shape[:2], state.shape[1]
    room = n_samples * n_lanes * (n_steps + len(features)) + 1
    rows, columns = np.empty(room, np.uint32), np.empty(room, np.uint32)
    cells, paths = np.empty(room, pool.dtype), np.empty(room, np.uint32)
    ends, current = np.empty((n_samples, n_lanes, 2), np.intp), np.zeros(n_columns, pool.dtype)
    n_changes, n_rows, half = np.uintp(0), np.uintp(0), np.uintp(n_steps // 2)
    for sample in range(n_samples):
        for lane in range(n_lanes):
            for position in range(len(features)):
                column, cell = features[position], pool[slots[sample, lane, start[position]]]
                rows[n_changes], columns[n_changes], cells[n_changes] = n_rows, column, cell
                n_changes += np.uintp(cell != current[column])
                current[column] = cell
            for way in range(2):
                pending = False
                for step in range(np.uintp(way) * half, np.uintp(way + 1) * half):
                    column, cell = (
                        feature[sample, step],
                        pool[slots[sample, lane, state[sample, step]]],
                    )
                    rows[n_changes], columns[n_changes], cells[n_changes] = n_rows, column, cell
                    changed, arrived = cell != current[column], path[sample, step] >= 0
                    current[column], paths[n_rows] = cell, path[sample, step]
                    n_changes += np.uintp(changed)
                    pending |= changed
                    n_rows += np.uintp(pending & arrived)
                    pending &= not arrived
                ends[sample, lane, way] = n_rows
    return rows[:n_changes], columns[:n_changes], cells[:n_changes], paths[:n_rows], ends


@strict_kernel
def read_credit(
    outputs: FloatArray, starts: FloatArray, paths: IntArray, ends: IntArray, n_paths: int
) -> FloatArray:
    """Lanes x samples x outputs x paths: the mean of the two orderings. `outputs` is outputs x
    rows, and `starts` is pairs x outputs."""
    n_samples, n_lanes, _ = ends.shape
    credit = np.zeros((n_lanes, n_samples, len(outputs), n_paths))
    for output in range(len(outputs)):
        first = 0
        for sample in range(n_samples):
            for lane in range(n_lanes):
                before, turn = starts[sample, lane, output], ends[sample, lane, 0]
                for row in range(np.uintp(first), np.uintp(ends[sample, lane, 1])):
                    after, sign = outputs[output, row], 0.5 if np.intp(row) < turn else -0.5
                    credit[lane, sample, output, paths[row]] += sign * (after - before)
                    before = after
                first = ends[sample, lane, 1]
    return credit
