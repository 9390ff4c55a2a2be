// Tasks against models: a line for each task, a mark for each cell, and two replies side by side.
"use strict";

const TASK_FILTERS = ["benchmark", "side-a", "side-b", "agreement"];
const MARKS = { correct: "✓", wrong: "✗", error: "!" };
const taskView = { shown: [], page: 0 };

/** For each benchmark, each task's attempts by the number of their cell. */
const tasksOf = new Map(
  [...Map.groupBy(rows, (row) => row.cell.title)].map(([title, own]) => [
    title,
    [...Map.groupBy(own, (row) => row.id).values()].map((attempts) => Map.groupBy(attempts, (row) => row.cellNumber)),
  ]),
);

const attemptsAt = (task) => [...task.values()].flat();
const meanScore = (attempts = []) => attempts.reduce((sum, row) => sum + (row.score ?? NaN), 0) / attempts.length;
const cellsShown = () => [...report.cells.entries()].filter(([, cell]) => cell.title === byId("benchmark").value);
const sides = () => [Number(byId("side-a").value), Number(byId("side-b").value)];
const allMissed = (task) => task.size === cellsShown().length && attemptsAt(task).every((row) => row.outcome === "wrong");
const lead = (task) => meanScore(task.get(sides()[1])) - meanScore(task.get(sides()[0]));

const AGREEMENTS = {
  "": ["All tasks", () => true],
  lost: ["A did better than B", (task) => lead(task) < 0],
  gained: ["B did better than A", (task) => lead(task) > 0],
  split: ["Some right, some wrong", (task) => ["correct", "wrong"].every((kind) => attemptsAt(task).some((row) => row.outcome === kind))],
  missed: ["All missed", allMissed],
  against: ["All agree against the key", (task) => allMissed(task) && agree(attemptsAt(task))],
  ...Object.fromEntries(
    Object.entries(report.causes)
      .filter(([name]) => rows.some((row) => row.flags.includes(`cause:${name}`)))
      .map(([name, label]) => [name, [`Cause: ${label}`, (task) => attemptsAt(task).some((row) => row.flags.includes(`cause:${name}`))]]),
  ),
};

function agree(attempts) {
  const answers = new Set(attempts.map((row) => row.predicted?.trim().toLowerCase()));
  return attempts.length > 1 && answers.size === 1 && Boolean([...answers][0]);
}

/** Set the grid's filters. One that is not named, or names nothing, takes its default. */
function showTasks(wanted) {
  const choose = (id, fallback) => {
    byId(id).value = wanted[id] ?? "";
    if (byId(id).selectedIndex === -1) byId(id).selectedIndex = Math.min(fallback, byId(id).length - 1);
  };
  choose("benchmark", 0);
  for (const [at, id] of ["side-a", "side-b"].entries()) {
    byId(id).replaceChildren(...cellsShown().map(([number, cell]) => new Option(`${"AB"[at]}: ${cell.column}`, number)));
    choose(id, at);
  }
  choose("agreement", 0);
  const tasks = tasksOf.get(byId("benchmark").value) ?? [];
  const [lost, gained] = ["lost", "gained"].map((kind) => tasks.filter(AGREEMENTS[kind][1]).length);
  taskView.shown = tasks.filter(AGREEMENTS[byId("agreement").value][1]);
  byId("task-count").textContent = `${count(taskView.shown.length)} of ${count(tasks.length)}; B lost ${count(lost)} and gained ${count(gained)}`;
  showTaskPage(0);
}

function showTaskPage(page) {
  const pages = Math.max(1, Math.ceil(taskView.shown.length / PAGE_SIZE));
  const heads = cellsShown().map(([, cell]) => el("th", el(`span.key.c${cell.colour}`, cell.column)));
  taskView.page = page;
  byId("grid").replaceChildren(
    el("thead", el("tr", el("th", "Task"), el("th", "Key"), heads)),
    el("tbody", taskView.shown.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map(taskLine)),
  );
  byId("task-page").textContent = taskView.shown.length ? `Page ${count(page + 1)} of ${count(pages)}` : "No task matches.";
  byId("task-previous").disabled = page === 0;
  byId("task-next").disabled = page === pages - 1;
}

function taskLine(task) {
  const [first] = attemptsAt(task);
  const marks = (attempts = []) => [
    attempts.map((row) => badge(row.outcome, MARKS[row.outcome])),
    attempts.length === 1 && attempts[0].outcome === "wrong" && el("small", " ", attempts[0].predicted?.slice(0, 24)),
    attempts.some((row) => row.flags.includes("cause:tool_failed")) && el("small.alert", " tool failed"),
  ];
  const cells = cellsShown().map(([number]) => el("td", marks(task.get(number))));
  const element = el("tr", el("td", el("button.link", first.id)), el("td", first.expected?.slice(0, 24)), cells);
  element.onclick = () => go({ pair: first.id });
  return element;
}

async function openPair(id) {
  const task = tasksOf.get(byId("benchmark").value)?.find((each) => attemptsAt(each)[0].id === id);
  if (!task) return byId("pair").close();
  const attempts = sides().map((number) => task.get(number)?.[0]);
  const details = await Promise.all(attempts.map((row) => row && detailsOf(row)));
  const column = (row, at) =>
    el(
      "div",
      el("h3", report.cells[sides()[at]].column),
      row ? [verdict(row, details[at]), conversations(details[at].steps), prose(details[at].reply)] : el("i.quiet", "No attempt."),
    );
  const asked = details.find(Boolean);
  byId("pair-title").textContent = id;
  byId("pair-body").replaceChildren(el("div", asked && prompt(asked), el("div.two", attempts.map(column))));
  if (!byId("pair").open) byId("pair").showModal();
}

addOptions("benchmark", [...tasksOf.keys()].map((title) => [title, title]));
addOptions("agreement", Object.entries(AGREEMENTS).map(([name, [label]]) => [name, label]));
for (const id of TASK_FILTERS) byId(id).oninput = () => go({ [id]: byId(id).value });
byId("task-previous").onclick = () => showTaskPage(taskView.page - 1);
byId("task-next").onclick = () => showTaskPage(taskView.page + 1);
byId("pair-close").onclick = () => byId("pair").close();
byId("pair").onclose = () => inAddress().pair && go({ pair: "" }, "replaceState");
