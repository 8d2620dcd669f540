// Tables that sort, fold, and say what they leave out.

const SHORT_TABLE = 12;
const MEMBERS_NAMED = 6;
const LONGEST_ON_PAPER = 300;

const note = (...children) => html("p", { class: "note" }, ...children);
const caution = (...children) => html("p", { class: "alert" }, ...children);
const heading = (text) => html("h3", {}, text);
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const whole = (count) => count.toLocaleString("en");
const collator = new Intl.Collator("en", { numeric: true });

// A column has a `heading`, a `cell` for each line, and perhaps a `key` to sort lines by.
function sorted(id, columns, lines) {
  const asked = state[`sort.${id}`] ?? "";
  const column = columns.find(({ heading, key }) => key && heading === asked.replace(/^-/, ""));
  if (!column) return { lines };
  const sign = asked.startsWith("-") ? -1 : 1;
  const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
  const order = (a, b) => sign * compare(column.key(a), column.key(b));
  return { lines: [...lines].sort(order), column, sign };
}

function headingCell(id, column, order) {
  const attributes = { scope: "col", class: column.look ?? "" };
  if (!column.key) return html("th", attributes, column.heading);
  const isSorted = column === order.column;
  const descends = isSorted ? order.sign > 0 : column.look === "number";
  const changes = { [`sort.${id}`]: (descends ? "-" : "") + column.heading };
  if (id === "rows") changes.page = null;
  if (isSorted) attributes["aria-sort"] = order.sign > 0 ? "ascending" : "descending";
  const control = html("span", { role: "button", tabindex: 0 }, column.heading);
  // A real button would be missing from the headings that are repeated on paper.
  control.dataset.key = `${id} ${column.heading}`;
  control.onclick = () => change(changes, true);
  control.onkeydown = (event) => {
    if (!["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    control.click();
  };
  return html("th", attributes, control);
}

function grid(id, columns, lines, order = {}) {
  const line = (item) =>
    html(
      "tr",
      { class: item.look ?? "" },
      ...columns.map((column) => html("td", { class: column.look ?? "" }, column.cell(item))),
    );
  const headings = columns.map((column) => headingCell(id, column, order));
  const body = html("tbody", {});
  for (const item of lines) body.append(line(item));
  const attributes = { id, class: "listing", style: `--others: ${columns.length - 1}` };
  return html("table", attributes, html("thead", {}, html("tr", {}, ...headings)), body);
}

// The first lines, and the selected one. `closing(hidden, shown)` gives lines to end with.
function foldingTable(id, columns, all, { closing = () => [], wholeOnPaper = false } = {}) {
  const order = sorted(id, columns, all);
  const isOpen = state[`all.${id}`] === "1";
  const short = onPaper && wholeOnPaper ? LONGEST_ON_PAPER : SHORT_TABLE;
  const most = isOpen || all.length <= short + 2 ? Infinity : short;
  const isShown = (line, place) => place < most || line.look === "lit";
  const shown = order.lines.filter(isShown);
  const hidden = order.lines.filter((line, place) => !isShown(line, place));
  const parts = [grid(id, columns, [...shown, ...closing(hidden, shown)], order)];
  if (all.length > short + 2) {
    const text = isOpen ? "Show fewer" : `Show all ${whole(all.length)}`;
    const toggle = button({ [`all.${id}`]: isOpen ? null : 1 }, text, `all ${id}`);
    toggle.addEventListener("click", () => isOpen && byId(id).scrollIntoView({ block: "nearest" }));
    parts.push(note(`${whole(shown.length)} of ${whole(all.length)} lines are listed. `, toggle));
  }
  return html("div", {}, ...parts);
}

// Draws each line's bar and interval, on one scale for all the lines.
function barsOf(lines, signed) {
  const ends = ({ credit, halfWidth = 0 }) => [
    signed ? credit - halfWidth : Math.max(credit - halfWidth, 0),
    credit + halfWidth,
  ];
  const [low, high] = extent([0, ...lines.flatMap(ends)]);
  const percent = (x) => (100 * (x - low)) / (high - low || 1);
  const piece = (look, ...span) => {
    const [left, right] = extent(span.map(percent));
    return html("span", { class: look, style: `left: ${left}%; width: ${right - left}%` });
  };
  return (line) => {
    const track = html("div", { class: `track ${tone(line.credit, signed)}` }, piece("zero", 0));
    if (line.look === "total") return track;
    track.append(piece("bar", 0, line.credit), line.halfWidth ? piece("whisker", ...ends(line)) : "");
    return track;
  };
}

// A number is never broken, but its interval may go on the next line.
function figure(value, halfWidth = 0, signed = true) {
  const [text, half] = estimate(value, halfWidth, signed);
  const interval = half ? [" ", html("span", { class: "half" }, half.trim())] : [];
  return html("span", {}, html("span", { class: "whole" }, text), ...interval);
}

function nameCell(line) {
  const all = data.groups[line.name]?.map(nameOf) ?? [];
  const rest = all.length > MEMBERS_NAMED ? ` and ${whole(all.length - MEMBERS_NAMED)} more` : "";
  const members = all.slice(0, MEMBERS_NAMED).join(", ") + rest;
  return html(
    "span",
    {},
    line.to ? link(line.to, line.name) : html("bdi", {}, line.name),
    line.value ? html("span", { class: "value" }, " = ", html("bdi", {}, line.value)) : "",
    members ? html("span", { class: "members" }, `group: ${members}`) : "",
  );
}

function creditColumns(noun, lines, signed, bars) {
  const numeric = (heading, key, cell) => ({ heading, key, cell, look: "number" });
  const spans = lines.some((line) => line.span || line.below || line.above);
  const first = [
    { heading: noun, key: nameOf, cell: nameCell },
    { heading: "", cell: bars, look: "drawn" },
  ];
  const credit = numeric(
    signed ? "Credit" : "Mean size",
    (line) => line.credit,
    (line) => figure(line.credit, line.halfWidth, signed),
  );
  if (signed) {
    const range = ({ credit, below, above }) => {
      if (!below && !above) return below === undefined ? "" : "no clear difference";
      return html("span", {}, figure(credit - below), " to ", figure(credit + above));
    };
    const across = numeric("Across the graphs", (line) => line.below + line.above, range);
    return [...first, credit, ...(spans ? [across] : [])];
  }
  const unsigned = (heading, key) =>
    numeric(heading, (line) => line[key], (line) => figure(line[key], 0, false));
  return [
    ...first,
    credit,
    numeric("Mean credit", (line) => line.mean, (line) => figure(line.mean, line.halfWidth)),
    spans ? unsigned("Span across the graphs", "span") : unsigned("Standard deviation", "spread"),
  ];
}

// The sum of some terms. Its half-width follows `half_width_of_sum` in results/intervals.py.
function sumOf(summed, others, whole) {
  const total = (terms, key) => sum(terms.map((term) => term[key]));
  return {
    credit: total(summed, "credit"),
    halfWidth: Math.min(total(summed, "halfWidth"), whole + total(others, "halfWidth")),
  };
}

// `sums` says whether hidden lines may be summed. Sizes never are, as they do not add up.
function creditTable(id, noun, lines, { signed, sums, wholeHalfWidth, last = [], ...more }) {
  const ranked = [...lines].sort(bySize);
  const rest = (hidden, shown) => {
    if (!signed || !sums || !hidden.length) return [];
    const summed = sumOf(hidden, shown, wholeHalfWidth ?? Infinity);
    return [{ name: `${plural(hidden.length, "other")}, summed`, look: "rest", ...summed }];
  };
  let bars;
  const closing = (hidden, shown) => {
    const added = [...rest(hidden, shown), ...last];
    bars = barsOf([...shown, ...added.filter((line) => line.look !== "total")], signed);
    return added;
  };
  const columns = creditColumns(noun, lines, signed, (line) => bars(line));
  return foldingTable(id, columns, ranked, { closing, ...more });
}

function signKey(output) {
  const entry = (look, text) => html("span", { class: `swatch ${look}` }, text);
  return note(entry("positive", output.raising), " ", entry("negative", "lowers it"));
}

function kindTabs(kinds, current) {
  if (kinds.length < 2) return "";
  const tab = (kind) =>
    button({ credit: kind }, KINDS[kind], `kind ${kind}`, { "aria-pressed": kind === current });
  const attributes = { id: "kinds", class: "switch", role: "group", "aria-label": "Kind of credit" };
  return html("div", attributes, ...kinds.map(tab));
}

// The credit of each feature, for one row or over all, with the choice of its kind.
function featureTable(scene, choice) {
  const kind = kindAmong(Object.keys(KINDS));
  const view = data.views[kind];
  const known = new Set(FEATURES);
  const lines = linesOf(scene, choice.output, kind).map((line) => ({
    ...line,
    to: known.has(line.name) && toFeature(line.name),
    look: line.name === choice.feature ? "lit" : "",
  }));
  const [last, gap] = [[], scene.prediction - scene.base];
  const half = scene.output.wholeHalfWidth;
  if (scene.signed && view.sums === "part") {
    const credit = gap - sum(lines.map((line) => line.credit));
    const halfWidth = sum(lines.map((line) => line.halfWidth)) + (data.isGap ? half : 0);
    last.push({ name: "Features that this result leaves out", look: "rest", credit, halfWidth });
  }
  if (scene.signed && view.sums !== "overlap") {
    const name = data.noun === "gap" ? "The whole gap" : `${capital(scene.outcome)} less base`;
    last.push({ name, look: "total", credit: gap, halfWidth: data.isGap ? half : 0 });
  }
  const sizes =
    "Mean size, or mean absolute credit, counts a move in either direction, so sizes do not add " +
    "up. In the mean credit, rises and falls cancel. ";
  return [
    note(data.glossary),
    kindTabs(Object.keys(KINDS), kind),
    view.note && note(view.note),
    scene.signed ? signKey(scene.output) : "",
    creditTable("credit", kind === "pairs" ? "Feature or pair" : "Feature", lines, {
      signed: scene.signed,
      sums: view.sums !== "overlap",
      wholeHalfWidth: view.sums === "whole" ? half : Infinity,
      last,
      wholeOnPaper: kind !== "pairs",
    }),
    html("p", { class: "note", id: "interval-note" }, scene.signed ? "" : sizes, data.intervalNote),
  ];
}
