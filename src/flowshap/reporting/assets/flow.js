// The flow picture. The page uses `flowTerms` (routes.js) and two functions, which keep no state:
//
//   drawFlow(element, data, state, onChange)
//     Fills `element` with the picture, its own controls (focus, indirect only, amount of detail,
//     zoom), its key and its notes, to suit the element's width. Call it again whenever the state
//     or the width changes; the keyboard's focus is kept. A reader's action calls
//     `onChange(changes)` with the fields that should change, and draws nothing by itself.
//
//   flowEdges(data, state)
//     The edges that the state is about, strongest first, with the amounts that the picture shows
//     (so under a selected node, its own credit), for a table. Each is
//       { id, cause, effect, name, credit, halfWidth, below, above, mean, spread, drawn }
//     `below` and `above` are how far the credit reaches over the graphs that an open one allows.
//     Over all rows `credit` is the mean absolute credit, and `mean` and `spread` are given.
//
// `state` is plain, and fit for an address. Any field but the first two may be left out.
//   row     a row's position, or ALL_ROWS
//   output  a position in `data.outputs`
//   node    the selected node's position in `data.flow.nodes` ({ name, role, column }), or null
//   edge    the selected edge's position in `data.flow.edges` ([cause, effect]), or null;
//           it may be set together with `node`
//   mode    "all" or "indirect"
//   detail  the most edges to draw, or null for the default. That is fewer in a narrow element,
//           which `drawn` above does not know of
//   zoom    1 or null for the usual size
//
// It reads `data.flow` (flow_payload.py) and is styled by flow.css. Of the page's other scripts
// it needs `sceneOf`, `unpack` and ALL_ROWS (scene.js), elements.js, and `number`, `levels`,
// `plural`, `tone` and `sum` (words.js). routes.js chooses the edges, and layout.js places them.

function flowEdges(data, state) {
  const { all, shown, noises } = flowView(data.flow, state);
  const drawn = new Set([...shown, ...noises]);
  return all.map((edge) => ({ ...edge, drawn: drawn.has(edge) }));
}

const drawFlow = (() => {
  const { layOut, MODEL, NOISE, REST, LINE, HEAD_LENGTH, FLARE } = flowLayout;
  const [FONT, PADDING, MARGIN, SPACE] = [8, 5, 4, 2.5]; // in the layout's units
  const [LEAST_WIDTH, MORE, FEWEST_EDGES, MOST_EDGES] = [440, 4, 6, 200];
  const [LEAST_PIXELS, LONGEST_WORD] = [10, 14];
  const ZOOMS = [0.75, 1, 1.25, 1.5, 2, 3];

  // Measured large, as browsers round the widths of small text.
  const widthOf = (text, bold) => textWidth(text, 10 * FONT, bold) / 10;
  const advance = (text) => (text ? widthOf(text) + SPACE : 0);
  const say = (note, fields = {}) => note.replace(/\{(\w+)\}/g, (_, key) => fields[key]);

  // As `words.aligned`.
  function aligned(value, largest, signed, halfWidth) {
    const power = (x) => (x ? Math.floor(Math.log10(Math.abs(x))) : 0);
    const place = power(largest) - 2;
    if (Math.abs(value) < 10 ** place && roundedAt(halfWidth, place)) return endingAt(value, place, signed);
    const digits = (x) => Math.min(Math.max(3 - power(largest) + power(x), 1), 20);
    const rounded = Number(value.toPrecision(digits(value)));
    return (signed && value > 0 ? "+" : "") + number(rounded, digits(rounded));
  }

  function lines(text, { characters, wordy }) {
    const found = [];
    const word = wordy ? "\\S{1,64}" : `[^\\s_-]{1,${Math.max(characters, LONGEST_WORD)}}[_-]?|\\S`;
    for (const piece of text.match(new RegExp(`(?:${word})\\s*`, "gu")) ?? []) {
      const fits = found.length && (found.at(-1) + piece).trimEnd().length <= characters;
      found.push((fits ? found.pop() : "") + piece);
    }
    return found.map((line) => line.trimEnd());
  }

  // What the cards and arrows say, as in plots/diagrams.py.
  function compose({ flow, view, scene, sizes, text }, style) {
    const { signed } = scene;
    const place = new Map(view.nodes.map((node, at) => [node.id, node.role === "model" ? MODEL : at]));
    const cards = view.nodes.slice(0, -1).map((node) => {
      let value = node.role === "group" ? "group" : scene.cell(node.column).text;
      if (signed && node.baseline && node.baseline !== value) value = `${node.baseline} → ${value}`;
      const [title, below] = [lines(node.name, style), lines(value, style)];
      const widths = [...title.map((line) => widthOf(line, true)), ...below.map((l) => widthOf(l))];
      const [width, height] = [Math.max(0, ...widths) + 2 * PADDING, LINE * widths.length + PADDING];
      return { node, title, below, width, height, source: node.source };
    });
    const link = (start, end, credit, parts, rest) => ({
      ...{ start, end, parts, ...rest },
      labelWidth: sum(parts.map(advance)),
      thickness: Math.max(
        flow.thinnest,
        (style.thickest * Math.abs(credit)) / Math.max(sizes[1], sizes[0] / 2),
      ),
    });
    const links = [...view.shown, ...view.noises].map((edge) => {
      const [start, end] = [edge.isNoise ? NOISE : place.get(edge.cause), place.get(edge.effect)];
      const [credit, margin] = [text(edge.credit, signed, edge.halfWidth), marginOf(edge, signed, text)];
      const parts = [edge.isNoise ? "noise" : "", credit, style.wordy ? margin : ""];
      const look = signed ? tone(edge.credit, true) : edge.isNoise || end < 0 ? "neutral" : "indirect";
      return link(start, end, edge.credit, parts, { edge, look, told: `${credit} ${margin}`.trim() });
    });
    for (const node of signed && !view.indirect ? view.nodes : []) {
      const at = place.get(node.id);
      for (const [way, start, end] of [["in", REST, at], ["out", at, REST]]) {
        if (!node[way]) continue;
        const parts = [style.wordy || at === MODEL ? "other" : "", text(node[way], true), ""];
        const told = `Other edges ${way === "in" ? "into" : "out of"} ${node.name}: ${parts[1]}`;
        const quiet = Math.abs(node[way]) < flow.quiet * sizes[0] && at !== MODEL;
        links.push(link(start, end, node[way], quiet ? [] : parts, { told }));
      }
    }
    return { cards, links };
  }

  function marginOf({ credit, halfWidth, below, above }, signed, text) {
    const ends = [credit - below, credit + above].map((end) => text(end, true, halfWidth));
    const range = `[${ends.join(" to ")}]`;
    return `${halfWidth ? `± ${text(halfWidth)}` : ""} ${signed && (below || above) ? range : ""}`.trim();
  }

  const write = (x, y, content, look = "", anchor = "start") =>
    svg("text", { x, y, class: look, "text-anchor": anchor }, ...[content].flat());
  const frame = ({ left, top, width, height }) =>
    svg("rect", { x: left, y: top, width, height, rx: 3 });

  function drawLink(link, { points, radius, label, align }) {
    const towards = (from, to, length) => from.map((x, i) => x + length * Math.sign(to[i] - x));
    const [tip, before] = [points.at(-1), points.at(-2)];
    let d = `M${points[0]}`;
    if (points.length > 2) {
      const [from, to] = [points[0], tip].map((end) => towards(before, end, radius));
      d += `L${from}A${radius},${radius} 0 0 ${points[0][0] > tip[0] ? 1 : 0} ${to}`;
    }
    d += `L${towards(tip, before, link.edge ? HEAD_LENGTH - 0.3 : 0)}`;
    const stroke = (look, more) =>
      svg("path", { d, class: look, "stroke-width": link.thickness + more });
    const spans = link.parts
      .map((part, at) => [part, at === 1 && (link.edge || link.end === MODEL) ? "" : "muted"])
      .filter(([part]) => part)
      .map(([part, look], at) => svg("tspan", { class: look }, (at ? " " : "") + part));
    const words = write(...label, spans, "", align === "right" ? "end" : "start");
    const title = svg("title", {}, link.edge ? `${link.edge.name}: ${link.told}` : link.told);
    const shape = [title, stroke("reach", 6), stroke("line", 0), words];
    if (!link.edge) return svg("g", { class: "rest" }, ...shape);
    const neck = towards(tip, before, HEAD_LENGTH);
    const side = (sign) =>
      neck.map((x, i) => (x === tip[i] ? x + sign * (link.thickness / 2 + FLARE) : x));
    if (points.length > 2) shape.splice(1, 0, stroke("halo", 2));
    return svg(
      "g",
      { class: `edge ${link.look}${link.edge.isNoise ? " noise" : ""}` },
      ...shape,
      svg("polygon", { points: `${side(-1)} ${tip} ${side(1)}` }),
    );
  }

  function drawCard({ node, title, below }, box) {
    const top = box.top + (box.height - LINE * (title.length + below.length - 1)) / 2;
    const texts = [...title, ...below].map((line, at) =>
      write(box.left + PADDING, top + LINE * at, line, at < title.length ? "strong" : "muted"),
    );
    return svg("g", { class: `card ${node.role}` }, frame(box), ...texts);
  }

  // What stands above the model's bar, and below it.
  function endsOf({ flow, view, scene, text }) {
    if (!scene.signed || view.indirect) return ["", ""];
    if (!view.total)
      return levels(scene.base, scene.prediction).map((level, at) => `${flow.ends[at]} ${level}`);
    const { credit, halfWidth } = view.total;
    const total = `${text(credit, true)}${halfWidth ? ` ± ${text(halfWidth)}` : ""}`;
    return ["", `all through ${flow.nodes[view.focus].name} ${total}`];
  }

  // The roomiest style that fits in `pixels`. If none does, the reader pans: text stays legible.
  function drawPicture(subject, pixels, zoom, onChange) {
    const { flow, view } = subject;
    const usual = pixels < 600 ? 1.35 : 1.6;
    const room = pixels / usual - 2 * MARGIN;
    let style, cards, links, layout;
    for (style of flow.styles) {
      ({ cards, links } = compose(subject, style));
      layout = layOut(cards, links, room, !view.indirect, Math.min(room, LEAST_WIDTH));
      if (layout.width <= room) break;
    }
    const choosing = (element, name, chosen, changes) => {
      filled(element, { tabindex: 0, role: "button", "aria-label": name, "aria-pressed": chosen }, []);
      element.classList.toggle("chosen", chosen);
      element.onclick = () => onChange(changes);
      element.onkeydown = (event) => {
        if (event.key !== "Enter" && event.key !== " ") return;
        event.preventDefault();
        onChange(changes);
      };
      return element;
    };
    const arrows = links
      .map((link, at) => [link, layout.routes[at]])
      .sort(([, a], [, b]) => b.points[0][0] - a.points[0][0])
      .map(([link, route]) => {
        const [element, { edge }] = [drawLink(link, route), link];
        if (!edge) return element;
        const chosen = edge === view.selected;
        element.classList.toggle("dim", Boolean(view.selected) && !chosen);
        return choosing(element, edge.name, chosen, { edge: chosen ? null : edge.id });
      });
    const boxes = cards.map((card, at) => {
      const { id, name } = card.node;
      const changes = { node: id === view.focus ? null : id, edge: null };
      return choosing(drawCard(card, layout.boxes[at]), name, id === view.focus, changes);
    });
    const { bar, width, height } = layout;
    const [start, end] = endsOf(subject).map((text) =>
      lines(text, { characters: Math.floor(width / (0.75 * FONT)) }),
    );
    const model = [
      ...start.map((line, at) => write(width, LINE * (at + 0.2 - start.length), line, "", "end")),
      ...end.map((line, at) => write(width, height + LINE * (at + 0.8), line, "strong", "end")),
    ];
    if (bar) {
      const name = write(0, 0, flow.nodes.at(-1).name, "name", "middle");
      const transform = `translate(${bar.left + bar.width / 2} ${height / 2}) rotate(-90)`;
      model.push(frame(bar), filled(name, { transform }, []));
    }
    const top = -MARGIN - LINE * start.length;
    const size = [width + 2 * MARGIN, height + MARGIN + LINE * end.length - top];
    const fits = pixels / size[0] >= LEAST_PIXELS / FONT;
    const scale = fits ? Math.min(usual, pixels / size[0]) : usual;
    const picture = svg(
      "svg",
      {
        viewBox: `${-MARGIN} ${top} ${size.join(" ")}`,
        style: `width: ${size[0] * scale * zoom}px; --unzoomed: ${size[0] * scale}px`,
        "font-size": FONT,
      },
      ...boxes,
      ...arrows,
      svg("g", { class: "model" }, ...model),
    );
    return { picture, style, fits, hasStubs: links.some((link) => !link.edge) };
  }

  function drawControls({ flow, view }, zoom, onChange) {
    const button = (name, face, enabled, changes) => {
      const element = html("button", { type: "button", "aria-label": name }, face);
      element.ariaDisabled = String(!enabled); // a disabled button would drop the keyboard's focus
      element.onclick = () => enabled && onChange(changes());
      return element;
    };
    const focus = html("select", { "aria-label": "Follow one node" }, new Option("all credit", ""));
    flow.nodes.forEach((node, id) => node.own && focus.add(new Option(node.name, id)));
    focus.value = view.focus ?? "";
    focus.onchange = () => onChange({ node: focus.value ? Number(focus.value) : null, edge: null });
    const indirect = html("input", { type: "checkbox", "aria-label": "Indirect edges only" });
    indirect.checked = view.indirect;
    indirect.onchange = () => onChange({ mode: indirect.checked ? "indirect" : "all" });
    const [count, left] = [view.shown.length, view.hidden.length];
    const [smaller, larger] = [ZOOMS.findLast((z) => z < zoom), ZOOMS.find((z) => z > zoom)];
    return html(
      "div",
      { class: "flow-controls" },
      html("label", {}, "Follow", focus),
      html("label", {}, indirect, "Indirect edges only"),
      html(
        "span",
        {},
        button("Fewer edges", "−", count > 1 && view.most > 1, () => ({
          detail: Math.max(1, Math.min(view.most, count + MORE - 1) - MORE),
        })),
        `${count} of ${plural(count + left, "edge")}`,
        button("More edges", "+", left > 0 && view.most < MOST_EDGES, () => ({
          detail: view.most + Math.max(MORE, MORE * Math.floor(view.most / 16)),
        })),
      ),
      html(
        "span",
        {},
        button("Zoom out", "−", Boolean(smaller), () => ({ zoom: smaller })),
        `Zoom ${Math.round(100 * zoom)}%`,
        button("Zoom in", "+", Boolean(larger), () => ({ zoom: larger })),
      ),
    );
  }

  function drawNotes({ flow, view, scene, sizes, text }, style, hasStubs) {
    const { signed } = scene;
    const edges = [...view.shown, ...view.noises];
    const focus = flow.nodes[view.focus];
    const widest = Math.max(0, ...edges.map((edge) => edge.halfWidth));
    const span = Math.max(0, ...edges.map((edge) => edge.below + edge.above));
    const note = (key, applies, fields) => (applies ? say(flow.notes[key], fields) : "");
    const leftOut = plural(view.hidden.length, "more edge");
    const notes = [
      note("width", true, { scale: scene.scale }),
      note("nothing", !edges.length),
      note("focus", focus, { node: focus?.name }),
      note("untraced", focus && !focus.traced),
      note("indirect", view.indirect),
      note("means", !signed),
      note("values", signed && flow.nodes.some((node) => node.baseline)),
      note("noise", view.noises.length),
      note("left out", view.hidden.length, { edges: leftOut, amount: text(view.strongestLeftOut) }),
      note("stubs", hasStubs, { amount: text(flow.quiet * sizes[0]) }),
      flow.graphs,
      note(signed && style.wordy ? "ranges" : "span", span, { amount: text(span) }),
      note("terse", widest && !style.wordy, { amount: text(widest) }),
    ];
    const key = signed
      ? { positive: flow.raising, negative: "lowers it" }
      : { indirect: "to another node", ...(view.indirect || { neutral: "into the model" }) };
    const marks = Object.entries(key).map(([look, words]) => html("span", { class: look }, words));
    return [
      html("p", { class: "flow-key" }, ...marks),
      html("p", { class: "flow-notes" }, notes.filter(Boolean).join(" ")),
    ];
  }

  function drawHeading({ flow, view, scene, text }) {
    const { selected, focus } = view;
    const kind = `${scene.signed ? "" : "mean absolute "}${view.indirect ? "indirect " : ""}credit`;
    const through = focus === null ? " by route" : ` through ${flow.nodes[focus].name}`;
    const hint = focus === null ? "Choose a node to follow its credit." : "Choose it again for all.";
    const told = (edge) =>
      `${edge.name}: ${text(edge.credit, scene.signed, edge.halfWidth)} ${marginOf(edge, scene.signed, text)}`;
    return html(
      "p",
      { class: "flow-heading" },
      html("strong", {}, `${kind[0].toUpperCase()}${kind.slice(1)}${through}. `),
      html("span", { class: selected ? "flow-chosen" : "flow-hint" }, selected ? told(selected) : hint),
    );
  }

  // A finger pans by itself. With a mouse, a drag does, and is then no click.
  function pannable(pane) {
    pane.onpointerdown = (down) => {
      if (down.pointerType !== "mouse" || down.target === pane) return;
      const [left, top] = [pane.scrollLeft, pane.scrollTop];
      pane.onpointermove = (move) => {
        const [dx, dy] = [move.clientX - down.clientX, move.clientY - down.clientY];
        if (!move.buttons) pane.onpointermove = null;
        else if (Math.hypot(dx, dy) > 4) {
          pane.setPointerCapture(down.pointerId);
          pane.scrollTo(left - dx, top - dy);
        }
      };
    };
    return pane;
  }

  function subjectOf(data, state) {
    const { flow } = data;
    const view = flowView(flow, state);
    const drawn = [...view.shown, ...view.noises].map((edge) => Math.abs(edge.credit));
    const sizes = [...drawn.sort((a, b) => b - a), 0, 0];
    sizes[0] ||= 1;
    const text = (value, signed = false, halfWidth = 0) => aligned(value, sizes[0], signed, halfWidth);
    return { flow, view, sizes, text, scene: sceneOf(data, state) };
  }

  return (element, data, state, onChange) => {
    const zoom = Math.min(Math.max(Number(state.zoom) || 1, ZOOMS[0]), ZOOMS.at(-1));
    const focused = element.contains(document.activeElement) && document.activeElement.ariaLabel;
    const before = element.querySelector(".flow-pane");
    const scrolled = before && [before.scrollLeft / before.scrollWidth, before.scrollTop / before.scrollHeight];

    const pixels = element.clientWidth || document.documentElement.clientWidth;
    const attempt = (detail) => {
      const subject = subjectOf(data, { ...state, detail });
      return { subject, ...drawPicture(subject, pixels, zoom, onChange) };
    };
    let drawn = attempt(state.detail);
    for (let most = data.flow.defaultEdges - 1; !state.detail && !drawn.fits && most >= FEWEST_EDGES; )
      drawn = attempt(most--);
    const { subject, picture, style, hasStubs } = drawn;
    const pane = pannable(html("div", { class: `flow-pane${zoom > 1 ? " zoomed" : ""}` }, picture));
    const whole = html(
      "div",
      { class: "flow", style: `--indirect: ${data.flow.indirectColor}` },
      drawControls(subject, zoom, onChange),
      drawHeading(subject),
      pane,
      ...drawNotes(subject, style, hasStubs),
    );
    whole.onkeydown = ({ key }) =>
      key === "Escape" && onChange(subject.view.selected ? { edge: null } : { node: null, edge: null });
    element.replaceChildren(whole);
    if (scrolled) pane.scrollTo(scrolled[0] * pane.scrollWidth, scrolled[1] * pane.scrollHeight);
    [...element.querySelectorAll("[aria-label]")]
      .find((each) => each.ariaLabel === focused)
      ?.focus({ preventScroll: true });
  };
})();
