// How a text from a run is displayed: highlighted, as an excerpt, or folded if it is long.
const AROUND = 40;
const PREVIEW = { prompts: { lines: 8, characters: 600 }, task: { lines: 12, characters: 1200 }, other: { lines: 40, characters: 3000 } };

function highlighted(text, { pattern }) {
  const parts = document.createDocumentFragment();
  text.split(pattern).forEach((part, place) => parts.append(place % 2 ? element("mark", {}, part) : part));
  return parts;
}

function around(text, from, to) {
  const [start, end] = [Math.max(0, from - AROUND), to + AROUND];
  return `${start ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`;
}

function excerpt(text, search) {
  const { index, 0: match } = search.pattern.exec(text);
  return element("span", { className: "excerpt" }, highlighted(around(text, index, index + match.length), search));
}

function firstUnlike([first, ...others]) {
  let place = 0;
  while (place < first.length && others.every((other) => other[place] === first[place])) place++;
  return place;
}

function diffLines(text, marked) {
  return text.split(/(?<=\n)/).map((line) =>
    element("span", { className: { "+": "added", "-": "removed" }[line[0]] ?? "" }, marked(line)));
}

// `scope` is the scope of search that covers the text. A text with a match is never folded.
function textBlock(place, scope, search, isDiff = false) {
  const text = texts[place];
  const isHit = search?.scope === scope && search.hits(place);
  const marked = (part) => (isHit ? highlighted(part, search) : part);
  const block = (part) => element("pre", { className: scope }, ...(isDiff ? diffLines(part, marked) : [marked(part)]));
  const { lines, characters } = PREVIEW[scope] ?? PREVIEW.other;
  const start = text.slice(0, characters).split("\n", lines).join("\n");
  if (isHit || text.length < 1.5 * start.length + AROUND) return block(text);
  const [shown, button] = [element("div", {}), element("button", { type: "button" })];
  const show = (isWhole) => {
    shown.replaceChildren(block(isWhole ? text : `${start}…`));
    button.textContent = isWhole ? "Show less" : `Show all ${number(text.length)} characters`;
    button.ariaExpanded = isWhole;
    button.onclick = () => (show(!isWhole), isWhole && button.scrollIntoView({ block: "nearest" }));
  };
  show(false);
  return element("div", { className: "long" }, shown, button);
}
