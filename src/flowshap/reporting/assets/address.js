// All of the page's state lives in its address, by name. The controls are drawn from it together
// with the numbers, so the two cannot disagree.

const fieldsOf = (address) => Object.fromEntries(new URLSearchParams(address.replace(/^#/, "")));
let state = fieldsOf(location.hash);

// A change to null removes a field.
function addressOf(changes) {
  const fields = Object.entries({ ...state, ...changes }).filter(([, value]) => value !== null);
  return `#${new URLSearchParams(fields)}`;
}

// A `minor` change, such as a slider's, takes no place of its own in the history.
function visit(address, minor = false) {
  history[minor || address === location.hash ? "replaceState" : "pushState"](null, "", address);
  state = fieldsOf(address);
  show();
}

const change = (changes, minor) => visit(addressOf(changes), minor);

// A search belongs to the list, and ends when the reader leaves it.
const toView = (view, changes = {}) => ({ view, q: null, ...changes });
const toRow = (row) => toView("row", { row: data.rows[row] });
const toFeature = (feature, more) => toView("feature", { feature, edge: null, ...more });

// `key` names a control, so that it keeps the keyboard's focus when it is drawn again.
const link = (changes, text, key = "") =>
  html("a", { href: addressOf(changes), "data-key": key }, text);

function button(changes, text, key, attributes = {}) {
  const element = html("button", { type: "button", "data-key": key, ...attributes }, text);
  element.onclick = () => change(changes, !("aria-pressed" in attributes));
  return element;
}

// What the address names, as positions. What it names in vain is listed in `unknown`.
function chosen() {
  const unknown = [];
  const find = (field, names) => {
    const place = field in state ? names.indexOf(state[field]) : -1;
    if (field in state && place < 0) unknown.push(field);
    return place < 0 ? null : place;
  };
  const row = find("row", data.rows) ?? (data.nRows === 1 && !unknown.length ? 0 : null);
  const output = find("output", data.outputs.map(nameOf)) ?? data.firstOutput;
  const feature = FEATURES[find("feature", FEATURES)] ?? null;
  const edge = find("edge", EDGES);
  const views = data.nRows > 1 ? ["overview", "rows", "row"] : ["row"];
  const implied = "row" in state ? "row" : views[0];
  const view = [...views, "feature", "trust"].includes(state.view) ? state.view : implied;
  const listed = view === "row" && !("row" in state) && data.nRows > 1;
  return { view: listed ? "rows" : view, row, output, feature, edge, unknown };
}
