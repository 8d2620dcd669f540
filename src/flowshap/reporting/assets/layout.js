// Places the flow picture's boxes and links. It is the twin of plots/layout.py, which says why,
// less the cuts and bundles that only figures have. tests/reporting/test_flow_picture.py holds the
// two together.

const flowLayout = (() => {
  const [MODEL, NOISE, REST] = [-1, -2, -3];
  const [LINE, HEAD_LENGTH, FLARE, BAR_WIDTH] = [10, 5, 2, 14];
  const [ROW_GAP, GAP, INSET, STUB, DROP] = [8, 2, 6, 9, 13];
  const [LEAST_RUN, MOST_RADIUS, AIR] = [14, 20, 16];

  const isRest = (link) => link.start === REST || link.end === REST;
  const isSource = (row) => row.source && !row.causes.length;
  const laneX = (lane) => lane.owner.left + lane.offset;
  const leftOf = (x, y) => ({ label: [x, y], align: "right" });
  const above = (link, x, y) => leftOf(x - HEAD_LENGTH, y - (link.thickness + LINE) / 2 - 0.5);
  const stubInto = (x, y) => ({ points: [[x - STUB, y], [x, y]], ...leftOf(x - STUB - GAP, y) });

  function runOf(link) {
    if (link.start === NOISE) return link.thickness + link.labelWidth + 4 * GAP;
    return link.labelWidth + INSET + (isRest(link) ? STUB : INSET);
  }

  function heightOf(link) {
    const label = link.labelWidth ? LINE : 0;
    return isRest(link) ? Math.max(link.thickness + GAP, label) : link.thickness + 2 * FLARE + label;
  }

  const sideHeight = (links) =>
    sum(links.map(heightOf)) - (links[0]?.labelWidth && !isRest(links[0]) ? INSET : 0);

  function leadsTo(cause, effect) {
    const found = new Set([effect]);
    for (const row of found) for (const earlier of row.causes) found.add(earlier);
    return found.has(cause);
  }

  function connect(rows, links) {
    for (const link of links) {
      if (link.start === NOISE) rows[link.end].noise = link;
      else if (link.start === REST) rows[link.end]?.arriving.push(link);
      else if (link.end < 0) rows[link.start].leaving.push(link);
      else {
        let [upper, lower] = [rows[link.start], rows[link.end]];
        if (leadsTo(lower, upper)) [upper, lower] = [lower, upper];
        lower.causes.push(upper);
        lower.arriving.push(link);
        upper.lanes.push({ owner: upper, link, lower });
      }
    }
  }

  function ordered(rows, links) {
    const ends = links.flatMap((link) => [rows[link.start], rows[link.end]]).filter(Boolean);
    const [waiting, order] = [new Set([...ends, ...rows]), []];
    const priority = (row) =>
      isSource(row)
        ? rows.length * (row.lanes.length ? -2 : -3)
        : -Math.max(-1, ...row.causes.map((cause) => cause.place));
    while (waiting.size) {
      const row = [...waiting]
        .filter((each) => each.causes.every((cause) => !waiting.has(cause)))
        .reduce((best, each) => (priority(each) < priority(best) ? each : best));
      row.place = order.push(row) - 1;
      waiting.delete(row);
    }
    return order;
  }

  function assignLanes(order) {
    for (const row of order) {
      const passed = row.passing.map((lane) => lane.owner.column);
      row.column = isSource(row) ? 0 : 1 + Math.max(0, ...passed);
      let x = INSET;
      for (const lane of row.lanes.sort((a, b) => b.lower.place - a.lower.place)) {
        lane.offset = x + lane.link.thickness / 2;
        x += lane.link.thickness + GAP;
        for (const later of order.slice(row.place + 1, lane.lower.place + 1))
          later.passing.push(lane);
      }
      row.width = Math.max(row.width, x + INSET);
    }
  }

  // Returns the whole width.
  function placeAcross(order, links, spread, model) {
    const cleared = (row) =>
      Math.max(0, ...row.passing.map((lane) => laneX(lane) + lane.link.thickness / 2));
    let [left, right] = [0, 0];
    for (const number of new Set(order.map((row) => row.column).sort((a, b) => a - b))) {
      const column = order.filter((row) => row.column === number);
      if (number) {
        const least = column.map((r) => cleared(r) + Math.max(LEAST_RUN, ...r.arriving.map(runOf)));
        left = Math.max(...least, left + spread * (right - left + AIR));
      }
      for (const row of column)
        row.left = number ? left : cleared(row) + (row.passing.length ? INSET : 0);
      right = Math.max(...column.map((row) => row.left + row.width));
      for (const row of column) row.right = right;
    }
    const end = (row) => Math.max(row.right, row.noise ? row.left + INSET + runOf(row.noise) : 0);
    const reach = Math.max(0, ...order.map(end));
    const runs = order.flatMap((row) => row.leaving.map((link) => end(row) + runOf(link)));
    if (!model) return Math.max(reach, ...runs);
    runs.push(...links.filter((link) => link.start === REST && link.end === MODEL).map(runOf));
    return Math.max(reach + LEAST_RUN, ...runs) + spread * AIR + BAR_WIDTH;
  }

  function ports(links, row) {
    let y = row.top + (row.height + sideHeight(links)) / 2 - sum(links.map(heightOf));
    return links.map((link) => {
      y += heightOf(link);
      return [link, y - (isRest(link) ? heightOf(link) : link.thickness + 2 * FLARE) / 2];
    });
  }

  function elbow(lane, x, y, upwards) {
    const [from, top] = [laneX(lane), lane.owner.top + lane.owner.height];
    const free = x - from - HEAD_LENGTH - lane.link.labelWidth;
    const points = [[from, top], [from, y], [x, y]];
    const radius = Math.min(free, y - top - HEAD_LENGTH, MOST_RADIUS);
    return { points: upwards ? points.reverse() : points, radius, ...above(lane.link, x, y) };
  }

  // Fills `routes`, and returns the height.
  function placeDown(rows, order, bar, routes) {
    let y = -GAP;
    for (const row of order) {
      y += ROW_GAP;
      if (row.noise) {
        const half = row.noise.thickness / 2;
        const x = row.left + INSET + FLARE + half;
        y += DROP - GAP;
        const label = [x + half + FLARE + GAP, y - DROP / 2];
        routes.set(row.noise, { points: [[x, y - DROP], [x, y]], label, align: "left" });
      }
      const lanes = new Map(row.passing.map((lane) => [lane.link, lane]));
      const nearness = (link) => (lanes.has(link) ? laneX(lanes.get(link)) : -1);
      row.arriving.sort((a, b) => nearness(b) - nearness(a));
      row.top = y;
      row.height = Math.max(row.height, sideHeight(row.arriving), sideHeight(row.leaving));
      for (const [link, port] of ports(row.arriving, row)) {
        if (isRest(link)) routes.set(link, stubInto(row.left, port));
        else routes.set(link, elbow(lanes.get(link), row.left, port, rows[link.start] === row));
      }
      for (const [link, port] of ports(row.leaving, row)) {
        const end = isRest(link) ? row.right + STUB : bar;
        const beside = { label: [end + GAP, port], align: "left" };
        const points = [[row.right, port], [end, port]];
        routes.set(link, { points, ...(isRest(link) ? beside : above(link, bar, port)) });
      }
      y += row.height;
    }
    return Math.max(y, 0);
  }

  // Nodes are { width, height, source }, and links { start, end, thickness, labelWidth }.
  function layOut(nodes, links, room, model, least = 0) {
    const lists = () => ({ causes: [], lanes: [], passing: [], arriving: [], leaving: [] });
    const rows = nodes.map((node) => ({ ...node, ...lists() }));
    connect(rows, links);
    const order = ordered(rows, links);
    assignLanes(order);
    let width = Infinity;
    for (let tenths = 10; tenths >= 0 && width > room; tenths--)
      width = placeAcross(order, links, tenths / 10, model);
    width = Math.max(width, least);
    const routes = new Map();
    let height = placeDown(rows, order, width - BAR_WIDTH, routes);
    for (const link of links.filter(({ start, end }) => start === REST && end === MODEL)) {
      routes.set(link, stubInto(width - BAR_WIDTH, height + heightOf(link) / 2 + GAP));
      height += heightOf(link) + 2 * GAP;
    }
    if (model) height = Math.max(height, 4 * LINE);
    return {
      boxes: rows.map(({ left, top, right, height }) => ({ left, top, width: right - left, height })),
      bar: model ? { left: width - BAR_WIDTH, top: 0, width: BAR_WIDTH, height } : null,
      routes: links.map((link) => routes.get(link)),
      width,
      height,
    };
  }

  return { layOut, MODEL, NOISE, REST, LINE, HEAD_LENGTH, FLARE };
})();
