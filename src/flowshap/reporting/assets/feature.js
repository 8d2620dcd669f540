// How does this feature act?

function featureChooser(ranked, name) {
  const options = ranked.map((line) => new Option(line.name, line.name));
  const select = html("select", { id: "feature", "data-key": "feature", autocomplete: "off" });
  select.append(...options);
  select.value = name;
  select.onchange = () => change({ feature: select.value, edge: null });
  return html("p", { class: "steps" }, html("label", { for: "feature" }, "Feature"), select);
}

function membership(name, rowScene) {
  const member = ({ name, column }) => {
    const value = rowScene?.cell(column).text;
    const own = FEATURES.includes(name) && !data.groups[name] ? link(toFeature(name), name) : name;
    return html("li", {}, own, value ? ` = ${value}` : "");
  };
  const owner = Object.keys(data.groups).find(
    (group) => group !== name && data.groups[group].some((item) => item.name === name),
  );
  const parts = owner ? [note("It belongs to the group ", link(toFeature(owner), owner), ".")] : [];
  if (!data.groups[name]) return parts;
  const hasValues = rowScene && data.groups[name].some(({ column }) => column !== null);
  const list = html("ul", { id: "members" }, ...data.groups[name].map(member));
  return [...parts, heading(`The members of this group${hasValues ? whereOf(rowScene) : ""}`), list];
}

function againstValue(name, choice) {
  const termIn = (kind) => data.views[kind].terms.findIndex((term) => term.name === name);
  const kinds = (data.flow ? ["total", "direct", "sources"] : ["features"]).filter(
    (kind) => termIn(kind) >= 0,
  );
  const kind = kindAmong(kinds);
  const { column } = data.views[kind].terms[termIn(kind)];
  if (data.noun === "gap" || data.nRows === 1 || column === null) return [];
  const title = heading("Its credit against its value");
  if (!data.rows.length) return [title, heldRows()];
  const rows = rowsOf(choice.output, kind, termIn(kind));
  const scale = scaleOf([0, ...rows.map((item) => item.credit)]);
  const bands = inReadingOrder(column, bandsOf(column, rows));
  const marked = choice.row === null ? "" : ` The black dot is row ${data.rows[choice.row]}.`;
  const drawn = hasAxis(column, rows) && [
    html("figcaption", {}, data.flow ? `${KINDS[kind]} credit` : "Credit"),
    scatter(name, column, rows, choice.row, scale),
    html("p", { class: "axis" }, name),
  ];
  return [
    title,
    kindTabs(kinds, kind),
    note(
      data.flow ? `${data.views[kind].note} ` : "",
      `There is a dot for ${dotRows()}.${marked}`,
      html("span", { class: "on-screen" }, " A click on a dot opens its row."),
    ),
    signKey(data.outputs[choice.output]),
    drawn ? html("figure", { id: "scatter" }, ...drawn) : "",
    foldingTable("values", bandColumns(scale, choice.row), bands, { wholeOnPaper: true }),
  ];
}

function interactionsOf(name, scene, choice, id) {
  const own = FEATURES.indexOf(name);
  const lines = linesOf(scene, choice.output, "pairs")
    .filter((line, term) => term === own || line.pair?.includes(own))
    .map((line) => {
      if (!line.pair) return { ...line, name: "By itself", value: "" };
      const other = FEATURES[line.pair.find((place) => place !== own)];
      return { ...line, name: `with ${other}`, to: toFeature(other) };
    });
  return [creditTable(id, "Effect", lines, { signed: scene.signed })];
}

// A table over all rows, and another for the row that is open.
function forEachScene(title, explanation, scenes, draw) {
  return scenes.flatMap((scene, place) => [
    heading(title + whereOf(scene)),
    place ? "" : note(explanation),
    ...draw(scene, scene.signed ? "row" : "all"),
  ]);
}

function whereOf(scene) {
  if (data.nRows === 1) return "";
  return scene.signed ? `, in ${data.noun} ${data.rows[scene.row]}` : `, over all ${data.noun}s`;
}

function oneFeature(choice) {
  const rows = [data.nRows > 1 ? ALL_ROWS : null, choice.row].filter((row) => row !== null);
  if (!rows.length) return nobody();
  const scenes = rows.map((row) => sceneOf(data, { row, output: choice.output }));
  const ranked = linesOf(scenes[0], choice.output, WHOLE_KIND).sort(bySize);
  const name = choice.feature ?? ranked[0].name;
  const rank = ranked.findIndex((line) => line.name === name);
  const standing = (scene) => {
    const line = linesOf(scene, choice.output, WHOLE_KIND).find((item) => item.name === name);
    const credit = `${data.flow ? "total " : ""}credit`;
    const text = amount(line.credit, line.halfWidth, scene.signed).replaceAll(" ", "\u00a0");
    if (!scene.signed) return `The mean size of its ${credit} is ${text}.`;
    const where = data.nRows > 1 ? `In ${data.noun} ${data.rows[scene.row]} its` : "Its";
    return `${where} ${line.value && `value is ${line.value} and its `}${credit} is ${text}.`;
  };
  const ranking = `It ranks ${rank + 1} of ${whole(ranked.length)} in moving the ${scenes[0].scale}.`;
  const ofMember = (member) => data.cautions[member.name]?.map((text) => `${member.name}: ${text}`);
  const members = data.groups[name]?.flatMap((member) => ofMember(member) ?? []) ?? [];
  const cautions = [...(data.cautions[name] ?? []), ...members].join(" ");
  const above = [
    cautions && caution(`${cautions} `, link(toView("trust"), "See how far to trust it.")),
    ...membership(name, scenes.find((scene) => scene.signed)),
    ...againstValue(name, choice),
  ];
  if (data.flow) {
    const routed = data.routes[name]?.length ? scenes : scenes.slice(0, 1);
    const routes = (scene, id) => routesOf(name, scene, choice, `routes-${id}`);
    above.push(...forEachScene("Its routes", ROUTES_NOTE, routed, routes));
  }
  if (data.views.pairs) {
    const explanation = `${data.views.pairs.note} Each of the two gets half of it as credit.`;
    const pairs = (scene, id) => interactionsOf(name, scene, choice, `pairs-${id}`);
    above.push(...forEachScene("Its interactions", explanation, scenes, pairs));
  }
  return {
    title: `How ${name} acts`,
    steps: featureChooser(ranked, name),
    lead: [ranking, ...scenes.map(standing)].join(" "),
    above: [...above, note(data.intervalNote)],
  };
}
