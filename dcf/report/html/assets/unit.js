// One unit, with the chosen conditions side by side.
const LINE_CLASSES = { heading: "move", note: "appraisal", warning: "appraisal lost" };
const MOST_SIDES = 3;
const LONGEST_UNFOLDED = 3;
const namesOf = (episodes) => new Intl.ListFormat("en-GB").format(episodes.map(({ condition }) => condition));

// Of many conditions, the one that was asked for stands beside one that it is compared with.
function usualSides({ study, view, list }, asked = view.condition) {
  if (list) return distinct([...list.conditions, asked ?? list.conditions[0]]);
  if (study.conditions.length <= MOST_SIDES) return study.conditions;
  const own = study.conditions.includes(asked) ? asked : study.conditions[0];
  return [own, comparedWith(study, own)[0]];
}

function sidesOf(unit, selection) {
  const named = (names) => unit.episodes.filter(({ condition }) => names.includes(condition));
  const chosen = named(selection.view.sides?.split(",") ?? []);
  return chosen.length ? chosen : named(usualSides(selection));
}

function chooser(unit, sides, { study }) {
  const choices = unit.episodes.map((episode) => {
    const { condition, utility, calls } = episode;
    const checked = sides.includes(episode);
    return element("label", {},
      element("input", { type: "checkbox", value: condition, id: `side-${condition}`, checked, disabled: checked && sides.length === 1 }),
      element("span", {}, condition, element("span", { className: "note" }, `${study.words.score} ${fixed(utility)}, ${counted(calls, "call")}`)));
  });
  return element("fieldset", { id: "sides" }, element("legend", {}, "Conditions to show"), ...choices);
}

function sidesTable(sides, rows) {
  const table = element("table", { className: "sides" }, element("colgroup", { span: sides.length }), element("tbody", {}, ...rows));
  table.style.setProperty("--sides", sides.length);
  return element("div", { className: "scroll", tabIndex: 0 }, table);
}

// A cell for some episodes. It names them, unless there is no other to tell them from.
function cellOf(episodes, sides, content) {
  const owner = content.length && sides.length > 1 ? [element("p", { className: "owner" }, namesOf(episodes))] : [];
  return element("td", { colSpan: episodes.length }, ...owner, ...content);
}

function partingRow(sides, opening, groups, ...details) {
  return element("tr", { className: "parting" }, element("td", { colSpan: sides.length },
    element("p", { className: "move" }, `${opening}: ${groups.map(namesOf).join(" versus ")}`), ...details));
}

function stepLines(step, search) {
  if (!step) return [];
  const isHit = search?.scope === "replies" && movesOf(step).some(search.hits);
  return [
    ...step.lines.map(([text, style]) =>
      element("p", { className: LINE_CLASSES[style] ?? "" }, isHit ? highlighted(texts[text], search) : texts[text])),
    ...step.listings.flatMap(([title, text, isDiff]) =>
      [element("p", { className: "note" }, texts[title]), textBlock(text, "work", search, isDiff)]),
  ];
}

function decisions(sides, { study, search }) {
  const row = (content) => element("tr", {}, ...sides.map((episode) => cellOf([episode], sides, content(episode))));
  const rows = byMoves(sides).flatMap(({ step, partings }) => [
    ...(study.share ? [] : partings.map((groups) => partingRow(sides, "The conditions part here", groups))),
    row((episode) => stepLines(episode.steps[step], search)),
  ]);
  return [sidesTable(sides, [...rows, row((episode) => [element("p", { className: "move" }, texts[episode.ending])])])];
}

// A call that several conditions made can have another title in each, as a debater's draft has.
function exchangeLines(group, step, search) {
  if (!group[0].history[step]) return [];
  const titled = Map.groupBy(group, ({ history }) => history[step].title);
  return [
    ...[...titled].map(([title, own]) =>
      element("h5", {}, texts[title] + (titled.size > 1 ? ` (in ${namesOf(own)})` : ""))),
    ...group[0].history[step].exchange.turns.flatMap(([label, text, isReply]) =>
      [element("p", { className: "note" }, texts[label]), textBlock(text, isReply ? "replies" : "prompts", search)]),
  ];
}

// The first text that differs may lie deep in a folded tool result, so it is quoted.
function firstDifference(groups, step) {
  const turns = groups.map(([{ history }]) => history[step]?.exchange.turns);
  if (turns.includes(undefined)) return [];
  const place = turns[0].findIndex(([, text], place) => turns.some((other) => other[place]?.[1] !== text));
  const unlike = turns.map((own) => own[place]);
  if (unlike.includes(undefined) || unlike.some(([, , isReply]) => isReply)) return [];
  const at = firstUnlike(unlike.map(([, text]) => texts[text]));
  if (unlike.some(([, text]) => at >= gaps[text])) {
    return [element("p", {}, "The first difference is in a text that this report has shortened.")];
  }
  return unlike.flatMap(([label, text], side) => [
    element("p", { className: "note" }, `${namesOf(groups[side])}, ${texts[label]}`),
    element("pre", {}, around(texts[text], at, at + 2 * AROUND)),
  ]);
}

function transcripts(chosen, { search }) {
  const steps = byCalls(chosen);
  // In this order, episodes that have a call in common are always neighbours.
  const sides = steps.at(-1)?.groups.flat() ?? chosen;
  const callsBefore = ({ history }, step) => counted(history.slice(0, step).filter(({ exchange }) => exchange.isCall).length, "call");
  const rowsOf = ({ step, groups, partings }) => [
    ...partings.map((parts) =>
      partingRow(sides, `The transcripts part here, with ${callsBefore(parts[0][0], step)} in common`, parts, ...firstDifference(parts, step))),
    element("tr", {}, ...groups.map((group) => cellOf(group, sides, exchangeLines(group, step, search)))),
  ];
  const common = steps.findIndex(({ partings }) => partings.length);
  const same = common < 0 && sides.length > 1 ? [element("p", {}, "These conditions have every call in common.")] : [];
  if (common <= LONGEST_UNFOLDED) return [...same, sidesTable(sides, steps.flatMap(rowsOf))];
  // The last call in common stays in view, since what follows is often the answer to it.
  const earlier = sidesTable(sides, steps.slice(0, common - 1).flatMap(rowsOf));
  return [
    element("details", { id: "common", open: Boolean(earlier.querySelector("mark")) },
      element("summary", {}, `Earlier history in common: ${callsBefore(sides[0], common - 1)}`), earlier),
    sidesTable(sides, steps.slice(common - 1).flatMap(rowsOf)),
  ];
}

// The reader's sides stay, unless they would hide what the list found in that unit.
function sidesFor(unit, selection) {
  const matched = selection.found.filter((row) => row.unit === unit).map(({ episode }) => episode);
  const isShown = sidesOf(unit, selection).some((episode) => matched.includes(episode));
  return isShown ? selection.view.sides : usualSides(selection, matched[0].condition).join();
}

function pager(unit, selection) {
  const { study, found, view } = selection;
  const listed = distinct(found.map((row) => row.unit));
  const place = listed.indexOf(unit);
  const neighbours = [["Previous", listed[place - 1]], ["Next", listed[place + 1]]].filter(([, other]) => other);
  return [
    element("b", {}, unit.id),
    study.simulated ? element("span", { className: "flag" }, "simulated") : "",
    element("a", { href: link(view, { unit: "", sides: "" }), id: "to-list" }, "Back to the list"),
    ...neighbours.map(([label, other]) =>
      element("a", { href: link(view, { unit: other.id, sides: sidesFor(other, selection) }), id: `to-${label}` }, label)),
  ];
}

function jump(label, target) {
  const onclick = () => {
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
    target.scrollIntoView({ block: target.matches("mark") ? "center" : "start" });
  };
  return element("button", { type: "button", onclick }, label);
}

function showUnit(unit, selection) {
  const { study, list } = selection;
  const sides = sidesOf(unit, selection);
  const part = (id, name, content) => [name, element("section", { id }, element("h4", {}, name), ...content)];
  const calls = part("calls", "Calls", transcripts(sides, selection));
  const outcome = part("outcome", "Outcome", decisions(sides, selection));
  const parts = study.share || study.hasAgents || list ? [calls, outcome] : [outcome, calls];
  const body = element("div", {}, ...parts.map(([, section]) => section));
  const targets = [...parts, ["First match", body.querySelector("mark")]].filter(([, target]) => target);
  byId("unit").replaceChildren(
    element("p", { className: "pager" }, ...pager(unit, selection), ...targets.map(([name, target]) => jump(name, target))),
    element("h3", {}, texts[unit.title] + (unit.look ? `; added at look ${unit.look}` : "")),
    element("div", { id: "question" }, texts[unit.question] ? textBlock(unit.question, "task", null) : ""),
    element("p", {}, list?.sentence ?? ""),
    chooser(unit, sides, selection),
    body);
}

// A unit opens at its top, or at the first parting if that would be out of sight.
function revealUnit() {
  byId("unit").scrollIntoView();
  byId("unit").focus({ preventScroll: true });
  const parting = document.querySelector("#calls:first-child .parting");
  if (parting?.getBoundingClientRect().top > 0.6 * innerHeight) parting.scrollIntoView();
}
