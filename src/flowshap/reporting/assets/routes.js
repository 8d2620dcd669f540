// Chooses the edges that the flow picture shows. It is the twin of plots/view.py, which says why,
// and tests/reporting/test_flow_picture.py holds the two together.

// Reads a term's amounts: one row's, or the means over all.
function flowTerms(flow, state) {
  const { rows, summary } = flow.outputs[state.output];
  const [packed, line] = state.row === ALL_ROWS ? [summary, 0] : [rows, state.row];
  const lines = Object.entries(packed).map(([key, text]) => [key, unpack(text, line, flow.nTerms)]);
  return (term) => ({
    ...{ credit: 0, halfWidth: 0, below: 0, above: 0 },
    ...Object.fromEntries(lines.map(([key, amounts]) => [key, amounts[term]])),
  });
}

const flowView = (() => {
  function routes(ranked, seeds, most, telling) {
    const edges = ranked.filter((edge) => !edge.isNoise);
    const noisy = new Set(ranked.filter((edge) => edge.isNoise).map((edge) => edge.effect));
    let drawn = new Set();
    for (const seed of seeds) {
      const route = seed.isNoise ? [] : [seed];
      const first = seed.isNoise ? seed.effect : seed.cause;
      const visited = new Set([first, seed.effect]);
      for (let [node, near, far] of [
        [seed.effect, "cause", "effect"],
        [first, "effect", "cause"],
      ]) {
        for (;;) {
          const joined = edges.filter((edge) => edge[near] === node);
          const step = joined.find((edge) => !visited.has(edge[far]));
          if (!step || joined.some((edge) => drawn.has(edge))) break;
          const least = Math.max(telling * Math.abs(seed.credit), step.halfWidth);
          if (near === "effect" && noisy.has(node) && Math.abs(step.credit) < least) break;
          route.push(step);
          visited.add((node = step[far]));
        }
      }
      const grown = new Set([...drawn, ...route]);
      if (grown.size > most) {
        if (!drawn.size) drawn = new Set(route.slice(0, most));
        break;
      }
      drawn = grown;
    }
    return edges.filter((edge) => drawn.has(edge));
  }

  // `all` are the edges that the state is about, strongest first; `shown` and `noises` are drawn.
  return (flow, state) => {
    const { nodes } = flow;
    const model = nodes.length - 1;
    const focus = nodes[state.node]?.own ? Number(state.node) : null;
    const read = flowTerms(flow, state);
    const held = focus === null ? flow.edges.map((_, id) => [id, id]) : nodes[focus].own;
    let all = held.map(([id, term]) => {
      const [cause, effect] = flow.edges[id];
      const name = `${nodes[cause].name} → ${nodes[effect].name}`;
      return { id, cause, effect, name, isNoise: nodes[cause].role === "noise", ...read(term) };
    });
    const tiny = flow.negligible * all.reduce((most, e) => Math.max(most, Math.abs(e.credit)), 0);
    const cleaned = (amount) => (Math.abs(amount) > tiny ? amount : 0);
    for (const edge of all)
      for (const key of ["credit", "halfWidth", "below", "above"]) edge[key] = cleaned(edge[key]);
    all.sort((a, b) => Math.abs(b.credit) - Math.abs(a.credit) || b.effect - a.effect);

    const indirect = state.mode === "indirect";
    const handsOn = (edge) => edge.cause !== focus && flow.handsOn.includes(edge.id);
    if (indirect) all = all.filter((e) => !(e.isNoise || e.effect === model || handsOn(e)));
    const ranked = all.filter((edge) => edge.credit || edge.halfWidth);
    const most = state.detail >= 1 ? Math.floor(state.detail) : flow.defaultEdges;
    let shown = indirect ? ranked.slice(0, most) : routes(ranked, ranked, most, flow.telling);
    const selected = ranked.find((edge) => edge.id === state.edge);
    if (selected) {
      const added = indirect ? [selected] : routes(ranked, [selected], Infinity, flow.telling);
      shown = ranked.filter((edge) => shown.includes(edge) || added.includes(edge));
    }

    const drawn = new Set([model, focus, ...shown.flatMap((edge) => [edge.cause, edge.effect])]);
    const noises = ranked.filter((edge) => edge.isNoise && drawn.has(edge.effect));
    const leftOut = ranked.filter((edge) => !shown.includes(edge) && !noises.includes(edge));
    const hidden = leftOut.filter((edge) => !edge.isNoise);
    const other = (end, id) =>
      cleaned(sum(hidden.filter((edge) => edge[end] === id).map((edge) => edge.credit)));
    return {
      ...{ all, shown, noises, hidden, selected, focus, indirect, most },
      nodes: [...nodes.keys()]
        .filter((id) => drawn.has(id))
        .map((id) => ({ ...nodes[id], id, in: other("effect", id), out: other("cause", id) })),
      strongestLeftOut: Math.abs(leftOut[0]?.credit ?? 0),
      total: focus === null ? null : read(nodes[focus].total),
    };
  };
})();
