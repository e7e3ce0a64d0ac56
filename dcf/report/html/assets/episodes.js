// The episodes, and which of them a view selects. A view is the query in the URL's fragment.
// There, `configuration` names a group and `regret` a tag, so that saved links keep working.
// Text from a run enters the page as text nodes only.
const byId = (id) => document.getElementById(id);
const words = (name) => name.replaceAll("_", " ");
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const fixed = (value, places = 2) => value.toFixed(places).replace(/^-(0\.0+)$/, "$1");
const sum = (values) => values.reduce((total, value) => total + value, 0);
const distinct = (values) => [...new Set(values)];

const binary = atob(byId("data").textContent);
const bytes = new Uint8Array(binary.length);
for (let place = 0; place < bytes.length; place++) bytes[place] = binary.charCodeAt(place);
const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
// `gaps` says, for each text that was shortened, where its missing middle begins.
const { studies, texts, gaps } = await new Response(stream).json();

for (const study of studies) {
  study.rows = study.units.flatMap((unit) => unit.episodes.map((episode) => ({ unit, episode })));
  for (const { unit, episode } of study.rows) {
    episode.history = episode.history.map(([title, place]) => ({ title, exchange: unit.exchanges[place] }));
    episode.calls = episode.history.filter(({ exchange }) => exchange.isCall).length;
  }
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

// For each step: the groups of episodes that are still alike after it, and how any group divided.
function divisions(episodes, steps, keyOf) {
  let groups = [episodes];
  return Array.from({ length: steps }, (_, step) => {
    const divided = groups.map((group) => [...Map.groupBy(group, (episode) => keyOf(episode, step)).values()]);
    groups = divided.flat();
    return { step, groups, partings: divided.filter((parts) => parts.length > 1) };
  });
}

// A condition with fewer stages stands by its last answer.
const byMoves = (episodes) => divisions(episodes, Math.max(...episodes.map(({ steps }) => steps.length)),
  ({ steps }, step) => (steps[step] ?? steps.at(-1))?.move);
const byCalls = (episodes) => divisions(episodes, Math.max(...episodes.map(({ history }) => history.length)),
  ({ history }, step) => history[step]?.exchange);

// Without `share`, each condition makes calls of its own, so only their moves tell them apart.
function haveParted(episodes, { share }) {
  if (!share) return byMoves(episodes).some(({ partings }) => partings.length);
  const made = episodes.flatMap(({ history }) => history.map(({ exchange }) => exchange).filter(({ isCall }) => isCall));
  return episodes.some(({ calls }) => calls < distinct(made).length);
}

const turnsOf = ({ history }) => history.flatMap(({ exchange }) => exchange.turns);
const movesOf = ({ move, lines }) => [move, ...lines.filter(([, style]) => style === "heading").map(([text]) => text)];
const SCOPES = {
  replies: (episode) => turnsOf(episode).filter(([, , isReply]) => isReply).map(([, text]) => text).concat(episode.steps.flatMap(movesOf)),
  prompts: (episode) => turnsOf(episode).filter(([, , isReply]) => !isReply).map(([, text]) => text),
  work: ({ steps }) => steps.flatMap(({ listings }) => listings.map(([, text]) => text)),
  units: () => [],
};

// Counting and highlighting share one pattern, so they cannot disagree.
function searchOf(view) {
  if (!view.search) return null;
  const pattern = new RegExp(`(${view.search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "iu");
  const scope = Object.hasOwn(SCOPES, view.in) ? view.in : "replies";
  const known = [];
  const hits = (text) => (known[text] ??= pattern.test(texts[text]));
  const firstIn = (episode) => SCOPES[scope](episode).find(hits);
  const finds = ({ unit, episode }) => (scope === "units" ? pattern.test(unit.id) : firstIn(episode) !== undefined);
  return { pattern, scope, hits, firstIn, finds };
}

// The units that a table's cell names one by one, if the view came from such a cell.
function unitListOf(view) {
  const source = byId(`list-${view.study}-${view.list}`);
  if (!source) return null;
  const { units, conditions } = source.dataset;
  return { sentence: source.textContent, units: new Set(JSON.parse(units)), conditions: JSON.parse(conditions), countsItems: "items" in source.dataset };
}

// The conditions that one is compared with, in the first contrast that adds it, or else has it.
function comparedWith({ contrasts, conditions }, own) {
  const having = contrasts.filter((weights) => own in weights && Object.keys(weights).length > 1);
  const weights = having.find((each) => each[own] > 0) ?? having[0];
  return (weights ? Object.keys(weights) : conditions).filter((name) => name !== own);
}

// A figure is of all its episodes, so a list that is narrowed further does not claim it.
function figureOf(study, view) {
  if (["search", "parted", "forfeit", "traffic", "look", "list"].some((name) => view[name])) return undefined;
  const { condition = "", configuration = "", regret = "" } = view;
  return study.figures.find((each) => each.condition === condition && each.group === configuration && each.tag === regret);
}

// `pool` is what the count is out of: the episodes of the chosen list, condition and configuration.
function select(study, view) {
  const [search, list, figure] = [searchOf(view), unitListOf(view), figureOf(study, view)];
  const own = view.condition || list?.conditions[0];
  const compared = list?.conditions ?? (own ? [own, ...comparedWith(study, own)] : study.conditions);
  const isCompared = ({ condition }) => compared.includes(condition);
  const pool = study.rows
    .filter(({ unit }) => !list || list.units.has(unit.id))
    .filter(({ unit }) => !view.configuration || unit.group === view.configuration)
    .filter(({ episode }) => !own || episode.condition === own);
  const found = pool
    .filter(({ unit }) => !view.look || String(unit.look) === view.look)
    .filter(({ unit }) => !view.parted || haveParted(unit.episodes.filter(isCompared), study))
    .filter(({ episode }) => !view.regret || episode.tags.includes(view.regret))
    .filter(({ episode }) => !view.traffic || episode.traffic.includes(view.traffic))
    .filter(({ episode }) => !view.forfeit || episode.forfeit)
    .filter((row) => !search || search.finds(row));
  const selection = { study, view, search, list, figure, pool, found, own, compared };
  const columns = columnsOf(selection);
  return { ...selection, columns, found: sorted(found, columns, view.sort) };
}

// A column of figures has `places`, which is its number of decimals.
function columnsOf({ study, view, figure, pool, found }) {
  const column = (key, name, value, places) => ({ key, name, value: ({ episode }) => value(episode), places });
  const weights = sum(pool.map(({ episode }) => episode.weight));
  const share = ({ weight, utility, weightedLosses }) => (view.regret ? weightedLosses[view.regret] : weight * utility) / weights;
  return [
    { key: "unit", name: "unit", value: ({ unit }) => unit.id },
    column("condition", "condition", ({ condition }) => condition),
    column("score", study.words.score, ({ utility }) => utility, 2),
    study.words.loss && column("regret", words(view.regret || study.words.loss),
      ({ loss, losses }) => (view.regret ? losses[view.regret] : loss), 2),
    // With these decimals, the rounded shares still sum to the figure.
    figure && column("share", "share of the figure", share, 3 + String(found.length).length),
    column("calls", "calls", ({ calls }) => calls, 0),
    study.tags.length && column("class", study.words.tags, ({ tags }) => words(tags.join(", "))),
  ].filter(Boolean);
}

// `order` is a column's key, after a minus for descending.
function sorted(rows, columns, order = "") {
  const column = columns.find(({ key }) => key === order.replace(/^-/, ""));
  if (!column) return rows;
  const sign = order.startsWith("-") ? -1 : 1;
  const compare = column.places === undefined ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
  return rows.sort((a, b) => sign * compare(column.value(a), column.value(b)));
}
