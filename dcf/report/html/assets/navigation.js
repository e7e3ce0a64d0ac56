// The fragment holds the view, so every view has a link. The history entry holds the reader's
// place in it: the rows shown, the scroll position and the focus.
const [FIRST_ROWS, MORE_ROWS] = [25, 100];
const PREFIX = "#episodes?";
let shownHash = PREFIX;
let isTyping = false;
let scrollTimer;

function viewOf(hash) {
  const view = Object.fromEntries(new URLSearchParams(hash.slice(PREFIX.length)));
  const index = Number(view.study);
  return { ...view, study: String(studies[index] ? index : 0) };
}

function render() {
  const view = viewOf(shownHash);
  const study = studies[view.study];
  const unit = study.units.find(({ id }) => id === view.unit);
  showFilters(study, view);
  showLeftOut(study, unit);
  byId("simulated").hidden = !study.simulated;
  byId("unit").hidden = !unit;
  byId("list").hidden = Boolean(unit);
  if (unit) showUnit(unit, select(study, view));
  else showList(select(study, view), history.state?.shown ?? FIRST_ROWS);
}

function remember(changes) {
  clearTimeout(scrollTimer);
  history.replaceState({ ...history.state, scroll: scrollY, ...changes }, "");
}

function show(target, state, replaces = false) {
  history[replaces ? "replaceState" : "pushState"](state, "", target);
  shownHash = target;
  render();
}

// A fragment that names another part of the page, such as the key, leaves the viewer as it was.
function arrive() {
  clearTimeout(scrollTimer);
  isTyping = false;
  const isView = location.hash.startsWith(PREFIX);
  if (!isView) history.replaceState({ shownHash, ...history.state }, "");
  shownHash = isView ? location.hash : history.state.shownHash;
  render();
  const { scroll, focus } = history.state ?? {};
  if (scroll !== undefined) {
    scrollTo(0, scroll);
    if (focus) byId(focus)?.focus({ preventScroll: true });
  } else if (!isView) {
    byId(location.hash.slice(1).split("?")[0])?.scrollIntoView();
  } else if (byId("unit").hidden) {
    byId("episodes").scrollIntoView();
    byId("episodes").querySelector("h2").focus({ preventScroll: true });
  } else {
    revealUnit();
  }
}

// A unit carries the place in its list along, for "Back to the list".
function placeAt(target, anchor) {
  const { shown, list } = history.state;
  if (!target.startsWith(PREFIX)) return { shown, list };
  if (anchor.closest("#heads")) return { scroll: scrollY, focus: anchor.id };
  if (viewOf(target).unit) return { list: viewOf(shownHash).unit ? list : history.state };
  return (anchor.id === "to-list" && list) || null;
}

// Going back finds the link that was followed by its id.
document.querySelectorAll("a:not([id])").forEach((anchor, place) => (anchor.id = `link-${place}`));

addEventListener("click", (event) => {
  const anchor = event.target.closest("a");
  const target = anchor?.getAttribute("href") ?? anchor?.getAttribute("xlink:href");
  const isOwn = target?.startsWith("#") && !target.startsWith("#items-");
  if (!isOwn || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  remember({ focus: anchor.id });
  history.pushState(placeAt(target, anchor), "", target);
  arrive();
  const part = byId(target.slice(1));
  if (part) Object.assign(part, { tabIndex: -1 }).focus({ preventScroll: true });
});

// A search is one entry in the history, from its first keystroke until Enter or leaving the box.
form.addEventListener("input", ({ target: field }) => {
  const { study, search, in: scope, ...ofThisStudy } = Object.fromEntries(new FormData(form));
  const kept = field.name === "study" ? {} : ofThisStudy;
  const continues = isTyping && field.name === "search";
  if (!continues) remember({ focus: "" });
  isTyping = field.name === "search";
  show(link({ study, ...kept, search, in: scope, sort: viewOf(shownHash).sort }), { scroll: scrollY }, continues);
});
form.addEventListener("submit", (event) => event.preventDefault());
form.elements.search.addEventListener("change", () => (isTyping = false));

byId("unit").addEventListener("change", ({ target: box }) => {
  const sides = [...byId("sides").querySelectorAll(":checked")].map(({ value }) => value).join();
  show(link(viewOf(shownHash), { sides }), { list: history.state?.list, scroll: scrollY }, true);
  byId(box.id).focus();
});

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
