// The items of each file of results. Their text enters the page as text nodes only.
const ROWS_AT_A_TIME = 25;
const OUTCOMES = { 1: "won", "-1": "lost", 0: "tied" };
const counted = (count) => count.toLocaleString("en");

function cell(tag, text, isFigure) {
  return Object.assign(document.createElement(tag), { textContent: text, className: isFigure ? "figure" : "" });
}

async function setUp(section) {
  const packed = Uint8Array.from(atob(section.querySelector("script").textContent), (c) => c.charCodeAt(0));
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { labels, scores, contrasts } = await new Response(unpacked).json();
  const [form, status, head, body, more] = ["form", "[role=status]", "thead tr", "tbody", "button"].map((each) => section.querySelector(each));
  const { contrast: which, outcome: wanted, search } = form.elements;
  const searched = labels[0].cells.map((_, n) => labels.map(({ cells }) => cells[n]).join("\n").toLowerCase());
  let chosen, contrast;
  for (const each of contrasts) {
    // Losses come first, then wins, and the largest of each first.
    const ranks = each.outcomes.map((outcome) => [-1, 1, 0].indexOf(outcome));
    const sizes = each.differences.map(Math.abs);
    each.order = [...ranks.keys()].sort((a, b) => ranks[a] - ranks[b] || sizes[b] - sizes[a]);
  }

  function row(n) {
    const line = document.createElement("tr");
    line.append(...labels.map(({ cells }, place) => cell(place ? "td" : "th", cells[n])));
    line.append(...scores.map(({ cells }) => cell("td", cells[n], true)));
    if (contrast) {
      const difference = contrast.differences[n];
      line.append(cell("td", `${difference > 0 ? "+" : ""}${difference} ${OUTCOMES[contrast.outcomes[n]]}`, true));
    }
    [...line.cells].forEach((each, place) => (each.dataset.label = head.cells[place].textContent));
    return line;
  }

  function showMore() {
    body.append(...chosen.slice(body.rows.length, body.rows.length + ROWS_AT_A_TIME).map(row));
    more.hidden = body.rows.length === chosen.length;
  }

  function select() {
    contrast = contrasts[which.selectedIndex];
    const text = search.value.toLowerCase();
    const found = (contrast?.order ?? [...searched.keys()]).filter((n) => searched[n].includes(text));
    const having = (outcome) => found.filter((n) => !outcome || OUTCOMES[contrast?.outcomes[n]] === outcome);
    for (const option of wanted.options) option.textContent = `${option.value || "all"} (${counted(having(option.value).length)})`;
    chosen = having(wanted.value);
    head.replaceChildren(
      ...labels.map(({ heading }) => cell("th", heading)),
      ...[...scores, ...(contrast ? [contrast] : [])].map(({ heading }) => cell("th", heading, true)),
    );
    head.closest("table").classList.toggle("stacks", head.cells.length > 4);
    status.textContent = `${counted(chosen.length)} of ${counted(searched.length)} ${labels[0].heading}s`;
    body.replaceChildren();
    showMore();
  }

  // One address holds the filters of every file, each under its own number.
  const keyOf = ({ name }) => section.id.replace("items", name);
  const asked = () => new URLSearchParams(location.hash.startsWith("#items-") ? location.hash.replace(/^[^?]*/, "") : "");

  function keepInAddress() {
    const query = asked();
    for (const field of form.elements) query.set(keyOf(field), field.value);
    history.replaceState(history.state, "", `#${section.id}?${query}`);
  }

  function arrive() {
    const query = asked();
    if (query.has(keyOf(which))) {
      for (const field of form.elements) field.value = query.get(keyOf(field)) ?? "";
    }
    select();
    if (location.hash.startsWith(`#${section.id}?`)) section.scrollIntoView();
  }

  which.append(...contrasts.map(({ name }) => new Option(name, name)));
  which.parentElement.hidden = wanted.parentElement.hidden = !contrasts.length;
  form.addEventListener("input", () => (select(), keepInAddress()));
  form.addEventListener("submit", (event) => event.preventDefault());
  more.addEventListener("click", showMore);
  addEventListener("hashchange", arrive);
  // A link to the address that is already shown changes nothing, and must still lead here.
  for (const link of document.querySelectorAll(`a[href^="#${section.id}?"]`)) {
    link.addEventListener("click", () => section.scrollIntoView());
  }
  arrive();
}

document.querySelectorAll(".file-items").forEach(setUp);

// The episode viewer keeps the focus across Back. Without one, it is kept here.
if (!document.getElementById("episodes")) {
  const links = [...document.querySelectorAll("a[href^='#']")];
  links.forEach((link, place) => link.addEventListener("click", () => history.replaceState({ place }, "")));
  addEventListener("popstate", ({ state }) => setTimeout(() => links[state?.place]?.focus({ preventScroll: true })));
}
