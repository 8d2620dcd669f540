// By which routes? The flow picture's state, and the tables that go with it.

const ROUTES_NOTE =
  "A feature acts directly when the model reads it, and indirectly when it changes other " +
  "features that the model reads. Each route is named after the last feature on it.";
const FLOW_NUMBERS = ["detail", "zoom"];

const withSpan = (line) => ({ ...line, span: line.below + line.above });

function routesOf(name, scene, choice, id) {
  if (!data.routes[name])
    return [note("This result does not hold its routes: it is too large, or from an older version.")];
  const own = (kind) => linesOf(scene, choice.output, kind).filter((line) => line.name === name);
  if (!data.routes[name].length)
    return [note(own("direct").length ? "It acts only directly." : "No route leads to the model.")];
  const read = flowTerms(data.flow, { row: scene.row, output: choice.output });
  const indirect = data.routes[name].map(([via, term]) =>
    withSpan({ ...read(term), name: `via ${via}`, to: toFeature(via) }),
  );
  const lines = [...own("direct").map((line) => ({ ...line, name: "Directly", value: "" })), ...indirect];
  const last = own("total").map((line) => ({ ...line, name: "Total", value: "", look: "total" }));
  const settings = { signed: scene.signed, sums: true, last, wholeOnPaper: true };
  const cancel = "Routes can cancel each other, so their sizes do not add up to the total's.";
  return [
    creditTable(id, "Route", lines, { ...settings, wholeHalfWidth: last[0].halfWidth }),
    scene.signed || lines.length < 2 ? "" : note(cancel),
  ];
}

function flowState(scene, choice) {
  const node = data.flow.nodes.findIndex((item) => item.name === choice.feature);
  const positive = (field) => [field, Number(state[field]) > 0 ? Number(state[field]) : null];
  return {
    row: scene.row,
    output: choice.output,
    node: node < 0 ? null : node,
    edge: choice.edge,
    mode: state.mode === "indirect" ? "indirect" : "all",
    ...Object.fromEntries(FLOW_NUMBERS.map(positive)),
  };
}

function changeFlow({ node, edge, ...others }) {
  const changes = { ...others };
  if (node !== undefined) changes.feature = data.flow.nodes[node]?.name ?? null;
  if (edge !== undefined) changes.edge = EDGES[edge] ?? null;
  if (changes.mode === "all") changes.mode = null;
  // A selection can lengthen the table above, and the picture must stay under the pointer.
  const top = () => byId("picture").getBoundingClientRect().top;
  const before = top();
  change(changes, Object.keys(changes).every((field) => FLOW_NUMBERS.includes(field)));
  scrollBy(0, top() - before);
}

// The picture's own amounts, with the edges that it leaves out.
function edgeTable(scene, flow) {
  const lines = flowEdges(data, flow).map((edge) =>
    withSpan({ ...edge, look: edge.id === flow.edge ? "lit" : "" }),
  );
  const title = flow.mode === "indirect" ? "Indirect credit by edge" : "Credit by edge";
  return [
    heading(flow.node === null ? title : `${title}, through ${data.flow.nodes[flow.node].name}`),
    note(
      "An edge is an arrow of the graph. Credit counts on every edge that it passes, so these do " +
        "not add up. Noise, the part of a feature that its causes do not explain, is listed too.",
    ),
    creditTable("edges", "Edge", lines, { signed: scene.signed }),
  ];
}

// The row's strongest paths, with those through the selection marked.
function pathTable(scene, { node, edge }) {
  const paths = scene.output.paths;
  if (!scene.signed || !paths.perRow) return [];
  const through = edge !== null ? data.flow.edges[edge] : node;
  const [which, credit, halfWidth] = ["which", "credit", "halfWidth"].map((key) =>
    unpack(paths[key], scene.row, paths.perRow),
  );
  const lines = Array.from(which, (index, i) => ({
    name: paths.routes[index].map((id) => data.flow.nodes[id].name).join(" → "),
    look: `,${paths.routes[index]},`.includes(`,${through},`) ? "lit" : "",
    credit: credit[i],
    halfWidth: halfWidth[i],
  })).filter((path) => path.credit);
  if (!lines.length) return [];
  return [
    heading("The strongest paths"),
    note(
      "A path runs from where credit starts to the model. Weaker paths are not listed.",
      through === null ? "" : " Those through the selection are marked.",
    ),
    creditTable("paths", "Path", lines, { signed: true }),
  ];
}

function flowTables(scene, choice) {
  const flow = flowState(scene, choice);
  const routes = flow.node !== null && [
    heading(`The routes of ${choice.feature}`),
    note(`${ROUTES_NOTE} `, link(toFeature(choice.feature), "More on this feature.")),
    ...routesOf(choice.feature, scene, choice, "routes"),
  ];
  return [...(routes || []), ...edgeTable(scene, flow), ...pathTable(scene, flow)];
}
