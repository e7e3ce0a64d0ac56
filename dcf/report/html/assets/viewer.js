// The transcript viewer. All its state is in the URL's fragment, so every view has a link.
// Text from a run enters the page as text nodes only.
const PAGE = 25;
const byId = (id) => document.getElementById(id);
const form = byId("filters");

const bytes = Uint8Array.from(atob(byId("data").textContent), (c) => c.charCodeAt(0));
const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
const { studies, texts } = await new Response(stream).json();
const folded = texts.map((text) => text.toLowerCase());

for (const unit of studies.flatMap((study) => study.units)) {
  const longest = Math.max(...unit.episodes.map((episode) => episode.steps.length));
  const moves = (step) => new Set(unit.episodes.map((episode) => episode.steps[step]?.move));
  unit.steps = [...Array(longest).keys()];
  unit.parting = unit.steps.findIndex((step) => moves(step).size > 1);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function link(parameters, changes) {
  const merged = Object.entries({ ...Object.fromEntries(parameters), ...changes });
  return "#episodes?" + new URLSearchParams(merged.filter(([, value]) => value));
}

function matches(study, parameters) {
  const { condition, configuration, regret, forfeit, parted, search } = Object.fromEntries(parameters);
  const wanted = search?.toLowerCase();
  const holds = wanted && folded.map((text) => text.includes(wanted));
  const says = (episode) =>
    episode.messages.some(([role, text]) => role === "assistant" && holds[text]) ||
    episode.steps.some((step) => step.lines.some((text) => holds[text]));
  return study.units
    .filter((unit) => !configuration || unit.configuration === configuration)
    .filter((unit) => !parted || unit.parting >= 0)
    .flatMap((unit) => unit.episodes.map((episode) => ({ unit, episode })))
    .filter(({ episode }) => !condition || episode.condition === condition)
    .filter(({ episode }) => !regret || episode.classes.includes(regret))
    .filter(({ episode }) => !forfeit || episode.forfeit)
    .filter(({ unit, episode }) => !wanted || unit.id.toLowerCase().includes(wanted) || says(episode));
}

function showList(found, parameters, count) {
  byId("count").textContent = `${found.length} episode${found.length === 1 ? "" : "s"}`;
  const rows = found.slice(0, count).map(({ unit, episode }) =>
    element("tr", {},
      element("th", { scope: "row" }, element("a", { href: link(parameters, { unit: unit.id }) }, unit.id)),
      element("td", {}, episode.condition),
      element("td", { className: "figure" }, episode.utility.toFixed(2)),
      ...(episode.regret === null ? [] : [element("td", { className: "figure" }, episode.regret.toFixed(2))]),
      element("td", {}, episode.classes.join(", ").replaceAll("_", " "))));
  byId("rows").replaceChildren(...rows);
  byId("more").hidden = found.length <= count;
  byId("more").onclick = () => {
    showList(found, parameters, count + 4 * PAGE);
    byId("rows").children[count].querySelector("a").focus();
  };
}

function stepCell(step) {
  if (!step) return element("td", {});
  const lines = step.lines.map((text) =>
    element("p", { className: texts[text].startsWith(step.move) ? "move" : "" }, texts[text]));
  if (step.note !== null) {
    lines.push(element("p", { className: step.lost ? "solver lost" : "solver" }, `Solver: ${texts[step.note]}`));
  }
  return element("td", {}, ...lines);
}

function conversationCell(episode) {
  const messages = episode.messages.flatMap(([role, text]) =>
    role === "call"
      ? [element("p", { className: "move" }, texts[text])]
      : [element("p", { className: "note" }, role), element("pre", {}, texts[text])]);
  return element("td", {}, element("details", {}, element("summary", {}, "Every call"), ...messages));
}

function showUnit(unit, found, parameters) {
  const { episodes } = unit;
  const row = (cell) => element("tr", {}, ...episodes.map(cell));
  const parting = element("tr", { className: "parting" },
    element("td", { colSpan: episodes.length }, "The conditions part here"));
  const table = element("table", { className: "sides" },
    element("thead", {}, row((episode) => element("th", { scope: "col" }, episode.condition))),
    element("tbody", {},
      ...unit.steps.flatMap((step) =>
        [...(step === unit.parting ? [parting] : []), row((episode) => stepCell(episode.steps[step]))]),
      row((episode) => element("td", {}, element("p", { className: "move" }, texts[episode.ending]))),
      row(conversationCell)));
  table.style.setProperty("--sides", episodes.length);

  const listed = [...new Set(found.map((match) => match.unit))];
  const place = listed.indexOf(unit);
  const pager = [["Back to the list", {}], ["Previous", listed[place - 1]], ["Next", listed[place + 1]]]
    .filter(([, target]) => target)
    .map(([label, target]) => element("a", { href: link(parameters, { unit: target.id }) }, label));
  byId("unit").replaceChildren(
    element("h3", {}, texts[unit.title]),
    element("p", { className: "pager" }, ...pager),
    element("div", { className: "scroll", tabIndex: 0 }, table));
}

function render(parameters) {
  const asked = Number(parameters.get("study"));
  const index = studies[asked] ? asked : 0;
  const study = studies[index];
  for (const name of ["condition", "configuration"]) {
    const options = study[`${name}s`].map((value) => element("option", { value }, value));
    form.elements[name].replaceChildren(element("option", { value: "" }, "all"), ...options);
  }
  const classes = study.classes.map((value) => element("option", { value }, value.replaceAll("_", " ")));
  form.elements.regret.replaceChildren(element("option", { value: "" }, "any or none"), ...classes);
  form.elements.regret.previousSibling.data = study.graded ? "Regret " : "Stage ";
  form.elements.forfeit.nextSibling.data = study.graded ? " Forfeits" : " No answer";
  form.elements.configuration.parentElement.hidden = !study.graded;
  const heads = ["unit", "condition", ...(study.graded ? ["utility", "regret", "class"] : ["score", "stages"])];
  byId("rows").previousElementSibling.replaceChildren(element("tr", {}, ...heads.map((head) =>
    element("th", { scope: "col", className: ["utility", "regret", "score"].includes(head) ? "figure" : "" }, head))));
  for (const field of form.elements) {
    if (field.type === "checkbox") field.checked = parameters.has(field.name);
    else field.value = field.name === "study" ? index : (parameters.get(field.name) ?? "");
  }
  const found = matches(study, parameters);
  const unit = study.units.find(({ id }) => id === parameters.get("unit"));
  byId("simulated").hidden = !study.simulated;
  byId("unit").hidden = !unit;
  byId("list").hidden = Boolean(unit);
  if (unit) showUnit(unit, found, parameters);
  else showList(found, parameters, PAGE);
}

function follow() {
  const [, query] = location.hash.split("#episodes?");
  render(new URLSearchParams(query ?? ""));
  if (query === undefined) return;
  byId("episodes").scrollIntoView();
  (byId("unit").hidden ? byId("episodes").querySelector("h2") : byId("unit")).focus({ preventScroll: true });
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", (event) => {
  const reset = event.target.name === "study" ? { condition: "", configuration: "", regret: "" } : {};
  const target = link(new FormData(form), reset);
  history.replaceState(null, "", target);
  render(new URLSearchParams(target.split("?")[1]));
});
addEventListener("hashchange", follow);
follow();
