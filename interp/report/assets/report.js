// Ties the page to its address: every control changes the address, and the page follows.
"use strict";

const SETTLED_AFTER = 150; // milliseconds without scrolling

let shown = null;
let isTyping = false; // One sum is one step back, however many keys it took.
let noting = null;

const opensByDefault = new Set([...document.querySelectorAll("details[open]")].map((details) => details.id));

function show(view) {
  const before = shown;
  const changed = (read) => !before || JSON.stringify(read(before)) !== JSON.stringify(read(view));
  shown = view;
  for (const details of document.querySelectorAll("main details[id]")) {
    details.open = opensByDefault.has(details.id) !== view.toggled.includes(details.id);
    fill(details);
  }
  data.stories.forEach(({ id }, place) => {
    if (changed(({ stories, example, toggled }) => [stories[place], example, toggled.includes(`${id}-one`)])) showStory(place, view);
  });
  if (changed(({ setting, seed, sum, cuts }) => [setting, seed, sum, cuts])) showPlayground(view);
  if (changed(({ stories, example, toggled }) => [stories, example, toggled])) {
    explainTerms();
    markWideFigures();
  }
}

function go(changes, replacing = false) {
  if (!replacing) notePlace(); // Back returns to here.
  show({ ...shown, ...changes });
  history[replacing ? "replaceState" : "pushState"](null, "", addressOf(shown));
  noteLater();
}

function notePlace() {
  clearTimeout(noting);
  if (isPrinting()) return;
  shown = { ...shown, ...currentPlace() };
  if (addressOf(shown) !== location.hash) history.replaceState(null, "", addressOf(shown));
}

function noteLater() {
  clearTimeout(noting);
  noting = setTimeout(notePlace, SETTLED_AFTER);
}

function followAddress() {
  isTyping = false;
  clearTimeout(noting);
  show(readAddress());
  goToPlace(shown);
}

// The page opens its own folds, so that their content and the address change in the same moment.
document.querySelector("main").addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentNode;
  if (!details?.id) return;
  event.preventDefault();
  const others = shown.toggled.filter((id) => id !== details.id);
  keepingThePlace(details, () => go({ toggled: others.length < shown.toggled.length ? others : [...others, details.id] }, true));
});

for (const link of document.querySelectorAll("main a[href^='#']")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    byId("menu").setAttribute("aria-expanded", false);
    go({ at: link.hash.slice(1), by: 0 });
    goToPlace(shown);
  });
}
byId("menu").addEventListener("click", ({ target }) => target.setAttribute("aria-expanded", target.getAttribute("aria-expanded") !== "true"));

byId("players").addEventListener("click", (event) => {
  const [part, card] = [partUnder(event), event.target.closest(".player")];
  if (!part) return;
  const cut = `${card.dataset.variant}:${part}`;
  const buttons = () => [...byId("players").querySelectorAll("[data-part]")];
  const place = buttons().indexOf(event.target.closest("[data-part]"));
  keepingThePlace(card, () => go({ cuts: shown.cuts.includes(cut) ? shown.cuts.filter((other) => other !== cut) : [...shown.cuts, cut] }));
  buttons()[place]?.focus({ preventScroll: true });
});
byId("mend").addEventListener("click", () => {
  go({ cuts: [] });
  byId("sum").focus();
});
byId("sum").addEventListener("input", ({ target }) => {
  // While a sum is half typed, the last whole one says where the cuts were made.
  const after = { ...shown, sum: target.value };
  const lastSum = isAnswered(after) ? null : (shown.lastSum ?? typedSum(shown));
  go({ sum: after.sum, lastSum, cuts: cutsThatStillApply(shown, after) }, isTyping);
  isTyping = true;
});
byId("sum").addEventListener("change", () => (isTyping = false));
byId("sum-form").addEventListener("submit", (event) => event.preventDefault());
addEventListener("popstate", followAddress);
addEventListener("scroll", noteLater, { passive: true });

for (const [id, charts] of Object.entries(data.charts)) replace(id, charts.map(captioned));
followAddress();
