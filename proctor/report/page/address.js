// The address holds the view: the filters after `#view?`, or an open row after `#row=`.
"use strict";

const addressOf = (row) => `#row=${encodeURIComponent(`${row.cell.key}/${row.id}/${row.sample}`)}`;

function remember(how, changes, hash) {
  try {
    history[how]({ ...history.state, ...changes }, "", hash);
  } catch {
    // A sandboxed viewer may forbid it, and only links and the Back button are lost.
  }
}

/** The filters that the address names or, behind an open row or a section's link, those before it. */
function inAddress() {
  const named = location.hash.startsWith("#view?") && Object.fromEntries(new URLSearchParams(location.hash.slice(6)));
  return named || (history.state?.view ?? (location.hash ? shownView : {}));
}

let shownView = {};

/** Change some of the view. Back then returns to the one before. */
function go(changes, how = "pushState") {
  const next = Object.fromEntries(Object.entries({ ...shownView, ...changes }).filter(([, value]) => value));
  remember(how, { view: next, added: false }, `#view?${new URLSearchParams(next)}`);
  return showView(next);
}

async function showView(next) {
  const differs = (names) => !view.turn || names.some((name) => next[name] !== before[name]);
  const before = shownView;
  shownView = next;
  if (differs(TASK_FILTERS)) showTasks(next);
  if (differs([...FILTERS, "flips", "deep"])) await show(next);
  await openPair(next.pair);
}

/** The first row that opens adds an entry, so that Back closes it. Later ones take its place. */
function rememberRow(row) {
  if (location.hash.startsWith("#row=")) remember("replaceState", {}, addressOf(row));
  else remember("pushState", { added: true, view: shownView }, addressOf(row));
}

function decoded(hash) {
  try {
    return decodeURIComponent(hash);
  } catch {
    return hash;
  }
}

async function followAddress() {
  await showView(inAddress());
  if (!location.hash.startsWith("#row=")) return byId("details").close();
  const wanted = decoded(location.hash);
  const row = rows.find((each) => `#row=${each.cell.key}/${each.id}/${each.sample}` === wanted);
  if (!row) {
    byId("details").close();
    byId("no-row").textContent = `The link names a row that this report does not have: ${wanted.slice(5)}`;
    byId("no-row").hidden = false;
    return goToRows();
  }
  if (!view.shown.includes(row)) await showView({});
  byId("no-row").hidden = true;
  openAt(view.shown.indexOf(row));
}

byId("details").onclose = () => {
  if (byId("details").open || !byId("no-row").hidden) return;
  byId("table").querySelectorAll("tbody .link")[view.at - view.page * PAGE_SIZE]?.focus();
  if (!location.hash.startsWith("#row=")) return;
  if (history.state?.added) history.back();
  else remember("replaceState", {}, "#rows");
};

addEventListener("popstate", followAddress);
followAddress().then(() => {
  const named = location.hash.startsWith("#view?") && Object.keys(shownView);
  if (named) byId(named.some((name) => TASK_FILTERS.includes(name)) ? "tasks" : "rows").scrollIntoView();
});
