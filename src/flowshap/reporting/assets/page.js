// Draws the page from the address, and turns the reader's actions into addresses.

const VIEWS = { overview, rows: rowList, row: oneRow, feature: oneFeature, trust: () => ({}) };
const TITLE = document.title;
let onPaper = false;

// A feature may be called "constructor".
for (const byName of [data.groups, data.cautions, data.routes ?? {}]) Object.setPrototypeOf(byName, null);

function tabsOf({ view, row }) {
  const rows = row === null && data.nRows > 1 ? "rows" : "row";
  const tabs = [
    data.nRows > 1 && ["overview", "What drives the model"],
    data.rows.length && [rows, data.isGap ? "What makes the gap" : `Why this ${data.noun}`],
    ["feature", "How a feature acts"],
    ["trust", "How far to trust it"],
  ];
  const known = row === null ? { row: null } : {};
  return tabs.filter(Boolean).map(([to, text]) => {
    const tab = link(toView(to, known), text, `tab ${text}`);
    if (to === view || (to === rows && view.startsWith("row"))) tab.ariaCurrent = "page";
    return tab;
  });
}

function unknownNotes({ unknown, view }) {
  const nouns = { row: data.noun, edge: "edge", feature: "feature", output: "class or output" };
  return unknown
    .filter((field) => field !== "row" || view !== "row")
    .map((field) => `the ${nouns[field]} “${state[field]}”`)
    .map((named) => caution(`The address names ${named}, which is not on this page.`));
}

function show() {
  const key = document.activeElement?.dataset?.key;
  const choice = chosen();
  const { title = "", lead = "", steps = "", above = [], flowOf } = VIEWS[choice.view](choice);
  document.body.dataset.view = choice.view;
  document.title = title && choice.view !== "overview" ? `${title} · ${TITLE}` : TITLE;
  document.documentElement.style.setProperty("--subject", JSON.stringify(document.title));
  byId("tabs").replaceChildren(...tabsOf(choice));
  byId("output").selectedIndex = choice.output;
  const search = choice.view === "rows" ? (state.q ?? "") : "";
  if (byId("search").value !== search) byId("search").value = search;
  for (const anchor of document.querySelectorAll("a[data-to]"))
    anchor.href = addressOf({ q: null, ...fieldsOf(anchor.dataset.to) });

  byId("unknown").replaceChildren(...unknownNotes(choice));
  byId("title").textContent = title;
  byId("headline").replaceChildren(...[lead].flat());
  byId("steps").replaceChildren(steps);
  byId("above").replaceChildren(...above);
  const hasFlow = Boolean(data.flow && flowOf);
  byId("routes-part").hidden = !hasFlow;
  if (hasFlow) drawFlow(byId("picture"), data, flowState(flowOf, choice), changeFlow);
  else byId("picture").replaceChildren();
  byId("below").replaceChildren(...(hasFlow ? flowTables(flowOf, choice) : []));
  if (key && document.activeElement === document.body)
    document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

// A new subject is read from its top.
function navigate(address) {
  const subject = () => JSON.stringify([chosen().view, state.row, state.feature]);
  const before = subject();
  visit(address);
  if (subject() === before) return;
  if (!document.activeElement.dataset?.key)
    byId(chosen().view === "trust" ? "trust-title" : "title").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function readAddress() {
  state = fieldsOf(location.hash);
  show();
}

function setPaper(isPaper) {
  onPaper = document.body.classList.toggle("paper", isPaper);
  show();
}

document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href^='#']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  navigate(anchor.getAttribute("href"));
});
byId("output").onchange = ({ target }) => change({ output: data.outputs[target.selectedIndex].name });
byId("search").oninput = ({ target }) =>
  change({ view: "rows", q: target.value || null, row: null, page: null }, "q" in state);
byId("search").onkeydown = ({ key, target }) => {
  const row = [target.value, target.value.trim()].map((id) => data.rows.indexOf(id)).find((i) => i >= 0);
  if (key === "Enter" && row !== undefined) navigate(addressOf(toRow(row)));
};

let width = innerWidth;
addEventListener("resize", () => {
  if (width !== innerWidth && !byId("routes-part").hidden) show();
  width = innerWidth;
});
addEventListener("popstate", readAddress);
addEventListener("pageshow", (event) => event.persisted && readAddress());
addEventListener("beforeprint", () => setPaper(true));
addEventListener("afterprint", () => setPaper(false));
show();
