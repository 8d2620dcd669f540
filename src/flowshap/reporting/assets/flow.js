// The flow picture. What it shows and books at each node follows plots/view.py.

const LINE = 16;
const PADDING = 9;
const HEAD_LENGTH = 8;

// `terms` are the edges' amounts. Returns those that can be drawn, strongest first, and the noise.
function rankEdges(terms) {
  const tiny = data.graph.negligible * Math.max(...terms.map((term) => Math.abs(term.credit)));
  const edges = terms
    .map((term, id) => ({
      ...term,
      id,
      cause: data.graph.edges[id][0],
      effect: data.graph.edges[id][1],
    }))
    .filter((edge) => Math.abs(edge.credit) > tiny);
  const isNoise = (edge) => data.graph.nodes[edge.cause].role === "noise";
  const ranked = edges
    .filter((edge) => !isNoise(edge))
    .sort((a, b) => Math.abs(b.credit) - Math.abs(a.credit) || b.effect - a.effect);
  return { ranked, noise: edges.filter(isNoise), tiny };
}

function cardOf(id, { noise, tiny }, hidden, scene) {
  const node = data.graph.nodes[id];
  const others = (end) => ({
    credit: sum(hidden.filter((edge) => edge[end] === id).map((edge) => edge.credit)),
  });
  const entries = [
    ["noise in", noise.find((edge) => edge.effect === id) ?? { credit: 0 }],
    ["other in", others("effect")],
    ["other out", others("cause")],
  ]
    .filter(([, { credit }]) => Math.abs(credit) > tiny)
    .map(([label, { credit, error }]) => {
      return { label, text: amount(credit, error, scene.signed), look: tone(credit, scene.signed) };
    });
  let value = node.role === "group" ? "group" : scene.cell(node.column).text;
  if (scene.signed && node.baseline && node.baseline !== value)
    value = `${node.baseline} → ${value}`;
  if (node.role === "model") {
    value = scene.scale === "prediction" ? "" : scene.scale;
    const [base, prediction] = levels(scene.base, scene.prediction);
    entries.splice(scene.signed ? 0 : entries.length, 0, { label: "base", text: base, look: "" });
    entries.push({
      label: scene.signed ? "prediction" : "mean prediction",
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
  const neck = tipX - HEAD_LENGTH;
  const stops = [...link.route.slice(1, -1), [neck + 0.3, tipY]];
  let d = `M${startX},${startY}`;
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
    svg("polygon", { points: `${neck},${tipY - half} ${tipX},${tipY} ${neck},${tipY + half}` }),
    svg("text", { x: startX + 5, y: startY - (link.thickness + LABEL_HEIGHT) / 2 }, ...label),
  );
}

// The links and cards on any drawn path through a chosen link or card.
function pathsThrough(chosen, links) {
  const lit = new Set([chosen]);
  const walk = (card, near, far) => {
    lit.add(card);
    for (const link of links) {
      if (link[near] !== card || lit.has(link)) continue;
      lit.add(link);
      walk(link[far], near, far);
    }
  };
  walk(chosen.start ?? chosen, "end", "start");
  walk(chosen.end ?? chosen, "start", "end");
  return lit;
}

// `onChoose` gets the nodes that paths must visit in a row (one, or an edge's two), or null.
function drawFlow(edges, count, scene, onChoose) {
  const [shown, hidden] = [edges.ranked.slice(0, count), edges.ranked.slice(count)];
  const ids = new Set([
    data.graph.nodes.length - 1,
    ...shown.flatMap((edge) => [edge.cause, edge.effect]),
  ]);
  const cards = new Map(
    [...ids].sort((a, b) => a - b).map((id) => [id, cardOf(id, edges, hidden, scene)]),
  );
  const links = shown.map((edge) => {
    const label = estimate(edge.credit, edge.error, scene.signed);
    const labelWidth = textWidth(label[0]) + textWidth(label[1], 10) + 8;
    const thickness = Math.max(1, 15 * Math.abs(edge.credit / shown[0].credit));
    return {
      ...edge,
      start: cards.get(edge.cause),
      end: cards.get(edge.effect),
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

  let chosen = null;
  const choose = (item) => {
    chosen = item === chosen ? null : item;
    const lit = chosen && pathsThrough(chosen, links);
    for (const [each, element] of elements) {
      element.classList.toggle("dim", Boolean(lit) && !lit.has(each));
      element.classList.toggle("chosen", each === chosen);
    }
    onChoose(chosen && (chosen.node ? [chosen.id] : [chosen.cause, chosen.effect]));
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
