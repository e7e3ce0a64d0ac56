// One unit, with its conditions side by side.
const LINE_CLASSES = { heading: "move", note: "appraisal", warning: "appraisal lost" };

function stepLines(step) {
  if (!step) return [];
  return [
    ...step.lines.map(([text, style]) => element("p", { className: LINE_CLASSES[style] ?? "" }, texts[text])),
    ...step.listings.flatMap(([title, text]) =>
      [element("p", { className: "note" }, texts[title]), element("pre", { className: "listing" }, texts[text])]),
  ];
}

function conversation(episode, search) {
  const messages = episode.messages.flatMap((message) => {
    const [role, text, scope] = message;
    if (!scope) return [element("p", { className: "move" }, texts[text])];
    const content = search?.hits(message) ? highlighted(texts[text], search) : texts[text];
    return [element("p", { className: "note" }, role), element("pre", { className: scope === "replies" ? "reply" : "" }, content)];
  });
  const open = Boolean(search) && episode.messages.some(search.hits);
  return element("details", { open }, element("summary", {}, "Every call"), ...messages);
}

function partingRow({ groups }, width) {
  const sides = groups.map((group) => new Intl.ListFormat("en-GB").format(group.map(({ condition }) => condition)));
  return element("tr", { className: "parting" },
    element("td", { colSpan: width }, `The conditions part here: ${sides.join(" versus ")}`));
}

function sidesTable({ episodes, partings }, search) {
  const row = (content) => element("tr", {}, ...episodes.map((episode) => {
    const cell = element("td", {}, ...content(episode));
    cell.dataset.label = episode.condition;
    return cell;
  }));
  const steps = [...Array(Math.max(...episodes.map(({ steps }) => steps.length))).keys()];
  const table = element("table", { className: "sides" },
    element("thead", {}, element("tr", {}, ...episodes.map(({ condition }) => element("th", { scope: "col" }, condition)))),
    element("tbody", {},
      ...steps.flatMap((step) => [
        ...partings.filter((parting) => parting.step === step).map((parting) => partingRow(parting, episodes.length)),
        row((episode) => stepLines(episode.steps[step])),
      ]),
      row((episode) => [element("p", { className: "move" }, texts[episode.ending])]),
      row((episode) => [conversation(episode, search)])));
  table.style.setProperty("--sides", episodes.length);
  return table;
}

function showUnit(unit, { found, view, search, list }) {
  const listed = [...new Set(found.map((row) => row.unit))];
  const place = listed.indexOf(unit);
  const pager = [["Back to the list", {}], ["Previous", listed[place - 1]], ["Next", listed[place + 1]]]
    .filter(([, target]) => target)
    .map(([label, target]) => element("a", { href: link(view, { unit: target.id }) }, label));
  const episodes = unit.episodes.filter(({ condition }) => !list || list.conditions.includes(condition));
  const table = sidesTable({ episodes, partings: partings(episodes) }, search);
  const match = table.querySelector("mark");
  if (match) pager.push(element("button", { onclick: () => match.scrollIntoView({ block: "center" }) }, "First match"));
  byId("unit").replaceChildren(
    element("h3", {}, texts[unit.title]),
    element("p", { className: "pager" }, ...pager),
    element("div", { className: "scroll", tabIndex: 0 }, table));
}
