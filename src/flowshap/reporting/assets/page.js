// Reads the controls, and redraws what depends on them.

const ALL_ROWS = -1;
const MOST_DRAWN = 200;
const SHORT_TABLE = 15;
const NOUNS = {
  edges: "Edge",
  direct: "Feature",
  total: "Node",
  sources: "Source",
  features: "Feature",
};

const state = {
  view: data.graph ? "edges" : "features",
  count: data.graph?.defaultEdges ?? 12,
  wholeTable: false,
  tableOrder: {},
  pathsOrder: {},
};

// Decodes only the line that is asked for. Four base64 characters hold three bytes.
function unpack(text, line, length, Type = Float32Array) {
  const size = length * Type.BYTES_PER_ELEMENT;
  const start = line * size;
  const chunk = atob(text.slice(4 * Math.floor(start / 3), 4 * Math.ceil((start + size) / 3)));
  const bytes = Uint8Array.from(chunk.slice(start % 3, (start % 3) + size), (byte) =>
    byte.charCodeAt(0),
  );
  return new Type(bytes.buffer);
}

function currentScene() {
  const row = Number(byId("row").value);
  const output = data.outputs[byId("output").value];
  const signed = row !== ALL_ROWS;
  const codes = signed && unpack(data.codes, row, data.labels.length, Float64Array);
  const cell = (column) => {
    if (!signed || column === null) return { text: "", key: "" };
    const [code, labels] = [codes[column], data.labels[column]];
    if (Number.isNaN(code)) return { text: "missing", key: "missing" };
    return labels
      ? { text: labels[code], key: labels[code] }
      : { text: number(code, 5, true), key: code };
  };
  const prediction = signed
    ? unpack(output.predictions, row, 1, Float64Array)[0]
    : output.meanPrediction;
  const base = signed && output.bases ? unpack(output.bases, row, 1, Float64Array)[0] : output.base;
  const baseName = !signed && output.bases !== null ? "mean base" : "base";
  return { row, output, signed, cell, prediction, base, baseName, scale: output.scale };
}

function termsOf(scene, view) {
  const [terms, packed] = [data.views[view], scene.output.views[view]];
  const line = (text, index) => (text ? unpack(text, index, terms.length) : []);
  const [credit, halfWidth, mean = [], spread = []] = scene.signed
    ? [line(packed.credit, scene.row), line(packed.halfWidth, scene.row)]
    : [0, 1, 2, 3].map((index) => line(packed.summary, index));
  return terms.map(({ name, column }, i) => {
    const amounts = {
      credit: credit[i],
      halfWidth: halfWidth[i] ?? 0,
      mean: mean[i],
      spread: spread[i],
    };
    return { name, value: scene.cell(column), ...amounts };
  });
}

// Lists the row's strongest paths, or those of them that visit the nodes `through` in a row.
function showPaths(scene, through) {
  const paths = scene.output.paths;
  byId("paths").hidden = !(state.view === "edges" && scene.signed && paths.perRow);
  if (byId("paths").hidden) return;
  const [which, credit, halfWidth] = ["which", "credit", "halfWidth"].map((key) =>
    unpack(paths[key], scene.row, paths.perRow),
  );
  const named = (route) => route.map((id) => data.graph.nodes[id].name).join(" → ");
  const terms = Array.from(which, (index, i) => ({
    route: paths.routes[index],
    credit: credit[i],
    halfWidth: halfWidth[i],
  }))
    .filter((path) => path.credit)
    .map((path) => ({
      ...path,
      name: named(path.route),
      lit: through && `,${path.route},`.includes(`,${through},`),
    }));
  const note = through ? `, with those through ${named(through)} marked` : "";
  byId("paths-title").textContent = `The strongest paths${note}`;
  fillTable(byId("paths-table"), columnsFor("Path", terms, true), terms, state.pathsOrder);
}

function showPicture(scene, terms) {
  const edges = state.view === "edges" && rankEdges(terms, scene.signed && termsOf(scene, "total"));
  const available = (edges ? edges.ranked : terms).length;
  const most = Math.min(available, MOST_DRAWN);
  const count = Math.min(state.count, most);
  Object.assign(byId("count"), { max: most, value: count });
  byId("count-text").textContent =
    `${count} of ${plural(available, NOUNS[state.view].toLowerCase())}`;
  byId("picture").replaceChildren(
    edges
      ? drawFlow(edges, count, scene, (through) => showPaths(scene, through))
      : drawBars(terms, count, scene.signed, scene.output.views[state.view].addsUp),
  );
  byId("picture").scrollLeft = byId("picture").scrollWidth; // the model stays in sight
  const key = scene.signed
    ? { positive: `raises the ${scene.output.outcome}`, negative: "lowers it" }
    : { neutral: "mean absolute credit" };
  byId("key").replaceChildren(
    ...Object.entries(key).map(([look, text]) => html("span", { class: look }, text)),
  );
  const help =
    " Click an edge or a node to light up its paths. Noise is what a node's causes leave unexplained;" +
    " “other” sums the edges that are not drawn.";
  byId("view-note").textContent = data.notes[state.view] + (edges ? help : "");
  showPaths(scene, null);
}

function show() {
  const scene = currentScene();
  const terms = termsOf(scene, state.view);
  const subject = scene.signed ? `Row ${data.rows[scene.row]}` : `All ${plural(data.nRows, "row")}`;
  const [base, prediction] = levels(scene.base, scene.prediction);
  byId("headline").replaceChildren(
    html("strong", {}, `${subject}. `),
    `The ${scene.signed ? "" : "mean "}${scene.scale} is ${prediction}, against a ${scene.baseName} of ${base}.`,
  );
  byId("unconverged").hidden = !data.unconverged.includes(scene.row);
  byId("previous").disabled = byId("row").selectedIndex === 0;
  byId("next").disabled = byId("row").selectedIndex === byId("row").length - 1;
  for (const tab of document.querySelectorAll("#views button")) {
    tab.setAttribute("aria-pressed", tab.value === state.view);
  }
  showPicture(scene, terms);

  const noun = NOUNS[state.view];
  byId("table-title").textContent = `Credit by ${noun.toLowerCase()}`;
  const most = state.wholeTable ? Infinity : SHORT_TABLE;
  fillTable(byId("table"), columnsFor(noun, terms, scene.signed), terms, state.tableOrder, most);
  byId("whole-table").hidden = terms.length <= SHORT_TABLE;
  byId("whole-table").textContent = state.wholeTable ? "Show fewer" : `Show all ${terms.length}`;
}

function on(element, event, change) {
  element.addEventListener(event, () => {
    change?.();
    show();
  });
}

if (data.nRows > 1 || !data.rows.length) byId("row").add(new Option("All rows", ALL_ROWS));
byId("row").append(...data.rows.map((label, row) => new Option(label, row)));
if (!data.graph && data.rows.length) byId("row").value = 0; // the summary already shows all rows' bars
on(byId("row"), "change");
on(byId("output"), "change");
on(byId("previous"), "click", () => byId("row").selectedIndex--);
on(byId("next"), "click", () => byId("row").selectedIndex++);
on(byId("count"), "input", () => (state.count = Number(byId("count").value)));
on(byId("whole-table"), "click", () => (state.wholeTable = !state.wholeTable));
for (const tab of document.querySelectorAll("#views button"))
  on(tab, "click", () => (state.view = tab.value));
show();
