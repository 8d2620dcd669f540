// Pictures with a dot for each row. Only the dots stretch with the page: all text is the page's
// own, so it keeps its size on a phone and on paper.

const FEW_VALUES = 8;
const BANDS = 5;

function ticksOf(low, high, most) {
  if (!(high > low)) return [low];
  const power = 10 ** powerOf((high - low) / most);
  const step = [1, 2, 5, 10].map((x) => x * power).find((x) => (high - low) / x <= most);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, i) => Number(((first + i) * step).toPrecision(14)));
}

// Places values between 3 and 97 percent.
function scaleOf(values) {
  const [low, high] = extent(values);
  const place = (x) => (high > low ? 3 + (94 * (x - low)) / (high - low) : 50);
  return Object.assign(place, { low, high });
}

const scatterOf = (row) => (row * 0.618034) % 1;

// `points` are { x, y, row, credit }, in percent from the left and the top.
function dotsOf(points, marked, label) {
  const path = (look, some) => {
    const steps = new Set(some.map(({ x, y }) => `M${x.toFixed(1)} ${y.toFixed(1)}h.001`));
    return svg("path", { class: look, d: [...steps].join("") });
  };
  const layers = ["neutral", "negative", "positive"].map((look) =>
    path(look, points.filter((point) => tone(point.credit, true) === look)),
  );
  const own = points.filter((point) => point.row === marked);
  const attributes = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" };
  const look = points.length > 1000 ? "dots dense" : "dots";
  const picture = svg("svg", { ...attributes, class: look, "aria-label": label }, ...layers);
  picture.append(path("ring", own), path("marked", own));
  picture.onclick = (event) => {
    const box = picture.getBoundingClientRect();
    const distance = ({ x, y }) =>
      Math.hypot(
        box.left + (box.width * x) / 100 - event.clientX,
        box.top + (box.height * y) / 100 - event.clientY,
      );
    const nearest = points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    if (distance(nearest) < 12) navigate(addressOf(toRow(nearest.row)));
  };
  return picture;
}

// A feature's rows, as { row, code, credit, halfWidth }.
function rowsOf(output, kind, term) {
  const codes = valuesByRow(data.views[kind].terms[term].column);
  const [credit, half] = ["credit", "halfWidth"].map((key) => creditByRow(output, kind, term, key));
  return codes.map((code, row) => ({ row, code, credit: credit[row], halfWidth: half[row] }));
}

const isPresent = (item) => !Number.isNaN(item.code);

function hasAxis(column, rows) {
  if (data.labels[column] && !data.places[column]) return false;
  return new Set(rows.filter(isPresent).map((item) => item.code)).size > FEW_VALUES;
}

function valueTicks(column, x, place, most) {
  const places = data.places[column];
  if (places) return [0, places.length - 1].map((code) => [place(code), valueText(column, code)]);
  const ticks = ticksOf(x.low, x.high, most);
  const isLong = most > 2 && ticks.some((tick) => datum(tick).length > 6);
  return isLong ? valueTicks(column, x, place, 2) : ticks.map((tick) => [x(tick), datum(tick)]);
}

// Credit against value. Missing values get a place of their own, on the right.
function scatter(name, column, rows, marked, y) {
  const position = (code) => data.places[column]?.[code] ?? code;
  const x = scaleOf(rows.filter(isPresent).map((item) => position(item.code)));
  const place = (code) => x(position(code));
  const points = (some, across) =>
    some.map((item) => ({ ...item, x: across(item), y: 100 - y(item.credit) }));
  const levels = ticksOf(y.low, y.high, 6);
  const at = (look, side, percent, text = "") =>
    html("span", { class: look, style: `${side}: ${percent}%` }, text);
  const panel = (look, dots, ticks) =>
    html(
      "div",
      { class: `panel ${look}` },
      ...levels.map((level) => at(level ? "rule" : "rule nought", "bottom", y(level))),
      dotsOf(dots, marked, `Credit against ${name}. The table of its values has the figures.`),
      ...ticks.map(([percent, text]) => {
        const tick = at("tick", "left", percent, text);
        const shift = text.length > 4 && Math.abs(percent - 50) > 40 ? percent : 50;
        tick.style.transform = `translateX(-${shift}%)`;
        return tick;
      }),
    );
  const texts = levels.map((level) => (level > 0 ? "+" : "") + number(level, 6, true));
  const width = `width: ${Math.max(...texts.map((text) => text.length)) + 1}ch`;
  const missing = rows.filter((item) => !isPresent(item));
  const spread = (item) => 20 + 60 * scatterOf(item.row);
  const present = points(rows.filter(isPresent), (item) => place(item.code));
  return html(
    "div",
    { class: "scatter" },
    html("div", { class: "levels", style: width }, ...levels.map((v, i) => at("", "bottom", y(v), texts[i]))),
    panel("", present, valueTicks(column, x, place, 5)),
    missing.length ? panel("missing", points(missing, spread), [[50, "missing"]]) : "",
  );
}

// The rows by value or, along an axis, in bands of about equal size. No value is in two bands.
function bandsOf(column, rows) {
  const present = rows.filter(isPresent).sort((a, b) => a.code - b.code);
  const size = hasAxis(column, rows) ? present.length / BANDS : 1;
  const bands = [];
  for (const item of present) {
    const band = bands.at(-1);
    if (band && (band.length < size || band.at(-1).code === item.code)) band.push(item);
    else bands.push([item]);
  }
  if (present.length < rows.length) bands.push(rows.filter((item) => !isPresent(item)));
  return bands.map((band, place) => {
    const ends = new Set([band[0], band.at(-1)].map((item) => valueText(column, item.code)));
    const [credit, halfWidth] = ["credit", "halfWidth"].map((key) => mean(band.map((x) => x[key])));
    return { name: [...ends].join(" to "), rows: band, place, credit, halfWidth };
  });
}

function strip(band, x, marked) {
  const points = band.rows.map((item) => ({
    ...item,
    x: x(item.credit),
    y: 20 + 60 * scatterOf(item.row),
  }));
  const zero = html("span", { class: "zero", style: `left: ${x(0)}%` });
  return html("div", { class: "strip" }, zero, dotsOf(points, marked, `The rows at ${band.name}`));
}

function bandColumns(x, marked) {
  return [
    { heading: "Value", key: (band) => band.place, cell: (band) => html("bdi", {}, band.name) },
    { heading: "", cell: (band) => strip(band, x, marked), look: "drawn" },
    {
      heading: "Mean credit",
      key: (band) => band.credit,
      cell: (band) => figure(band.credit, band.halfWidth),
      look: "number",
    },
    {
      heading: "Rows",
      key: (band) => band.rows.length,
      cell: (band) => whole(band.rows.length),
      look: "number",
    },
  ];
}

// Categories have no order of their own, so the commonest come first.
function inReadingOrder(column, bands) {
  const isCategory = data.labels[column] && !data.places[column];
  return isCategory ? [...bands].sort((a, b) => b.rows.length - a.rows.length) : bands;
}

const dotRows = () =>
  data.rows.length < data.nRows ? `each of the first ${whole(data.rows.length)} rows` : "each row";
