// Why this row? The list of rows, and one row's explanation.

const PAGE_LENGTH = 25;
const THRESHOLD_NOTE =
  "The predicted class is the model's likeliest; a decision may use another threshold. ";
const ROUNDING_NOTE = "Their last digits differ only by the model's own rounding.";
const UNCONVERGED = new Set(data.unconverged);
const predictedClass = (row) => data.predicted.names[data.predicted.rows[row]];

function heldRows() {
  if (data.rows.length === data.nRows) return "";
  const held = data.rows.length
    ? `This page holds only the first ${plural(data.rows.length, data.noun)} of ${whole(data.nRows)}.`
    : "This page holds no single rows.";
  return html("p", { class: "note", id: "embedded" }, `${held} The summary covers them all.`);
}

function rowColumns(index) {
  const output = data.outputs[index];
  const predictions = predictionsByRow(output);
  const [low, high] = extent(predictions);
  const level = (value) => levels(value, value + (high - low) / 4)[0];
  const bases = output.bases ? columnOf(output.bases, 1, 0, Float64Array) : null;
  const numeric = (heading, values) => ({
    heading,
    key: ({ row }) => values[row],
    cell: ({ row }) => html("span", { class: "whole" }, level(values[row])),
    look: "number",
  });
  const text = (heading, of) => ({ heading, key: ({ row }) => of(row), cell: ({ row }) => of(row) });
  const strongest = (row) => {
    const lines = linesOf(sceneOf(data, { row, output: index }), index, MAIN_KIND);
    const line = lines.reduce((a, b) => (bySize(a, b) > 0 ? b : a));
    const direction = line.credit > 0 ? "raises" : "lowers";
    return line.credit ? `${line.name}${line.value && ` = ${line.value}`} (${direction})` : "none";
  };
  return [
    {
      heading: capital(data.noun),
      key: ({ row }) => data.rows[row],
      cell: ({ row }) => link(toRow(row), data.rows[row]),
    },
    numeric(capital(output.outcome), predictions),
    bases && numeric("Base", bases),
    data.predicted && text("Predicted class", predictedClass),
    data.reasons
      ? text("First reason", (row) => data.reasons.rows[row]?.[0][1] ?? "none")
      : { heading: "Strongest feature", cell: ({ row }) => strongest(row) },
    {
      heading: "Converged",
      key: ({ row }) => Number(!UNCONVERGED.has(row)),
      cell: ({ row }) => (UNCONVERGED.has(row) ? html("mark", {}, "no") : "yes"),
    },
  ].filter(Boolean);
}

const matching = (text) =>
  [...data.rows.keys()].filter((row) => data.rows[row].toLowerCase().includes(text.toLowerCase()));

const listed = (columns, rows) => sorted("rows", columns, rows.map((row) => ({ row })));

function rowList(choice) {
  const search = (state.q ?? "").trim();
  const exact = data.rows.indexOf(search);
  const found = matching(search).sort((a, b) => (b === exact) - (a === exact));
  const columns = rowColumns(choice.output);
  const order = listed(columns, found);
  const pages = Math.ceil(found.length / PAGE_LENGTH);
  const page = Math.max(1, Math.min(Math.floor(Number(state.page)) || 1, pages));
  const start = (page - 1) * PAGE_LENGTH;
  const lines = order.lines
    .slice(start, start + PAGE_LENGTH)
    .map(({ row }) => ({ row, look: row === choice.row ? "lit" : "" }));
  const turn = (to, text) =>
    to >= 1 && to <= pages ? button({ page: to }, text, `page ${text}`) : "";
  let lead = `Choose a ${data.noun} to see what moved its ${data.outputs[choice.output].scale}.`;
  if (search) {
    lead = exact < 0 ? `No ${data.noun} on this page has the id “${search}”.` : "";
    if (found.length) lead += ` Found ${plural(found.length, "id")} with “${search}”.`;
  }
  const range = `Lines ${whole(start + 1)} to ${whole(start + lines.length)} of ${whole(found.length)}. `;
  const table = [
    grid("rows", columns, lines, order),
    note(range, turn(page - 1, "Previous"), " ", turn(page + 1, "Next")),
    note(
      data.predicted ? THRESHOLD_NOTE : "",
      "Converged means that the credit reached the precision that was asked for.",
    ),
  ];
  const above = [heldRows(), ...(lines.length ? table : [])];
  return { title: `Find a ${data.noun}`, lead: data.rows.length ? lead.trim() : "", above };
}

function nobody() {
  const similar = data.nRows > 1 ? matching(state.row).length : 0;
  const search = toView("rows", { row: null, q: state.row, page: null });
  return {
    title: `No such ${data.noun}`,
    lead: `No ${data.noun} on this page has the id “${state.row}”.`,
    above: [heldRows(), similar ? note(link(search, `List the ${plural(similar, "id")} like it.`)) : ""],
  };
}

// The neighbours are those in the list, as it is sorted.
function stepper({ row, output }) {
  if (data.nRows === 1) return "";
  const order = listed(rowColumns(output), [...data.rows.keys()]).lines.map((line) => line.row);
  const place = order.indexOf(row);
  const step = (by, text, key) =>
    place + by in order ? link(toRow(order[place + by]), text, key) : "";
  const list = link(toView("rows", { page: Math.floor(place / PAGE_LENGTH) + 1 }), `All ${data.noun}s`);
  return html("p", { class: "steps" }, list, step(-1, "‹ Previous", "previous"), step(1, "Next ›", "next"));
}

function rowLead(scene) {
  const [base, prediction] = levels(scene.base, scene.prediction);
  const [second, first] = data.isGap ? scene.output.ends : ["the second group", "the first group"];
  if (data.noun === "gap")
    return `The mean ${scene.scale} is ${prediction} for ${first}, against ${base} for ${second}.`;
  if (scene.output.atBase.includes(scene.row))
    return `The ${scene.scale} is ${prediction}, which is the base. ${ROUNDING_NOTE}`;
  return `The ${scene.scale} is ${prediction}, against a base of ${base}.`;
}

function classSentence({ row, output }) {
  if (!data.predicted) return [];
  const name = predictedClass(row);
  const isOther = data.outputs.length > 1 && data.predicted.rows[row] !== output;
  const other = html("span", { class: "on-screen" }, " ", link({ output: name }, "Explain it."));
  return [" The predicted class is ", html("strong", {}, name), ".", isOther ? other : ""];
}

function reasonsOf(scene, choice) {
  if (!data.reasons) return [];
  const title = heading("What counts most against it");
  const values = new Map(linesOf(scene, choice.output, MAIN_KIND).map((x) => [x.name, x.value]));
  const lines = data.reasons.rows[scene.row];
  if (!lines) return [title, note("No reason is given for this row.")];
  const described = ([, name, feature]) =>
    [name !== feature && feature, values.get(feature)].filter(Boolean).join(" = ");
  const columns = [
    { heading: "Reason", cell: ([rank, name, , , , tied]) => `${rank}. ${name}${tied ? " (tied)" : ""}` },
    { heading: "Value", cell: described },
    { heading: "Points", cell: ([, , , points, half]) => figure(points, half, false), look: "number" },
  ];
  const ties = lines.some((line) => line.at(-1)) ? " A tied reason is within error of another feature." : "";
  return [title, grid("reasons", columns, lines), note(data.reasons.note + ties)];
}

function oneRow(choice) {
  if (choice.row === null) return nobody();
  const scene = sceneOf(data, choice);
  const unfinished = `This ${data.noun} did not converge, so its intervals are wider than was asked for.`;
  return {
    title: data.isGap ? "What makes the gap" : `${capital(data.noun)} ${data.rows[choice.row]}`,
    steps: stepper(choice),
    lead: [rowLead(scene), ...classSentence(choice)],
    above: [
      data.isGap ? keyFigures(scene.output) : "",
      UNCONVERGED.has(choice.row) ? caution(unfinished) : "",
      ...reasonsOf(scene, choice),
      heading("What each feature adds"),
      ...featureTable(scene, choice),
    ],
    flowOf: scene,
  };
}
