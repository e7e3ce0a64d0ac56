// The fragment holds the view, so every view has a link. The history entry holds the reader's
// place in it: the rows shown, the scroll position and the focus.
const [FIRST_ROWS, MORE_ROWS] = [25, 100];
const PREFIX = "#episodes?";
let isTyping = false;
let scrollTimer;

function viewOf(hash) {
  const view = Object.fromEntries(new URLSearchParams(hash.startsWith(PREFIX) ? hash.slice(PREFIX.length) : ""));
  const index = Number(view.study);
  return { ...view, study: String(studies[index] ? index : 0) };
}

function render() {
  const view = viewOf(location.hash);
  const study = studies[view.study];
  const unit = study.units.find(({ id }) => id === view.unit);
  showFilters(study, view);
  byId("simulated").hidden = !study.simulated;
  byId("chosen").textContent = unitListOf(view)?.sentence ?? "";
  byId("chosen").hidden = !unitListOf(view);
  byId("unit").hidden = !unit;
  byId("list").hidden = Boolean(unit);
  if (unit) showUnit(unit, select(study, view));
  else showList(select(study, view), history.state?.shown ?? FIRST_ROWS);
}

function remember(changes) {
  clearTimeout(scrollTimer);
  history.replaceState({ ...history.state, scroll: scrollY, ...changes }, "");
}

function arrive() {
  clearTimeout(scrollTimer);
  isTyping = false;
  render();
  const { scroll, focus } = history.state ?? {};
  if (scroll !== undefined) {
    scrollTo(0, scroll);
    if (focus) byId(focus)?.focus({ preventScroll: true });
  } else if (location.hash.startsWith(PREFIX)) {
    byId("episodes").scrollIntoView();
    (byId("unit").hidden ? byId("episodes").querySelector("h2") : byId("unit")).focus({ preventScroll: true });
  } else if (location.hash) {
    byId(location.hash.slice(1))?.scrollIntoView();
  }
}

// A unit carries the place in its list along, for "Back to the list".
function placeAt(target, anchor) {
  const [from, to] = [viewOf(location.hash), viewOf(target)];
  if (anchor.closest("#heads")) return { scroll: scrollY, focus: anchor.id };
  if (to.unit) return { list: from.unit ? history.state.list : history.state };
  return (anchor.closest(".pager") && history.state.list) || null;
}

addEventListener("click", (event) => {
  const anchor = event.target.closest("a");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  remember({ focus: anchor.id });
  const target = anchor.getAttribute("href") ?? anchor.getAttribute("xlink:href");
  if (!target?.startsWith(PREFIX)) return;
  event.preventDefault();
  history.pushState(placeAt(target, anchor), "", target);
  arrive();
});

// A search is one entry in the history, from its first keystroke until Enter or leaving the box.
form.addEventListener("input", ({ target: field }) => {
  const reset = field.name === "study" ? { condition: "", configuration: "", regret: "", parted: "", list: "" } : {};
  const target = link(Object.fromEntries(new FormData(form)), { sort: viewOf(location.hash).sort, ...reset });
  const continues = isTyping && field.name === "search";
  if (!continues) remember({ focus: "" });
  history[continues ? "replaceState" : "pushState"]({ scroll: scrollY }, "", target);
  isTyping = field.name === "search";
  render();
});
form.addEventListener("submit", (event) => event.preventDefault());
form.elements.search.addEventListener("change", () => (isTyping = false));

byId("more").addEventListener("click", () => {
  const shown = byId("rows").children.length;
  remember({ shown: shown + MORE_ROWS });
  render();
  byId(`row-${shown}`).focus();
});

addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(remember, 150);
});
history.scrollRestoration = "manual";
addEventListener("popstate", arrive);
arrive();
