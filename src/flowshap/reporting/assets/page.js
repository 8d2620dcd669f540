// Reads the controls, and redraws what depends on them.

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
  view: data.flow ? "edges" : "features",
  count: 12,
  flow: { node: null, edge: null, mode: "all", detail: null, zoom: 1 },
  wholeTable: false,
  tableOrder: {},
  pathsOrder: {},
};

const chosen = () => ({ row: Number(byId("row").value), output: Number(byId("output").value) });
const flowState = () => ({ ...state.flow, ...chosen() });

function termsOf(scene, view) {
  if (view === "edges")
    return flowEdges(data, flowState()).map((edge) => ({ ...edge, value: scene.cell(null) }));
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
  const named = (route) => route.map((id) => data.flow.nodes[id].name).join(" → ");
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
  const isFlow = state.view === "edges";
  const { node, edge } = state.flow;
  showPaths(scene, edge !== null ? data.flow.edges[edge] : node !== null ? [node] : null);
  byId("view-note").textContent = data.notes[state.view];
  byId("count").parentElement.hidden = byId("key").hidden = isFlow;
  if (isFlow) {
    drawFlow(byId("picture"), data, flowState(), (changes) => {
      Object.assign(state.flow, changes);
      show();
    });
    return;
  }
  const most = Math.min(terms.length, MOST_DRAWN);
  const count = Math.min(state.count, most);
  Object.assign(byId("count"), { max: most, value: count });
  byId("count-text").textContent =
    `${count} of ${plural(terms.length, NOUNS[state.view].toLowerCase())}`;
  const addsUp = scene.signed && scene.output.views[state.view].addsUp;
  const whole = addsUp ? scene.output.wholeHalfWidth : Infinity;
  byId("picture").replaceChildren(drawBars(terms, count, scene.signed, whole));
  const key = scene.signed
    ? { positive: scene.output.raising, negative: "lowers it" }
    : { neutral: "mean absolute credit" };
  byId("key").replaceChildren(
    ...Object.entries(key).map(([look, text]) => html("span", { class: look }, text)),
  );
}

function show() {
  const scene = sceneOf(data, chosen());
  const terms = termsOf(scene, state.view);
  const subject = scene.signed ? `Row ${data.rows[scene.row]}` : `All ${plural(data.nRows, "row")}`;
  const [base, prediction] = levels(scene.base, scene.prediction);
  const [second, first] = scene.output.ends;
  byId("headline").replaceChildren(
    html("strong", {}, data.isGap ? "The gap. " : `${subject}. `),
    data.isGap
      ? `The mean ${scene.scale} is ${prediction} for ${first}, against ${base} for ${second}.`
      : `The ${scene.signed ? "" : "mean "}${scene.scale} is ${prediction}, against a ${scene.baseName} of ${base}.`,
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
if (!data.flow && data.rows.length) byId("row").value = 0; // the summary already shows all rows' bars
on(byId("row"), "change");
on(byId("output"), "change");
on(byId("previous"), "click", () => byId("row").selectedIndex--);
on(byId("next"), "click", () => byId("row").selectedIndex++);
on(byId("count"), "input", () => (state.count = Number(byId("count").value)));
on(byId("whole-table"), "click", () => (state.wholeTable = !state.wholeTable));
for (const tab of document.querySelectorAll("#views button"))
  on(tab, "click", () => (state.view = tab.value));
show();
