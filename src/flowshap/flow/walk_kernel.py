"""The loops of `walks`. Each runs over all the walks at once and takes no branch on their values,
as the processor's wrong guesses would cost more than the work.

Walk 2p is pair p's way there, and walk 2p + 1 its way back. The walks follow each other on one
axis of time. Values are held as their bits, so that a missing one equals itself. `origins` are
walks x (start, end), and `values` have a line for each variable and a place in it for each origin.
"""

from typing import NamedTuple

import numpy as np

from flowshap.flow.orderings import Inlets
from flowshap.jit import strict_bare_kernel, strict_inlined_kernel, strict_kernel
from flowshap.types import FloatArray, IntArray
from flowshap.vectors import bit_count

TIME, PATH, WALK, SOURCE = range(4)
"""What is noted of an event or a visit. The path is the first that goes on from it. A visit's
source is where its value is: among the origins', and then the mixes'."""
_ONE = np.uint32(1)


class Timeline(NamedTuple):
    """Its *events* are all the changes of each variable, in order of time."""

    n_paths: int
    ordering: IntArray
    """Each walk's line of `delays`."""
    delays: IntArray
    spans: IntArray
    """Variables x 2: where its events lie."""
    events: IntArray
    steps: IntArray
    """Events x the value before and after."""


@strict_inlined_kernel
def _rank(marks: IntArray, before: IntArray, time: int) -> np.uint32:
    word, bit = np.uint64(time >> 6), np.uint64(time & 63)
    return np.uint32(before[word] + bit_count(marks[word] & (np.uint64(1) << bit) - np.uint64(1)))


@strict_kernel
def _visits(timeline: Timeline, inlets: Inlets) -> tuple[IntArray, IntArray, IntArray]:
    """The visits at which the inlets' events arrive, in order of time; the visit of each event,
    inlet by inlet; and each walk's first visit."""
    n_paths, ordering, delays, spans, events, _ = timeline
    total, n_walks = 0, len(ordering)
    for variable in inlets.variables:
        total += spans[variable, 1] - spans[variable, 0]
    marks, arrivals = np.zeros(n_walks * n_paths // 64 + 1, np.uint64), np.empty(total, np.uint32)
    at = np.uintp(0)
    for inlet, variable in enumerate(inlets.variables):
        route = np.uintp(inlets.first + inlet)
        for event in range(np.uintp(spans[variable, 0]), np.uintp(spans[variable, 1])):
            time = events[event, TIME] + delays[ordering[events[event, WALK]], route]
            marks[np.uint64(time >> 6)] |= np.uint64(1) << np.uint64(time & 63)
            arrivals[at], at = time, at + _ONE
    before, n_visits = np.empty(len(marks), np.uint32), 0
    for word in range(len(marks)):
        before[word], n_visits = n_visits, n_visits + bit_count(marks[word])

    visits, firsts = np.empty((n_visits, 4), np.uint32), np.empty(n_walks + 1, np.uint32)
    at = np.uintp(0)
    for inlet, variable in enumerate(inlets.variables):
        skipped = inlets.skipped[inlet]
        for event in range(np.uintp(spans[variable, 0]), np.uintp(spans[variable, 1])):
            visit = _rank(marks, before, arrivals[at])
            visits[visit, TIME], visits[visit, WALK] = arrivals[at], events[event, WALK]
            visits[visit, PATH] = events[event, PATH] + skipped
            arrivals[at], at = visit, at + _ONE
    for walk in range(n_walks + 1):
        firsts[walk] = _rank(marks, before, walk * n_paths)
    return visits, arrivals, firsts


@strict_kernel
def find_mixes(
    timeline: Timeline,
    inlets: Inlets,
    origins: IntArray,
    draws: IntArray,
    values: IntArray,
    parents: IntArray,
) -> tuple[IntArray, IntArray, IntArray, IntArray]:
    """The visits that bring one variable something new. Each walk's last gives the end's value,
    and the others give *mixes*.

    Returns the mechanism's inputs, which start with the origins' own; each mix's input and draw;
    and the visits."""
    visits, arrivals, firsts = _visits(timeline, inlets)
    n_walks, n_origins = len(origins), values.shape[1]
    turns, fresh = arrivals[len(arrivals) - n_walks :], np.zeros(len(visits), np.uint32)
    for visit in arrivals[: len(arrivals) - n_walks]:
        fresh[visit] = 1
    # Before a walk's first new input it has the start's, and its last new input is the end's.
    opening, closing = np.empty(n_walks, np.uint32), np.empty(n_walks, np.uint32)
    for walk in range(n_walks):
        first, last = firsts[walk], np.uint32(firsts[walk + 1] - _ONE)
        closing[walk] = np.uint32(last - (_ONE - fresh[last]) * np.uint32(last > first))
        opening[walk] = last if fresh[first] else first
        fresh[closing[walk]] = 0
    input_of_visit, n_inputs = np.empty(len(visits), np.uint32), n_origins
    for visit in range(len(visits)):
        n_inputs += fresh[visit]
        input_of_visit[visit] = n_inputs - 1
    for walk in range(n_walks):
        input_of_visit[opening[walk]], last = origins[walk, 0], np.uint32(firsts[walk + 1] - _ONE)
        input_of_visit[closing[walk]] = input_of_visit[last] = origins[walk, 1]

    cells, flips = np.empty((n_inputs, len(parents)), np.int64), np.zeros(len(visits), np.int64)
    at = np.uintp(0)
    for parent in range(len(parents)):
        own, cell = values[parents[parent]], 0
        for origin in range(n_origins):
            cells[origin, parent] = own[origin]
        for walk in range(n_walks):
            flips[firsts[walk]], cell = cell ^ own[origins[walk, 0]], own[origins[walk, 1]]
        if parent < len(inlets.variables) - 1:  # the number of the refit has no events
            first, last = timeline.spans[parents[parent]]
            for event in range(np.uintp(first), np.uintp(last)):
                flips[arrivals[at]] ^= timeline.steps[event, 0] ^ timeline.steps[event, 1]
                at += _ONE
        cell = 0
        for visit in range(len(visits)):
            cell, flips[visit] = cell ^ flips[visit], 0
            cells[input_of_visit[visit], parent] = cell

    n_mixes = len(visits) - n_walks
    input_of_mix, draw_of_mix = np.empty(n_mixes + 1, np.uint32), np.empty(n_mixes + 1, np.uint32)
    for visit in range(len(visits)):
        own_walk = visits[visit, WALK]
        mix, side = np.uintp(visit - own_walk), np.uintp(visit >= turns[own_walk])
        input_of_mix[mix], draw_of_mix[mix] = input_of_visit[visit], draws[own_walk, side]
        visits[visit, SOURCE] = n_origins + np.intp(mix)
    for walk in range(n_walks):
        visits[np.uint32(firsts[walk + 1] - _ONE), SOURCE] = origins[walk, 1]
    return cells, input_of_mix[:n_mixes], draw_of_mix[:n_mixes], visits


@strict_bare_kernel
def record_events(
    timeline: Timeline, first: int, visits: IntArray, origins: IntArray, sources: IntArray
) -> np.intp:
    """Those of the visits that change the variable, from the event `first` on. Returns their end.
    Each is written down, and written over if it changes nothing."""
    events, steps, count, latest, before = timeline.events, timeline.steps, np.uintp(first), -1, 0
    for visit in range(len(visits)):
        walk, value = visits[visit, WALK], sources[visits[visit, SOURCE]]
        opens = -np.int64(walk != latest)
        before = before & ~opens | sources[origins[walk, 0]] & opens
        events[count, TIME], events[count, PATH] = visits[visit, TIME], visits[visit, PATH]
        events[count, WALK], steps[count, 0], steps[count, 1] = walk, before, value
        count += np.uintp(value != before)
        latest, before = walk, value
    return np.intp(count)


@strict_kernel
def find_changes(
    timeline: Timeline, inlets: Inlets, origins: IntArray, values: IntArray, n_columns: int
) -> tuple[IntArray, IntArray, IntArray, IntArray, IntArray]:
    """The first three arrays of the `Changes` that the model has to see, each row's visit, and each
    walk's first row. A walk that starts away from where the last one ended takes a *jump*, which
    changes every feature."""
    visits, arrivals, firsts = _visits(timeline, inlets)
    jumps, jumps_by, n_jumps = np.empty(len(origins), np.uint32), np.empty_like(firsts), 0
    for walk in range(len(origins)):
        jumps[n_jumps] = walk
        n_jumps += (walk == 0) | (origins[walk, 0] != origins[walk - 1, 1])
        jumps_by[walk] = n_jumps
    starts, spans = np.ones(n_columns + 1, np.intp), timeline.spans
    for feature in inlets.variables:
        starts[feature + 1] = n_jumps + spans[feature, 1] - spans[feature, 0]
    starts = starts.cumsum() - 1
    rows, cells = np.zeros(starts[-1], np.uint32), np.zeros(starts[-1], np.int64)
    # Merge each feature's events with the jumps: each goes after those of the other kind so far.
    earlier, at = np.empty(n_jumps + 1, np.uint32), np.uintp(0)
    for feature in inlets.variables:
        own_rows, own_cells = rows[starts[feature] :], cells[starts[feature] :]
        first, last = spans[feature]
        events, steps, earlier[:] = timeline.events[first:last], timeline.steps[first:last], 0
        for event in range(len(events)):
            n_before = jumps_by[events[event, WALK]]
            place, earlier[n_before] = np.uintp(event) + n_before, event + 1
            own_rows[place], own_cells[place], at = arrivals[at], steps[event, 1], at + _ONE
        n_events = np.uintp(0)
        for jump in range(n_jumps):
            n_events, walk = max(n_events, earlier[jump]), jumps[jump]
            place = np.uintp(jump) + n_events
            own_rows[place], own_cells[place] = firsts[walk], values[feature, origins[walk, 0]]
    return starts, rows, cells, visits, firsts


@strict_kernel
def read_credit(
    outputs: FloatArray, starts: FloatArray, visits: IntArray, firsts: IntArray, n_paths: int
) -> FloatArray:
    """Lanes x samples x outputs x paths: the mean of the two ways. `outputs` is outputs x
    rows, and `starts` is samples x lanes x outputs."""
    n_samples, n_lanes, _ = starts.shape
    credit = np.zeros((n_lanes, n_samples, len(outputs), n_paths))
    for output in range(len(outputs)):
        for pair in range(n_samples * n_lanes):
            sample, lane = divmod(pair, n_lanes)
            own, before = credit[lane, sample, output], starts[sample, lane, output]
            turn = firsts[2 * pair + 1]
            for row in range(firsts[2 * pair], firsts[2 * pair + 2]):
                after = outputs[output, row]
                own[visits[row, PATH]] += (np.float64(row < turn) - 0.5) * (after - before)
                before = after
    return credit
