// The episodes, and which of them a view selects. A view is the query in the URL's fragment.
// There, `configuration` names a group and `regret` a tag, so that saved links keep working.
// Text from a run enters the page as text nodes only.
const byId = (id) => document.getElementById(id);
const words = (name) => name.replaceAll("_", " ");
const number = (count) => count.toLocaleString("en");

const bytes = Uint8Array.from(atob(byId("data").textContent), (c) => c.charCodeAt(0));
const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
const { studies, texts } = await new Response(stream).json();

for (const study of studies) {
  for (const unit of study.units) unit.partings = partings(unit.episodes);
  study.rows = study.units.flatMap((unit) => unit.episodes.map((episode) => ({ unit, episode })));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) made.append(child);
  return made;
}

function link(view, changes) {
  const merged = Object.entries({ ...view, ...changes });
  return "#episodes?" + new URLSearchParams(merged.filter(([, value]) => value));
}

// Each step at which episodes that had played alike divide, and into which groups.
function partings(episodes) {
  const longest = Math.max(...episodes.map(({ steps }) => steps.length));
  const found = [];
  let together = [episodes];
  for (let step = 0; step < longest; step++) {
    const divided = together.map((group) => byMove(group, step));
    found.push(...divided.filter((groups) => groups.length > 1).map((groups) => ({ step, groups })));
    together = divided.flat();
  }
  return found;
}

function byMove(episodes, step) {
  const groups = new Map();
  for (const episode of episodes) {
    // A condition with fewer stages stands by its last answer.
    const move = (episode.steps[step] ?? episode.steps.at(-1))?.move;
    groups.set(move, [...(groups.get(move) ?? []), episode]);
  }
  return [...groups.values()];
}

// Counting and highlighting share one pattern, so they cannot disagree.
function searchOf(view) {
  if (!view.search) return null;
  const pattern = new RegExp(`(${view.search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "iu");
  const scope = ["prompts", "units"].includes(view.in) ? view.in : "replies";
  const known = [];
  const hits = ([, text, within]) => within === scope && (known[text] ??= pattern.test(texts[text]));
  const finds = ({ unit, episode }) => (scope === "units" ? pattern.test(unit.id) : episode.messages.some(hits));
  return { pattern, scope, hits, finds };
}

function highlighted(text, { pattern }) {
  const parts = document.createDocumentFragment();
  text.split(pattern).forEach((part, place) => parts.append(place % 2 ? element("mark", {}, part) : part));
  return parts;
}

// The units that a table's cell names one by one, if the view came from such a cell.
function unitListOf(view) {
  const source = byId(`list-${view.study}-${view.list}`);
  if (!source) return null;
  const { units, conditions } = source.dataset;
  return { sentence: source.textContent, units: new Set(JSON.parse(units)), conditions: JSON.parse(conditions) };
}

// `pool` is what the count is out of: the episodes of the chosen condition and configuration.
function select(study, view) {
  const search = searchOf(view);
  const list = unitListOf(view);
  const pool = study.rows
    .filter(({ unit, episode }) => !list || (list.units.has(unit.id) && list.conditions.includes(episode.condition)))
    .filter(({ unit }) => !view.configuration || unit.group === view.configuration)
    .filter(({ episode }) => !view.condition || episode.condition === view.condition);
  const found = pool
    .filter(({ unit }) => !view.parted || unit.partings.length)
    .filter(({ episode }) => !view.regret || episode.tags.includes(view.regret))
    .filter(({ episode }) => !view.forfeit || episode.forfeit)
    .filter((row) => !search || search.finds(row));
  return { study, view, search, list, pool, found: sorted(found, columnsOf(study, view), view.sort) };
}

function columnsOf(study, view) {
  const figure = (key, name, value) => ({ key, name, value, isFigure: true });
  const loss = view.regret
    ? figure("regret", words(view.regret), ({ episode }) => episode.losses[view.regret])
    : figure("regret", study.words.loss, ({ episode }) => episode.loss);
  return [
    { key: "unit", name: "unit", value: ({ unit }) => unit.id },
    { key: "condition", name: "condition", value: ({ episode }) => episode.condition },
    figure("score", study.words.score, ({ episode }) => episode.utility),
    ...(study.words.loss ? [loss] : []),
    { key: "class", name: study.words.tags, value: ({ episode }) => words(episode.tags.join(", ")) },
  ];
}

// `order` is a column's key, after a minus for descending.
function sorted(rows, columns, order = "") {
  const column = columns.find(({ key }) => key === order.replace(/^-/, ""));
  if (!column) return rows;
  const sign = order.startsWith("-") ? -1 : 1;
  const compare = column.isFigure ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  return rows.sort((a, b) => sign * compare(column.value(a), column.value(b)));
}
