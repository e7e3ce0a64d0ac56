// The list of episodes, with its filters.
const form = byId("filters");
const EXCERPT = 40;

function showFilters(study, view) {
  const offer = (name, all, values, label = String) =>
    form.elements[name].replaceChildren(new Option(all, ""), ...values.map((value) => new Option(label(value), value)));
  if (form.dataset.study !== view.study) {
    form.dataset.study = view.study;
    offer("condition", "all", study.conditions);
    offer("configuration", "all", study.groups);
    offer("regret", "any or none", study.tags, words);
  }
  const { tag_filter, group_filter, forfeit_filter } = study.words;
  for (const [name, label] of [["regret", tag_filter], ["configuration", group_filter], ["forfeit", forfeit_filter]]) {
    const { parentElement } = form.elements[name];
    parentElement.querySelector("span").textContent = label;
    parentElement.hidden = !label;
  }
  form.elements.parted.parentElement.hidden = study.conditions.length < 2;
  for (const field of form.elements) {
    const value = view[field.name] ?? "";
    if (field.type === "checkbox") field.checked = Boolean(value);
    else if (field.value !== value) field.value = value;
  }
}

// A figure is of all its episodes, so a list that is narrowed further does not claim it.
function figureOf({ study, view }) {
  if (view.search || view.parted || view.forfeit) return undefined;
  const asked = [view.condition, view.configuration, view.regret];
  return study.figures.find((figure) => asked.every((value, place) => (value ?? "") === figure[place]))?.[3];
}

function countOf(selection) {
  const { study, view, found, pool } = selection;
  const isNarrowed = view.regret || view.search || view.parted || view.forfeit;
  const count = `${isNarrowed ? `${number(found.length)} of ` : ""}${number(pool.length)} episode${pool.length === 1 ? "" : "s"}`;
  const where = [view.condition && ` of ${view.condition}`, view.configuration && ` in ${view.configuration}`];
  const explained = figureOf(selection) ?? (!study.words.loss && view.regret && `${study.words.tag_filter.toLowerCase()} ${view.regret}`);
  return count + where.join("") + (explained ? `; ${explained}` : "");
}

function hintOf(selection) {
  const { study, view, search, found } = selection;
  if (figureOf(selection)) return [study.words.figure_note];
  if (!search || found.length) return [];
  return [...form.elements.in.options]
    .filter(({ value }) => select(study, { ...view, in: value }).found.length)
    .map(({ value, text }) => element("a", { href: link(view, { in: value }) }, `Found in ${text}.`))
    .flatMap((anchor) => [anchor, " · "]);
}

function headCell({ key, name, isFigure }, view) {
  const [first, second] = isFigure ? [`-${key}`, key] : [key, `-${key}`];
  const href = link(view, { sort: view.sort === first ? second : first });
  const cell = element("th", { scope: "col", className: isFigure ? "figure" : "" },
    element("a", { href, id: `sort-${key}`, title: `Sort by ${name}` }, name));
  if ([first, second].includes(view.sort)) cell.setAttribute("aria-sort", view.sort === key ? "ascending" : "descending");
  return cell;
}

function excerpt(episode, search) {
  const text = texts[episode.messages.find(search.hits)[1]];
  const { index, 0: match } = search.pattern.exec(text);
  const [start, end] = [Math.max(0, index - EXCERPT), index + match.length + EXCERPT];
  return element("span", { className: "excerpt" },
    start ? "…" : "", highlighted(text.slice(start, end), search), end < text.length ? "…" : "");
}

function unitCell({ unit, episode }, place, { view, search }) {
  const isNamed = search?.scope === "units";
  const name = element("a", { href: link(view, { unit: unit.id }), id: `row-${place}` },
    isNamed ? highlighted(unit.id, search) : unit.id);
  return element("th", { scope: "row" }, name, search && !isNamed ? excerpt(episode, search) : "");
}

function valueCell({ value, isFigure }, row) {
  if (!isFigure) return element("td", {}, value(row));
  return element("td", { className: "figure" }, value(row).toFixed(2).replace(/^-(0\.00)$/, "$1"));
}

function showList(selection, shown) {
  const { study, view, found } = selection;
  const columns = columnsOf(study, view);
  byId("count").textContent = countOf(selection);
  byId("hint").replaceChildren(...hintOf(selection));
  byId("heads").replaceChildren(element("tr", {}, ...columns.map((column) => headCell(column, view))));
  byId("rows").replaceChildren(...found.slice(0, shown).map((row, place) =>
    element("tr", {}, unitCell(row, place, selection), ...columns.slice(1).map((column) => valueCell(column, row)))));
  byId("more").hidden = found.length <= shown;
}
