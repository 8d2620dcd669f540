// Reads credit out of the payload. A kind of credit is a key of `data.views`.

const nameOf = (item) => item.name;
const bySize = (a, b) => Math.abs(b.credit) - Math.abs(a.credit);
const mean = (values) => sum(values) / values.length;
const extent = (values) =>
  values.reduce(([low, high], x) => [Math.min(low, x), Math.max(high, x)], [Infinity, -Infinity]);

const KINDS = data.flow
  ? { direct: "Direct", sources: "Source", total: "Total" }
  : { features: "Features", ...(data.views.pairs && { pairs: "With interactions" }) };
const MAIN_KIND = Object.keys(KINDS)[0];
const WHOLE_KIND = data.flow ? "total" : "features";
const FEATURES = data.views[WHOLE_KIND].terms.map(nameOf);
const EDGES = (data.flow?.edges ?? []).map((ends) =>
  ends.map((node) => data.flow.nodes[node].name).join(" → "),
);

const kindAmong = (kinds) => (kinds.includes(state.credit) ? state.credit : kinds[0]);

// A line for each term: the scene's row's credit or, over all rows, its mean size.
function linesOf(scene, index, kind) {
  const { terms, outputs } = data.views[kind];
  const packed = outputs[index];
  const read = (key, line) =>
    packed[key] ? unpack(packed[key], line, terms.length) : new Float32Array(terms.length);
  const isOpen = "below" in packed;
  const sources = scene.signed
    ? ["credit", "halfWidth", "below", "above"].map((key) => [key, read(key, scene.row)])
    : ["credit", "halfWidth", "mean", "spread", "span"].map((key, i) => [key, read("summary", i)]);
  const kept = sources.filter(([key]) => isOpen || !["below", "above", "span"].includes(key));
  return terms.map((term, i) => ({
    ...term,
    ...Object.fromEntries(kept.map(([key, values]) => [key, values[i]])),
    value: scene.cell(term.column ?? null).text,
  }));
}

const decoded = new Map();

// One column of a packed matrix that has a line for each row.
function columnOf(text, width, column, Type = Float32Array) {
  if (!text) return data.rows.map(() => 0);
  if (!decoded.has(text)) decoded.set(text, unpack(text, 0, width * data.rows.length, Type));
  const matrix = decoded.get(text);
  return data.rows.map((_, row) => matrix[row * width + column]);
}

function creditByRow(index, kind, term, key = "credit") {
  const { terms, outputs } = data.views[kind];
  return columnOf(outputs[index][key], terms.length, term);
}

const valuesByRow = (column) => columnOf(data.codes, data.labels.length, column, Float64Array);
const predictionsByRow = (output) => columnOf(output.predictions, 1, 0, Float64Array);
const valueText = (column, code) =>
  Number.isNaN(code) ? "missing" : (data.labels[column]?.[code] ?? datum(code));
