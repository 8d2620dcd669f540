// Bars and tables of terms: features, nodes, edges or paths, each with a credit and half of its
// 95% interval.

const ends = (term) => [term.credit - term.halfWidth, term.credit + term.halfWidth];
const bySize = (a, b) => Math.abs(b.credit) - Math.abs(a.credit);

// The sum of some terms. Its half-width follows `half_width_of_sum` in results/intervals.py.
function sumOf(summed, others, whole) {
  const total = (terms, key) => sum(terms.map((term) => term[key]));
  return {
    credit: total(summed, "credit"),
    halfWidth: Math.min(total(summed, "halfWidth"), whole + total(others, "halfWidth")),
  };
}

function drawBars(terms, count, signed, whole) {
  const ranked = [...terms].sort(bySize);
  const [bars, rest] = [ranked.slice(0, count), ranked.slice(count)];
  if (rest.length) {
    bars.push({ name: `sum of ${plural(rest.length, "other")}`, ...sumOf(rest, bars, whole) });
  }
  const low = Math.min(0, ...bars.flatMap(ends));
  const span = Math.max(0, ...bars.flatMap(ends)) - low || 1;
  const piece = (look, from, to) => {
    const [left, width] = [Math.min(from, to) - low, Math.abs(to - from)].map(
      (x) => (100 * x) / span,
    );
    return html("span", { class: look, style: `left: ${left}%; width: ${width}%` });
  };
  const lines = bars.flatMap((bar) => [
    html("div", { class: "name" }, bar.name + (bar.value?.text ? ` = ${bar.value.text}` : "")),
    html(
      "div",
      { class: `track ${tone(bar.credit, signed)}` },
      piece("bar", 0, bar.credit),
      piece("zero", 0, 0),
      bar.halfWidth ? piece("interval", ...ends(bar)) : "",
    ),
    html("div", { class: "amount" }, amount(bar.credit, bar.halfWidth, signed)),
  ]);
  return html("div", { class: "bars" }, ...lines);
}

// A column has a heading, a `text` for each term, and a `key` to sort terms by.
function columnsFor(noun, terms, signed) {
  const numeric = (heading, key, text) => ({ heading, key, text, look: "number" });
  const range = (low, high) =>
    `${amount(signed ? low : Math.max(low, 0), 0, signed)} to ${amount(high, 0, signed)}`;
  const name = { heading: noun, key: (term) => term.name, text: (term) => term.name, look: "" };
  const size = numeric(
    signed ? "Size" : "Mean absolute credit",
    (term) => Math.abs(term.credit),
    (term) => number(Math.abs(term.credit)),
  );
  const interval = numeric(
    "95% interval",
    (term) => term.halfWidth,
    (term) => data.noInterval ?? range(...ends(term)),
  );
  if (!signed) {
    const mean = numeric(
      "Mean credit",
      (term) => term.mean,
      (term) => amount(term.mean, term.halfWidth),
    );
    const spread = numeric(
      "Standard deviation",
      (term) => term.spread,
      (term) => number(term.spread),
    );
    return [name, size, interval, mean, spread];
  }
  const value = numeric(
    "Value",
    (term) => term.value.key,
    (term) => term.value.text,
  );
  const credit = numeric(
    "Credit",
    (term) => term.credit,
    (term) => amount(term.credit),
  );
  return [name, ...(terms.some((term) => term.value?.text) ? [value] : []), credit, interval, size];
}

// Numbers come before text.
function compare(a, b) {
  if (typeof a !== typeof b) return typeof a === "number" ? -1 : 1;
  return typeof a === "number" ? a - b : a.localeCompare(b, undefined, { numeric: true });
}

// `order` is changed by clicks on the headings, and outlives the table.
function fillTable(table, columns, terms, order, most = Infinity) {
  const sorting = columns.find((column) => column.heading === order.heading);
  const lines = [...terms].sort(bySize);
  if (sorting) lines.sort((a, b) => order.sign * compare(sorting.key(a), sorting.key(b)));
  const headings = columns.map((column, index) => {
    const button = html("button", {}, column.heading);
    button.onclick = () => {
      order.sign = column === sorting ? -order.sign : column.look ? -1 : 1;
      order.heading = column.heading;
      fillTable(table, columns, terms, order, most);
      table.querySelectorAll("button")[index].focus();
    };
    const direction = column !== sorting ? "none" : order.sign > 0 ? "ascending" : "descending";
    return html("th", { scope: "col", class: column.look, "aria-sort": direction }, button);
  });
  const line = (term) => {
    const cells = columns.map((column) => html("td", { class: column.look }, column.text(term)));
    return html("tr", { class: term.lit ? "lit" : "" }, ...cells);
  };
  table.replaceChildren(
    html("thead", {}, html("tr", {}, ...headings)),
    html("tbody", {}, ...lines.slice(0, most).map(line)),
  );
}
