// The list of episodes, with its filters.
const form = byId("filters");

function nameFilter(name, label) {
  const { parentElement } = form.elements[name];
  parentElement.querySelector("span").textContent = label;
  parentElement.hidden = !label;
}

function offerFilters(study) {
  const offer = (name, label, all, values, nameOf = String) => {
    form.elements[name].replaceChildren(new Option(all, ""), ...values.map((value) => new Option(nameOf(value), value)));
    nameFilter(name, values.length ? label : "");
  };
  const ofUnits = (key) => distinct(study.units.map((unit) => unit[key])).filter(Boolean);
  offer("condition", "Condition", "all", study.conditions);
  offer("configuration", study.words.group_filter, "all", ofUnits("group"));
  offer("regret", study.words.tag_filter, "any or none", study.tags, words);
  offer("traffic", "In the traffic", "anything", distinct(study.rows.flatMap(({ episode }) => episode.traffic)).sort());
  offer("look", "Added at", "any look", ofUnits("look").sort((a, b) => a - b), (look) => `look ${look}`);
  nameFilter("parted", study.conditions.length > 1 ? "Conditions part" : "");
  nameFilter("forfeit", study.words.forfeit_filter);
}

function showFilters(study, view) {
  if (form.dataset.study !== view.study) offerFilters(study);
  form.dataset.study = view.study;
  for (const field of form.elements) {
    const value = view[field.name] ?? "";
    if (field.type === "checkbox") field.checked = Boolean(value);
    else if (field.value !== value) field.value = value;
  }
}

function showLeftOut({ source, leftOut }, unit) {
  const shortened = Object.keys(gaps).length;
  const notice = (text, command) => element("p", { className: "warning" }, text, element("code", {}, command));
  byId("left-out").replaceChildren(...[
    shortened && notice(
      `To keep this file quick, the middle of ${counted(shortened, "long text")} is left out, and search does not cover it. To read a unit in full: `,
      `dcf show ${source} ${unit?.id ?? "UNIT"} --transcript`),
    leftOut && notice(
      `The analysis leaves out ${counted(leftOut, "finished episode")} of an unfinished block, pass or look, and so does this list. To list every episode: `,
      `dcf show ${source}`),
  ].filter(Boolean));
}

function countOf({ study, view, list, figure, found, pool, own, compared }) {
  const isNarrowed = ["regret", "search", "parted", "forfeit", "traffic", "look"].some((name) => view[name]);
  const items = list?.countsItems && `${counted(distinct(found.map(({ unit }) => unit.case)).length, "item")}, in `;
  const count = `${items || ""}${isNarrowed ? `${number(found.length)} of ` : ""}${counted(pool.length, "episode")}`;
  const parted = view.parted && own && `parting from ${compared.filter((name) => name !== own).join(" or ")}`;
  const where = [own && ` of ${own}`, view.configuration && ` in ${view.configuration}`];
  const tagged = !study.words.loss && view.regret && `${study.words.tag_filter.toLowerCase()} ${view.regret}`;
  return [count + where.join(""), figure?.text, parted, tagged, view.traffic].filter(Boolean).join("; ");
}

function hintOf({ study, view, search, figure, found }) {
  if (figure) return ["The shares sum to the figure. ", view.regret ? study.words.loss_share : study.words.score_share];
  if (!search || found.length) return [];
  return [...form.elements.in.options]
    .filter(({ value }) => value !== (view.in ?? "") && select(study, { ...view, in: value }).found.length)
    .map(({ value, text }) => element("a", { href: link(view, { in: value }), id: `found-in-${value}` }, `Found in ${text}.`))
    .flatMap((anchor) => [anchor, " · "]);
}

function headCell({ key, name, places }, view) {
  const isFigure = places !== undefined;
  const [first, second] = isFigure ? [`-${key}`, key] : [key, `-${key}`];
  const href = link(view, { sort: view.sort === first ? second : first });
  const cell = element("th", { scope: "col", className: isFigure ? "figure" : "" },
    element("a", { href, id: `sort-${key}`, title: `Sort by ${name}` }, name));
  if ([first, second].includes(view.sort)) cell.setAttribute("aria-sort", view.sort === key ? "ascending" : "descending");
  return cell;
}

function unitCell({ unit, episode }, place, selection) {
  const { view, search } = selection;
  const isNamed = search?.scope === "units";
  const href = link(view, { unit: unit.id, sides: usualSides(selection, episode.condition).join() });
  const name = element("a", { href, id: `row-${place}` }, isNamed ? highlighted(unit.id, search) : unit.id);
  return element("th", { scope: "row" }, name, search && !isNamed ? excerpt(texts[search.firstIn(episode)], search) : "");
}

function valueCell({ key, name, value, places }, row) {
  const cell = places === undefined
    ? element("td", { className: key }, value(row))
    : element("td", { className: `${key} figure` }, fixed(value(row), places));
  cell.dataset.label = name;
  return cell;
}

function totalRow({ columns, found }) {
  const place = columns.findIndex(({ key }) => key === "share");
  if (place < 0) return "";
  return element("tr", {},
    element("th", { scope: "row", colSpan: place }, `Sum over ${counted(found.length, "row")}`),
    element("td", { className: "figure" }, fixed(sum(found.map(columns[place].value)), columns[place].places)));
}

function showList(selection, shown) {
  const { view, list, columns, found } = selection;
  byId("chosen").replaceChildren(...list ? [
    `${list.sentence} `,
    element("a", { href: link(view, { list: "" }), id: "every-unit" }, "Show every unit"),
  ] : []);
  byId("count").textContent = countOf(selection);
  byId("hint").replaceChildren(...hintOf(selection));
  byId("heads").replaceChildren(element("tr", {}, ...columns.map((column) => headCell(column, view))));
  byId("rows").replaceChildren(...found.slice(0, shown).map((row, place) =>
    element("tr", {}, unitCell(row, place, selection), ...columns.slice(1).map((column) => valueCell(column, row)))));
  byId("total").replaceChildren(totalRow(selection));
  byId("more").hidden = found.length <= shown;
}
