// The flow picture. The page uses two functions, and neither keeps any state:
//
//   drawFlow(element, data, state, onChange)
//     Fills `element` with the picture, its own controls (focus, indirect only, amount of detail,
//     zoom), its key and its notes, to suit the element's width. Call it again whenever the state
//     or the width changes; the keyboard's focus is kept. A reader's action calls
//     `onChange(changes)` with the fields that should change, and draws nothing by itself.
//
//   flowEdges(data, state)
//     The edges that the state is about, strongest first, with the amounts that the picture shows
//     (so under a selection, its own credit), for a table. Each is
//       { id, cause, effect, name, credit, halfWidth, mean, spread, drawn }
//     Over all rows `credit` is the mean absolute credit, and `mean` and `spread` are given.
//
// `state` is plain, and fit for an address. Any field but the first two may be left out.
//   row     a row's position, or ALL_ROWS
//   output  a position in `data.outputs`
//   node    the selected node's position in `data.flow.nodes` ({ name, role, column }), or null
//   edge    the selected edge's position in `data.flow.edges` ([cause, effect]), or null
//   mode    "all" or "indirect"
//   detail  how many edges to draw, or null for the default
//   zoom    1 or null for the usual size
//
// It reads `data.flow` (flow_payload.py) and is styled by flow.css. Of the page's other scripts
// it needs `sceneOf`, `unpack` and ALL_ROWS (scene.js), elements.js, and `estimate`, `amount`,
// `levels`, `plural`, `tone` and `sum` (words.js).

const LINE = 16;
const PADDING = 9;
const HEAD_LENGTH = 8;

// `terms` are the edges' amounts, and `totals` the nodes' if one row is shown. Returns all edges,
// those that can be drawn, strongest first, and the half-width of all that flows through each node.
function rankEdges(terms, totals, whole) {
  const tiny = data.flow.negligible * Math.max(...terms.map((term) => Math.abs(term.credit)));
  const cleaned = ({ credit, halfWidth }) => ({
    credit: Math.abs(credit) > tiny ? credit : 0,
    halfWidth: halfWidth > tiny ? halfWidth : 0,
  });
  const all = terms.map((term, id) => {
    const [cause, effect] = data.flow.edges[id];
    const isNoise = data.flow.nodes[cause].role === "noise";
    return { ...term, ...cleaned(term), id, cause, effect, isNoise };
  });
  const ranked = all
    .filter((edge) => !edge.isNoise && (edge.credit || edge.halfWidth))
    .sort((a, b) => Math.abs(b.credit) - Math.abs(a.credit) || b.effect - a.effect);
  const ids = [...data.flow.nodes.keys()].filter((id) => data.flow.nodes[id].role !== "noise");
  const through = new Map(ids.map((id, i) => [id, totals ? (totals[i]?.halfWidth ?? whole) : Infinity]));
  return { all, ranked, through, cleaned };
}

function cardOf(id, { all, through, cleaned }, hidden, scene) {
  const node = data.flow.nodes[id];
  const other = (end) => {
    const side = all.filter((edge) => edge[end] === id);
    const summed = side.filter((edge) => hidden.has(edge));
    const others = side.filter((edge) => !hidden.has(edge));
    return cleaned(sumOf(summed, others, through.get(id)));
  };
  const entries = [
    ["noise in", all.find((edge) => edge.isNoise && edge.effect === id) ?? {}],
    ["other in", other("effect")],
    ["other out", other("cause")],
  ]
    .filter(([, { credit, halfWidth }]) => credit || halfWidth)
    .map(([label, { credit, halfWidth }]) => {
      const text = amount(credit, halfWidth, scene.signed);
      return { label, text, look: tone(credit, scene.signed) };
    });
  let value = node.role === "group" ? "group" : scene.cell(node.column).text;
  if (scene.signed && node.baseline && node.baseline !== value)
    value = `${node.baseline} → ${value}`;
  if (node.role === "model") {
    value = scene.scale === "prediction" ? "" : scene.scale;
    const [base, prediction] = levels(scene.base, scene.prediction);
    const start = { label: scene.baseName, text: base, look: "" };
    entries.splice(scene.signed ? 0 : entries.length, 0, start);
    entries.push({
      label: scene.signed ? scene.output.ends[1] : "mean prediction",
      text: prediction,
      look: "strong",
    });
  }
  const lines = [
    ...wrapped(node.name, 22).map((text) => ({
      text,
      look: "title",
      width: textWidth(text, 13, true),
    })),
    ...wrapped(value, 26).map((text) => ({ text, look: "muted", width: textWidth(text) })),
  ];
  const widths = [
    ...lines.map((line) => line.width),
    ...entries.map(({ label, text, look }) =>
      textWidth(`${label}    ${text}`, 12, look === "strong"),
    ),
  ];
  const content = LINE * widths.length + (entries.length ? PADDING : 0);
  return {
    id,
    node,
    lines,
    entries,
    content,
    width: Math.max(0, ...widths) + 2 * PADDING,
    height: content + 1.5 * PADDING,
  };
}

function drawCard(card) {
  const [left, right] = [card.x + PADDING, card.x + card.width - PADDING];
  const parts = [
    svg("rect", {
      x: card.x,
      y: card.y - card.height / 2,
      width: card.width,
      height: card.height,
      rx: 6,
    }),
  ];
  let y = card.y - card.content / 2 + LINE / 2;
  for (const line of card.lines) {
    parts.push(
      svg(
        "text",
        { x: (left + right) / 2, y, class: line.look, "text-anchor": "middle" },
        line.text,
      ),
    );
    y += LINE;
  }
  const ruleY = y + (PADDING - LINE) / 2;
  if (card.entries.length) parts.push(svg("line", { x1: left, x2: right, y1: ruleY, y2: ruleY }));
  y += PADDING;
  for (const { label, text, look } of card.entries) {
    parts.push(svg("text", { x: left, y, class: look === "strong" ? look : "muted" }, label));
    parts.push(svg("text", { x: right, y, class: look, "text-anchor": "end" }, text));
    y += LINE;
  }
  return svg("g", { class: `card ${card.node.role}`, "aria-label": card.node.name }, ...parts);
}

function drawEdge(link, signed) {
  const [[startX, startY], [tipX, tipY]] = [link.route[0], link.route.at(-1)];
  const [tail, neck] = link.backward ? [startX + HEAD_LENGTH, tipX] : [startX, tipX - HEAD_LENGTH];
  const stops = [...link.route.slice(1, -1), [neck + 0.3, tipY]];
  const [pointX, baseX, y] = link.backward ? [startX, tail, startY] : [tipX, neck, tipY];
  let d = `M${tail},${startY}`;
  for (let index = 0; index < stops.length; index += 2) {
    const [[x0, y0], [x1, y1]] = [stops[index], stops[index + 1]];
    d += `L${x0},${y0}C${(x0 + x1) / 2},${y0} ${(x0 + x1) / 2},${y1} ${x1},${y1}`;
  }
  const half = headWidth(link.thickness) / 2;
  const label = [link.label[0], svg("tspan", { class: "muted", "font-size": 10 }, link.label[1])];
  return svg(
    "g",
    { class: `edge ${tone(link.credit, signed)}`, "aria-label": link.name },
    svg("title", {}, link.name),
    svg("path", { d, class: "reach", "stroke-width": link.thickness + 8 }),
    svg("path", { d, class: "halo", "stroke-width": link.thickness + 2 }),
    svg("path", { d, class: "line", "stroke-width": link.thickness }),
    svg("polygon", { points: `${baseX},${y - half} ${pointX},${y} ${baseX},${y + half}` }),
    svg("text", { x: tail + 5, y: startY - (link.thickness + LABEL_HEIGHT) / 2 }, ...label),
  );
}

// The links and cards on any drawn path through a chosen link or card.
function pathsThrough(chosen, links) {
  const lit = new Set([chosen]);
  const walk = (card, near, far, passed) => {
    lit.add(card);
    for (const link of links) {
      if (link[near] !== card || passed.has(link)) continue;
      for (const links of [lit, passed]) links.add(link);
      walk(link[far], near, far, passed);
    }
  };
  walk(chosen.from ?? chosen, "to", "from", new Set());
  walk(chosen.to ?? chosen, "from", "to", new Set());
  return lit;
}

function drawPicture(edges, count, scene, state, onChange) {
  const [shown, hidden] = [edges.ranked.slice(0, count), new Set(edges.ranked.slice(count))];
  const ids = new Set([
    data.flow.nodes.length - 1,
    ...shown.flatMap((edge) => [edge.cause, edge.effect]),
  ]);
  const cards = new Map(
    [...ids].sort((a, b) => a - b).map((id) => [id, cardOf(id, edges, hidden, scene)]),
  );
  const links = shown.map((edge) => {
    // In a mean over graphs an edge may point left. It is laid out as one that points right.
    const backward = edge.cause > edge.effect;
    const [from, to] = [cards.get(edge.cause), cards.get(edge.effect)];
    const label = estimate(edge.credit, edge.halfWidth, scene.signed);
    const labelWidth = textWidth(label[0]) + textWidth(label[1], 10) + 8 + HEAD_LENGTH * backward;
    const thickness = Math.max(1, 15 * Math.abs(edge.credit / (shown[0].credit || 1)));
    return {
      ...edge,
      from,
      to,
      backward,
      start: backward ? to : from,
      end: backward ? from : to,
      thickness,
      label,
      labelWidth,
    };
  });
  const { width, height } = layOut([...cards.values()], links);
  const elements = new Map([
    ...links.map((link) => [link, drawEdge(link, scene.signed)]),
    ...[...cards.values()].map((card) => [card, drawCard(card)]),
  ]);

  const chosen = cards.get(state.node) ?? links.find((link) => link.id === state.edge);
  const lit = chosen && pathsThrough(chosen, links);
  for (const [each, element] of elements) {
    element.classList.toggle("dim", Boolean(lit) && !lit.has(each));
    element.classList.toggle("chosen", each === chosen);
  }
  const choose = (item) => {
    const choice = item && item !== chosen && { [item.node ? "node" : "edge"]: item.id };
    onChange({ node: null, edge: null, ...choice });
  };
  const viewBox = `-4 -4 ${width + 8} ${height + 8}`;
  const style = `width: 100%; max-width: ${1.1 * width}px; min-width: ${0.6 * width}px`;
  const picture = svg("svg", { viewBox, style }, ...elements.values());
  picture.onclick = (event) => event.target === picture && choose(null);
  for (const [item, element] of elements) {
    filled(element, { tabindex: 0, role: "button" }, []);
    element.onclick = () => choose(item);
    element.onkeydown = ({ key }) => {
      if (key === "Enter" || key === "Escape") choose(key === "Enter" ? item : null);
    };
  }
  return picture;
}

function flowTerms(data, state, view, length) {
  const packed = data.flow.outputs[state.output][view];
  const line = (text, index) => (text ? unpack(text, index, length) : []);
  const [credit, halfWidth, mean = [], spread = []] =
    state.row === ALL_ROWS
      ? [0, 1, 2, 3].map((index) => line(packed.summary, index))
      : [line(packed.credit, state.row), line(packed.halfWidth, state.row)];
  return Array.from(credit, (_, i) => ({
    credit: credit[i],
    halfWidth: halfWidth[i] ?? 0,
    mean: mean[i],
    spread: spread[i],
  }));
}

function flowOf(data, state) {
  const { nodes, edges, defaultEdges } = data.flow;
  const terms = flowTerms(data, state, "edges", edges.length).map((term, id) => ({
    ...term,
    name: edges[id].map((node) => nodes[node].name).join(" → "),
  }));
  const nTotals = nodes.filter((node) => node.role !== "noise").length - 1;
  const totals = state.row !== ALL_ROWS && flowTerms(data, state, "totals", nTotals);
  const whole = data.outputs[state.output].wholeHalfWidth;
  return { ...rankEdges(terms, totals, whole), count: state.detail ?? defaultEdges };
}

function flowEdges(data, state) {
  const { all, ranked, count } = flowOf(data, state);
  const drawn = new Set(ranked.slice(0, count));
  return all
    .map((edge) => ({ ...edge, drawn: drawn.has(edge) }))
    .sort((a, b) => Math.abs(b.credit) - Math.abs(a.credit));
}

function drawFlow(element, data, state, onChange) {
  const edges = flowOf(data, state);
  const focused = element.contains(document.activeElement) && document.activeElement.ariaLabel;
  element.replaceChildren(drawPicture(edges, edges.count, sceneOf(data, state), state, onChange));
  [...element.querySelectorAll("[tabindex]")].find((each) => each.ariaLabel === focused)?.focus();
}
