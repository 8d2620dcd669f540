"""The loops that take planned walks.

Arrays by pair are samples x lanes. `slots` gives each of a pair's states a place in the `pool` of
values. Values are compared by their bits, so that a missing one equals itself.

Many visits change nothing: those from a source that is the same at both ends, and those through a
mechanism that stays on one step. They call neither a mechanism nor the model. To spare the
processor its wrong guesses, each is written down all the same, and written over if it is idle.
"""

import numpy as np

from flowshap.flow.orderings import Recipe, Steps
from flowshap.jit import strict_kernel
from flowshap.types import AnyArray, FloatArray, IntArray

_ONE = np.uintp(1)


@strict_kernel
def find_mixes(
    recipe: Recipe,
    origins: IntArray,
    draws: IntArray,
    values: AnyArray,
    parents: IntArray,
    first_state: int,
    first_slot: int,
    slots: IntArray,
    pool: AnyArray,
) -> tuple[AnyArray, IntArray, IntArray, IntArray, int]:
    """Give one variable's states their slots, and list its *mixes*: the states that are yet to be
    computed. `values` are lines x origins. `parents` are its parents' lines, and last its own.

    Returns the inputs, which start with the origins' own; each mix's input, draw and slot; and the
    first slot that is still free."""
    inputs, events = recipe
    n_samples, n_lanes, n_states = slots.shape
    n_events, n_origins, size = events.shape[2], values.shape[1], len(inputs) // (2 * n_samples)
    room, flat = origins.size * size + 1, slots.ravel()
    line_of_input, row_of_input = np.empty(room, np.uint32), np.empty(room, np.uint32)
    input_of_mix, draw_of_mix = np.empty(room, np.uint32), np.empty(room, np.uint32)
    slot_of_mix, own_line = np.empty(room, np.uint32), np.uintp(parents[-1])
    n_inputs, n_mixes, slot, before = (
        np.uintp(0),
        np.uintp(0),
        np.uintp(first_slot),
        np.uintp(n_origins - 1),
    )
    for sample in range(n_samples):
        for lane in range(n_lanes):
            row = np.uintp((sample * n_lanes + lane) * n_states)
            start, end = origins[sample, lane, 0], origins[sample, lane, 1]
            for way in range(2):
                first_input, first_mix, moved = n_inputs, n_mixes, np.uintp(0)
                pool[slot], flat[row + np.uintp(first_state + way * size)] = (
                    values[own_line, start],
                    slot,
                )
                for event in range(n_events):
                    old, new = events[sample, way, event, 0], events[sample, way, event, 1]
                    does, side = (
                        np.uintp(events[sample, way, event, 4]),
                        events[sample, way, event, 5],
                    )
                    moved |= np.uintp(pool[flat[row + old]] != pool[flat[row + new]])
                    line_of_input[n_inputs], row_of_input[n_inputs] = (
                        events[sample, way, event, 2],
                        row,
                    )
                    counts = moved & does
                    n_inputs += counts
                    mixed = counts | does >> _ONE
                    slot += mixed
                    input_of_mix[n_mixes], slot_of_mix[n_mixes] = before + n_inputs, slot
                    draw_of_mix[n_mixes] = draws[sample, lane, side]
                    flat[row + events[sample, way, event, 3]] = slot
                    n_mixes += mixed
                    moved &= ~does
                # The last mix and the last input are the end's own.
                pool[slot], slot, n_mixes = values[own_line, end], slot + _ONE, n_mixes - _ONE
                unmoved = input_of_mix[first_mix] == before + first_input
                last = max(n_mixes, first_mix + _ONE) - _ONE
                input_of_mix[last] = (
                    end if input_of_mix[last] == before + n_inputs else input_of_mix[last]
                )
                input_of_mix[first_mix] = start if unmoved else input_of_mix[first_mix]
                n_inputs -= np.uintp(n_inputs > first_input)

    cells = np.empty((n_origins + np.intp(n_inputs), inputs.shape[1]), pool.dtype)
    mixed_cells = cells[n_origins:]
    for parent in range(inputs.shape[1]):
        for origin in range(n_origins):
            cells[origin, parent] = values[parents[parent], origin]
    for first in range(0, len(mixed_cells), 256):
        for parent in range(inputs.shape[1]):
            for own in range(np.uintp(first), np.uintp(min(first + 256, len(mixed_cells)))):
                state = inputs[line_of_input[own], parent]
                mixed_cells[own, parent] = pool[flat[np.uintp(row_of_input[own]) + state]]
    return (
        cells,
        input_of_mix[:n_mixes],
        draw_of_mix[:n_mixes],
        slot_of_mix[:n_mixes],
        np.intp(slot),
    )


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
