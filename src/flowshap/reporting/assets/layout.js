// Lays out the edges on show. They change with every row and slider step, and a page has no
// Graphviz, so this finds columns and their order itself and then goes on as plots/layout.py does.

const BOX_GAP = 16;
const LANE_GAP = 3;
const LANE_PULL = 6;
const LABEL_HEIGHT = 15;
const headWidth = (thickness) => thickness + 6;
const drop = (hop) => hop.end.y + hop.endPort - hop.start.y - hop.startPort;

// Boxes come causes first and the model last. Each gains x and y (its centre's height) and may
// grow. Each link gains a route: the ends of its level stretches.
function layOut(boxes, links) {
  assignColumns(boxes, links);
  const columns = Array.from({ length: boxes.at(-1).column + 1 }, () => []);
  const enter = (slot, gap) => {
    Object.assign(slot, { gap, y: columns[slot.column].length, arriving: [], leaving: [] });
    columns[slot.column].push(slot);
    return slot;
  };
  for (const box of boxes) enter(box, BOX_GAP);
  for (const link of links) {
    link.hops = [];
    for (let start = link.start; start !== link.end; start = link.hops.at(-1).end) {
      const lane = { column: start.column + 1, width: 0, height: link.thickness };
      const end = lane.column === link.end.column ? link.end : enter(lane, LANE_GAP);
      const hop = { link, start, end, startPort: 0, endPort: 0 };
      for (const hops of [link.hops, start.leaving, end.arriving]) hops.push(hop);
    }
  }
  untangle(columns);
  boxes.forEach(spreadPorts);
  for (let slack = 260; slack > 0.25; slack *= 0.84) {
    for (const column of [...columns, ...[...columns].reverse()]) settle(column, slack);
  }
  const slots = columns.flat();
  const top = Math.min(...slots.map((slot) => slot.y - slot.height / 2));
  for (const slot of slots) slot.y -= top;
  spaceColumns(columns);
  for (const link of links) {
    link.route = [[link.start.x + link.start.width, link.start.y + link.hops[0].startPort]];
    for (const { start, end, endPort } of link.hops) {
      link.route.push([start.turn, link.route.at(-1)[1]], [end.x, end.y + endPort]);
    }
  }
  const height = Math.max(...slots.map((slot) => slot.y + slot.height / 2));
  return { width: boxes.at(-1).x + boxes.at(-1).width, height };
}

// As far left as causes allow; then to the right wherever that shortens more links than it stretches.
function assignColumns(boxes, links) {
  const causes = (box) => links.filter((link) => link.end === box).map((link) => link.start);
  const effects = (box) => links.filter((link) => link.start === box).map((link) => link.end);
  const after = (others) => 1 + Math.max(-1, ...others.map((other) => other.column));
  for (const box of boxes) box.column = after(causes(box));
  boxes.at(-1).column = after(boxes.slice(0, -1));
  for (const box of [...boxes].reverse()) {
    const later = effects(box);
    if (later.length > causes(box).length) box.column = Math.min(...later.map((e) => e.column)) - 1;
  }
}

// Sorts each column by its neighbours' mean place, to and fro, and keeps the fewest crossings.
function untangle(columns) {
  const number = (column) => column.forEach((slot, place) => (slot.y = place - column.length / 2));
  const crossings = (column) => {
    const hops = column.flatMap((slot) => slot.leaving);
    return sum(
      hops.map((a) => hops.filter((b) => a.start.y < b.start.y && a.end.y > b.end.y).length),
    );
  };
  let best = { count: Infinity };
  for (let sweep = 0; sweep < 12; sweep++) {
    for (const column of sweep % 2 ? [...columns].reverse() : columns) {
      for (const slot of column) {
        const others =
          sweep % 2 ? slot.leaving.map((hop) => hop.end) : slot.arriving.map((hop) => hop.start);
        if (others.length) slot.y = sum(others.map((other) => other.y)) / others.length;
      }
      number(column.sort((a, b) => a.y - b.y));
    }
    const count = sum(columns.map(crossings));
    if (count < best.count) best = { count, order: columns.map((column) => [...column]) };
  }
  best.order.forEach((column, index) => number((columns[index] = column)));
}

function spreadPorts(box) {
  const stack = (hops, room, place) => {
    const total = sum(hops.map((hop) => room(hop.link)));
    let bottom = -total / 2;
    for (const hop of hops) place(hop, (bottom += room(hop.link)), room(hop.link));
    box.height = Math.max(box.height, total + 8);
  };
  stack(
    box.leaving.sort((a, b) => a.end.y - b.end.y),
    (link) => link.thickness + LABEL_HEIGHT + 2 * LANE_GAP,
    (hop, bottom) => (hop.startPort = bottom - (hop.link.thickness + LANE_GAP) / 2),
  );
  stack(
    box.arriving.sort((a, b) => a.start.y - b.start.y),
    (link) => headWidth(link.thickness) + LANE_GAP,
    (hop, bottom, room) => (hop.endPort = bottom - room / 2),
  );
}

// Each slot goes where its links lie most level. Those that would collide move as one block.
function settle(column, slack) {
  const strength = (hop) =>
    (hop.link.thickness * (hop.start.width || hop.end.width ? 1 : LANE_PULL)) /
    (Math.abs(drop(hop)) + slack);
  const blocks = [];
  let offset = 0;
  column.forEach((slot, index) => {
    const above = column[index - 1];
    if (above) offset += (above.height + slot.height + above.gap + slot.gap) / 2;
    const pull = (hops) => sum(hops.map((hop) => drop(hop) * strength(hop)));
    const weight = sum([...slot.leaving, ...slot.arriving].map(strength)) || 1e-6;
    const wish = slot.y + (pull(slot.leaving) - pull(slot.arriving)) / weight;
    const block = { y: wish - offset, weight, members: [[slot, offset]] };
    while (blocks.length && blocks.at(-1).y > block.y) {
      const other = blocks.pop();
      block.y = (block.y * block.weight + other.y * other.weight) / (block.weight + other.weight);
      block.weight += other.weight;
      block.members.push(...other.members);
    }
    blocks.push(block);
  });
  for (const block of blocks) for (const [slot, below] of block.members) slot.y = block.y + below;
}

function spaceColumns(columns) {
  let x = 0;
  for (const column of columns) {
    const hops = column.flatMap((slot) => slot.leaving);
    const width = Math.max(0, ...column.map((slot) => slot.width));
    const labels = Math.max(0, ...hops.map((hop) => (hop.start.width ? hop.link.labelWidth : 0)));
    for (const slot of column) Object.assign(slot, { x, width, turn: x + width + labels });
    x +=
      width +
      labels +
      Math.min(36 + 0.3 * Math.max(0, ...hops.map((hop) => Math.abs(drop(hop)))), 260);
  }
}
