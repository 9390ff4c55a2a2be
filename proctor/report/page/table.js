// The table of rows: searching, filtering, sorting and paging. Only one page is ever in the DOM.
"use strict";

const PAGE_SIZE = 50;
const FILTERS = ["search", "cell", "outcome", "group"];
const view = { shown: rows, page: 0, sort: null, descending: false, flips: null, turn: 0, at: -1 };
const natural = new Intl.Collator("en", { numeric: true }).compare;

function addOptions(id, pairs) {
  byId(id).append(...pairs.map(([value, label]) => new Option(label, value)));
  byId(id).hidden = pairs.length < 2;
}

function fillFilters() {
  const distinct = (values) => [...new Set(values)];
  const all = (field) => distinct(report.cells.map((cell) => cell[field]));
  addOptions("cell", [
    ...report.cells.map((cell, number) => [number, cell.name]),
    ...(all("title").length > 1 && all("column").length > 1
      ? ["title", "column"].flatMap((field) => all(field).map((name) => [`${field}:${name}`, `All of ${name}`]))
      : []),
  ]);
  const kinds = distinct(["correct", "wrong", "error", ...rows.flatMap((row) => [row.outcome, ...row.flags])]);
  const label = (kind) => LABELS[kind] ?? kind.replace("gate:", "failed gate: ").replace(/^cause:(.*)/, (_, name) => `cause: ${report.causes[name]}`);
  addOptions("outcome", kinds.map((kind) => [kind, label(kind)]));
  addOptions("group", distinct(rows.flatMap((row) => row.groups)).sort(natural).map((name) => [name, name]));
}

async function refilter() {
  const [search, cell, outcome, group] = FILTERS.map((id) => byId(id).value);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const turn = ++view.turn;
  let matches = (row) => words.every((word) => searchable(row).includes(word));
  if (words.length && byId("deep").checked) {
    const going = (done) => turn === view.turn && (byId("count").textContent = `searching, ${Math.round(100 * done)}%`);
    try {
      const found = await searchDetails(words, going);
      if (!found) return;
      matches = (row) => found.has(row.number);
    } catch (error) {
      byId("count").textContent = error.message;
      return;
    }
  }
  const inCell = (row) => [`${row.cellNumber}`, `title:${row.cell.title}`, `column:${row.cell.column}`].includes(cell);
  const [number, part] = view.flips?.split(",") ?? [];
  const side = report.flips[number]?.parts[part];
  const flipped = side && new Set(side.tasks);
  view.shown = rows.filter(
    (row) =>
      (!cell || inCell(row)) &&
      (!outcome || row.outcome === outcome || row.flags.includes(outcome)) &&
      (!group || row.groups.includes(group)) &&
      (!flipped || flipped.has(row.id)) &&
      matches(row),
  );
  byId("flips").hidden = !side;
  byId("flips").textContent = side ? `Only tasks ${side.label} against ${report.flips[number].against} ✕` : "";
  byId("clear").hidden = !(search || cell || outcome || group || view.flips);
  resort();
}

function resort() {
  const { sort, descending } = view;
  if (sort) {
    const order = (a, b) => (typeof a === "number" ? a - b : natural(a, b)) * (descending ? -1 : 1);
    // A missing value goes last in either direction.
    view.shown.sort(({ [sort]: a }, { [sort]: b }) => (a == null || b == null ? (a == null) - (b == null) : order(a, b)));
  }
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.parentNode.ariaSort = button.dataset.sort !== sort ? null : descending ? "descending" : "ascending";
  }
  showPage(0);
}

function showPage(page) {
  const { shown } = view;
  const pages = Math.max(1, Math.ceil(shown.length / PAGE_SIZE));
  view.page = page;
  const lines = shown.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map((row, at) => line(row, page * PAGE_SIZE + at));
  byId("table").tBodies[0].replaceChildren(...lines);
  byId("count").textContent = `${count(shown.length)} of ${count(rows.length)}`;
  byId("page").textContent = shown.length ? `Page ${count(page + 1)} of ${count(pages)}` : "No row matches.";
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === pages - 1;
}

function line(row, position) {
  const { cell } = row;
  const place = [cell.samples > 1 && `#${row.sample}`, report.cells.length > 1 && `${cell.column} · ${cell.title}`];
  const where = place.some(Boolean) && el(`small.key.c${cell.colour}`, place.filter(Boolean).join(" "));
  const short = (text) => el("div", answer(text ?? ""));
  const element = el(
    "tr",
    el("td.outcome-column", outcomeBadge(row)),
    el("td.id-column", el("button.link", row.id), where, flagBadges(row)),
    el("td.question-column", el("div", rich(row.question, false)), row.outcome !== "correct" && el("small.quiet", row.reason)),
    el("td.predicted-column", short(row.predicted)),
    el("td.expected-column", short(row.expected)),
    el("td.tokens-column", count(row.tokens)),
    el("td.seconds-column", row.seconds.toFixed(1)),
    el("td.entropy-column", row.entropy?.toFixed(2)),
  );
  element.onclick = () => openAt(position);
  return element;
}

function openAt(position) {
  if (!view.shown[position]) return;
  view.at = position;
  const page = Math.floor(position / PAGE_SIZE);
  if (page !== view.page) showPage(page);
  byId("earlier").disabled = position === 0;
  byId("later").disabled = position === view.shown.length - 1;
  openRow(view.shown[position]);
}

function goToRows() {
  byId("rows").scrollIntoView();
  byId("rows-title").focus({ preventScroll: true });
}

/** Ask for these filters in place of the table's own, as a figure on the page does. */
function filterBy(wanted) {
  const cleared = Object.fromEntries([...FILTERS, "flips"].map((name) => [name, ""]));
  go({ ...cleared, ...wanted });
  goToRows();
}

/** Set every filter at once. */
function show(wanted) {
  for (const id of FILTERS) {
    byId(id).value = wanted[id] ?? "";
    if (byId(id).selectedIndex === -1) byId(id).value = impliedCell(wanted[id]);
  }
  byId("deep").checked = Boolean(wanted.deep);
  byId("no-row").hidden = true;
  view.flips = wanted.flips ?? null;
  return refilter();
}

/** "All of X" has no option of its own where it means one cell, or every cell. */
function impliedCell(value) {
  const meant = report.cells.filter((cell) => [`title:${cell.title}`, `column:${cell.column}`].includes(value));
  return meant.length === 1 ? report.cells.indexOf(meant[0]) : "";
}

document.addEventListener("click", (event) => {
  const { show: wanted, sort, tab } = event.target.closest("button")?.dataset ?? {};
  if (wanted) {
    filterBy(JSON.parse(wanted));
  } else if (sort) {
    view.descending = view.sort === sort && !view.descending;
    view.sort = sort;
    resort();
  } else if (tab) {
    for (const each of document.querySelectorAll("[data-tab]")) each.ariaPressed = each.dataset.tab === tab;
    for (const each of document.querySelectorAll("[data-panel]")) each.hidden = each.dataset.panel !== tab;
  }
});

document.addEventListener("keydown", (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const modified = event.altKey || event.metaKey || event.shiftKey;
  if (move && !modified && byId("details").open && !byId("zoom").open) openAt(view.at + move);
});

// Only the first letter of a search adds to the history.
byId("search").oninput = () => go({ search: byId("search").value }, shownView.search ? "replaceState" : "pushState");
for (const id of ["outcome", "group"]) byId(id).oninput = () => go({ [id]: byId(id).value });
byId("deep").oninput = () => go({ deep: byId("deep").checked && "1" });
// Tasks were gained or lost in one cell, and mean nothing in another.
byId("cell").oninput = () => go({ cell: byId("cell").value, flips: "" });
byId("flips").onclick = () => (go({ flips: "" }), goToRows());
byId("clear").onclick = () => filterBy({});
byId("filters").onsubmit = (event) => event.preventDefault();
byId("earlier").onclick = () => openAt(view.at - 1);
byId("later").onclick = () => openAt(view.at + 1);
for (const [id, move] of [["previous", -1], ["next", 1]]) {
  byId(id).onclick = () => {
    showPage(view.page + move);
    byId("rows").scrollIntoView();
  };
}

byId("table").classList.toggle("no-entropy", rows.every((row) => row.entropy == null));
fillFilters();
