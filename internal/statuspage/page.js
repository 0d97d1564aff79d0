"use strict";

const refreshEvery = 10_000; // Milliseconds.
const table = document.getElementById("tables");
const search = document.getElementById("search");
const buttons = [...document.querySelectorAll("#tables th button")];
const collator = new Intl.Collator(undefined, { numeric: true });

// The rows in the report's order, which has those that need attention first.
let rows = table ? [...table.tBodies[0].rows] : [];
// A column's name, after "-" if it descends.
let sort = "";

function sorted() {
  const column = buttons.findIndex((button) => button.value === sort.replace(/^-/, ""));
  const sign = sort.startsWith("-") ? -1 : 1;
  buttons.forEach((button, i) => {
    if (i === column) button.parentNode.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    else button.parentNode.removeAttribute("aria-sort");
  });
  if (column < 0) return rows;
  const key = (row) => (column ? row.cells[column].dataset.sort : row.querySelector("a").textContent);
  const known = rows.map((row) => [key(row), row]).filter(([key]) => key !== undefined);
  known.sort(([a], [b]) => sign * (column ? a - b : collator.compare(a, b)));
  // What is unknown is neither small nor large, and comes last both ways.
  return [...known.map(([, row]) => row), ...rows.filter((row) => key(row) === undefined)];
}

function arrange() {
  const words = search.value.toLowerCase().split(/\s+/);
  const body = table.tBodies[0];
  let next = body.firstElementChild;
  let shown = 0;
  for (const row of sorted()) {
    if (row === next) next = row.nextElementSibling;
    else body.insertBefore(row, next);
    const text = `${row.cells[0].textContent} ${row.cells[1].textContent}`.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
    if (!row.hidden) shown++;
  }
  const all = rows.length.toLocaleString("en");
  say("shown", shown === rows.length ? all : `${shown.toLocaleString("en")} of ${all} match`);
}

// say leaves an unchanged text alone, which a screen reader would otherwise repeat.
function say(id, text) {
  const element = document.getElementById(id);
  if (element.textContent !== text) element.textContent = text;
}

// The address holds the search and the order, for links and for the way back from a table.
function choose() {
  arrange();
  const url = new URL(location);
  url.search = new URLSearchParams(Object.entries({ q: search.value, sort }).filter(([, value]) => value));
  history.replaceState(null, "", url);
}

if (table) {
  const query = new URLSearchParams(location.search);
  search.value = query.get("q") ?? "";
  sort = query.get("sort") ?? "";
  search.hidden = false;
  search.addEventListener("input", choose);
  for (const button of buttons) {
    button.addEventListener("click", () => {
      const turns = [button.value, `-${button.value}`];
      if (button.parentNode.matches(".number")) turns.reverse();
      sort = turns[turns.indexOf(sort) + 1] ?? "";
      choose();
    });
  }
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search && search.offsetParent) {
      event.preventDefault();
      search.focus();
    }
  });
  arrange();
}

// copy replaces only what has changed, so that the reader's selection survives elsewhere.
function copy(from, to) {
  if (from.innerHTML === to.innerHTML) return false;
  to.replaceChildren(...from.childNodes);
  return true;
}

const linkOf = (element) => element.querySelector("a").getAttribute("href");

function update(fresh) {
  if (fresh.body.dataset.view !== document.body.dataset.view) return location.reload();
  document.title = fresh.title;
  const focused = document.activeElement;
  const focusedIn = focused.closest("[data-live], tbody");
  const inView = table?.getBoundingClientRect().top < 0 ? rows.map((row) => [row, row.getBoundingClientRect().top]) : [];

  const parts = fresh.querySelectorAll("[data-live]");
  document.querySelectorAll("[data-live]").forEach((part, i) => copy(parts[i], part));
  if (table) {
    const old = new Map(rows.map((row) => [linkOf(row), row]));
    const unchanged = new Set();
    rows = [...fresh.getElementById("tables").tBodies[0].rows].map((row) => {
      const link = linkOf(row);
      const kept = old.get(link);
      old.delete(link);
      if (kept && !copy(row, kept)) unchanged.add(kept);
      return kept ?? row;
    });
    old.forEach((row) => row.remove());
    arrange();
    // The first row on the screen that has no reason to move stays where it was.
    const [anchor] = inView.filter(([row, top]) => top > 0 && top < innerHeight && unchanged.has(row)).sort((a, b) => a[1] - b[1]);
    if (anchor) scrollBy(0, anchor[0].getBoundingClientRect().top - anchor[1]);
  }
  if (focusedIn && document.activeElement !== focused) {
    [...focusedIn.querySelectorAll("a")].find((link) => link.href === focused.href)?.focus({ preventScroll: true });
  }
}

let timer;
let asking = false;

async function refresh() {
  if (asking) return;
  clearTimeout(timer);
  if (!document.hidden) {
    asking = true;
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(2 * refreshEvery) });
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      // A proxy answers with a page of its own when dredge is gone.
      if (!fresh.body.hasAttribute("data-served")) throw new Error(`status ${response.status}`);
      say("gone", "");
      update(fresh);
    } catch {
      say("gone", `dredge does not answer. This is how things stood on ${document.querySelector("#stamp time").textContent}.`);
    }
    asking = false;
  }
  timer = setTimeout(refresh, refreshEvery);
}

if (document.body.hasAttribute("data-served")) {
  timer = setTimeout(refresh, refreshEvery);
  document.addEventListener("visibilitychange", refresh);
}
