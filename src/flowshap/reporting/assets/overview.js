// What drives the model?

const MOST_PREVIEWS = 6;
const LEVELS_IN_A_PREVIEW = 5;

function keyFigures(output) {
  const entry = ([name, text]) => html("div", {}, html("dt", {}, name), html("dd", {}, text));
  return html("dl", { class: "figures" }, ...output.figures.map(entry));
}

function preview(line, rows, scale, marked) {
  const title = html("figcaption", {}, link(toFeature(line.name, { credit: line.kind }), line.name));
  if (hasAxis(line.column, rows))
    return html("figure", {}, title, scatter(line.name, line.column, rows, marked, scale));
  const bands = inReadingOrder(line.column, bandsOf(line.column, rows));
  const shown = bands.slice(0, LEVELS_IN_A_PREVIEW);
  const cells = shown.flatMap((band) => [
    html("bdi", {}, band.name),
    strip(band, scale, marked),
    html("span", { class: "number" }, figure(band.credit, band.halfWidth)),
  ]);
  const rest = bands.length - shown.length;
  const more = rest ? note(`and ${plural(rest, "more value")}`) : "";
  return html("figure", {}, title, html("div", { class: "strips" }, ...cells), more);
}

function previews(scene, choice) {
  const chosenKind = kindAmong(Object.keys(KINDS));
  const kind = chosenKind === "pairs" ? "features" : chosenKind;
  const lines = linesOf(scene, choice.output, kind)
    .map((line, term) => ({ ...line, term, kind }))
    .filter((line) => line.column !== null && line.credit)
    .sort(bySize)
    .slice(0, MOST_PREVIEWS);
  if (data.rows.length < 2 || data.noun === "gap" || !lines.length) return [];
  const rows = lines.map((line) => rowsOf(choice.output, kind, line.term));
  const scale = scaleOf([0, ...rows.flat().map((item) => item.credit)]);
  const parts = [
    heading("In which direction"),
    note(
      `${data.flow ? `${KINDS[kind]} credit` : "Credit"} against value for the strongest features, ` +
        `with a dot for ${dotRows()}. Beside a category stands its mean credit.`,
    ),
    signKey(scene.output),
    html("div", { class: "previews" }, ...lines.map((line, i) => preview(line, rows[i], scale, null))),
  ];
  return [html("div", { class: "together" }, ...parts)];
}

function reasonCounts() {
  const listed = Object.values(data.reasons?.rows ?? {});
  if (!listed.length) return [];
  const counts = new Map();
  for (const [rank, name] of listed.flat()) {
    const line = counts.get(name) ?? { name, credit: 0, first: 0 };
    counts.set(name, { name, credit: line.credit + 1, first: line.first + (rank === 1) });
  }
  const lines = [...counts.values()].sort(bySize);
  const count = (heading, key) => ({
    heading,
    key: (line) => line[key],
    cell: (line) => whole(line[key]),
    look: "number",
  });
  const columns = [
    { heading: "Reason", key: nameOf, cell: nameOf },
    { heading: "", cell: barsOf(lines, false), look: "drawn" },
    count("Given", "credit"),
    count("Given first", "first"),
  ];
  return [
    heading("Which reasons are given"),
    note(`Among the ${plural(listed.length, "row")} on this page with a reason.`),
    foldingTable("reason-counts", columns, lines, { wholeOnPaper: true }),
  ];
}

function overview(choice) {
  const scene = sceneOf(data, { row: ALL_ROWS, output: choice.output });
  const strongest = (kind) => {
    const lines = linesOf(scene, choice.output, kind).sort(bySize).slice(0, 3);
    return new Intl.ListFormat("en-GB").format(lines.filter((line) => line.credit).map(nameOf));
  };
  const among = data.views[MAIN_KIND].sums === "part" ? ", of the features in this result" : "";
  const names = strongest(MAIN_KIND);
  const sources = data.flow && names ? ` The strongest sources are ${strongest("sources")}.` : "";
  const subject = `Over ${plural(data.nRows, data.noun)}, the model's ${scene.scale}`;
  return {
    title: "What drives the model",
    lead: `${subject} is moved ${names ? `most by ${names}` : "by no feature"}${among}.${sources}`,
    above: [
      keyFigures(scene.output),
      heading("Which features matter most"),
      ...featureTable(scene, choice),
      ...previews(scene, choice),
      ...reasonCounts(),
    ],
    flowOf: scene,
  };
}
