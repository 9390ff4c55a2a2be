// One row in full: its verdict, prompt, steps, reply and proof.
"use strict";

const LABELS = { no_answer: "no answer", partial: "partial credit", second_try: "second try", must_pass: "must pass", "cause:tool_failed": "a tool failed" };
const TONES = { passed: "correct", exact: "correct", failed: "wrong", missing: "wrong", transformed: "error", second_try: "error", added: "correct", removed: "wrong" };
const LONG_STEP = 4000;

function badge(name, label = LABELS[name] ?? name) {
  const tone = ["correct", "wrong", "error"].includes(name) ? name : TONES[name];
  return el(typeof tone === "string" ? `span.badge.${tone}` : "span.badge", String(label));
}

/** A row's outcome, or its score if that is neither 0 nor 1. */
const outcomeBadge = (row) => (row.flags.includes("partial") ? badge(row.outcome === "correct" ? "correct" : "partial", figure(row.score)) : badge(row.outcome));

function link(text, address) {
  return address ? Object.assign(el("a", text), { href: address }) : text;
}

function section(title, ...content) {
  const shown = content.flat(Infinity).filter(Boolean);
  return shown.length ? el("section", el("h3", title), shown) : null;
}

/** A part that is built only when it is opened. */
function folded(title, build, open = false) {
  const details = el("details", el("summary", title));
  const fill = () => details.children.length === 1 && details.append(el("div", build()));
  details.addEventListener("toggle", fill);
  if (open) {
    fill();
    details.open = true;
  }
  return details;
}

function grid(heads, body) {
  if (!body.length) return null;
  const head = heads && el("thead", el("tr", heads.map((name) => el("th", name))));
  const lines = body.map((cells) => el("tr", cells.map((cell) => el("td", cell))));
  return el("div.card.scroll", el("table", head, el("tbody", lines)));
}

function picture(number, caption) {
  const absent = el("span.absent", "This image is not in the page or in the run's folder.");
  if (number == null) return el("figure.picture", absent, el("figcaption", caption));
  const image = el("img");
  image.alt = "An image of this attempt";
  const button = el("button", image);
  button.title = "Enlarge";
  image.onerror = () => button.replaceWith(absent);
  carried(`image-${number}`).then((url) => (image.src = url ?? report.originals[number]));
  button.onclick = () => enlarge(image.src, report.originals[number]);
  return el("figure.picture", button, el("figcaption", caption));
}

function enlarge(preview, original) {
  const image = el("img");
  image.alt = "The image, enlarged";
  image.src = preview;
  // The page may hold a reduced copy. The original takes its place if the run is still there.
  const full = new Image();
  full.onload = () => (image.src = full.src);
  full.src = original;
  byId("zoom").replaceChildren(image);
  byId("zoom").showModal();
}

function verdict(row, details) {
  const value = (label, text, otherwise) =>
    el("div", el("small.quiet", label), el("div.prose", text ? answer(text) : el("i.quiet", otherwise)));
  const { error } = details;
  const failed = Object.entries(details.gates).filter(([, gate]) => gate.status === "failed");
  const how = [details.scorer, details.verdict.method, details.more.metadata.failure_reason];
  return el(
    `div.verdict.${row.outcome}`,
    el("p", row.outcome === "error" ? badge("error", details.status) : outcomeBadge(row), flagBadges(row)),
    el("div.answers", value("Answer", details.predicted, row.outcome === "error" ? "not scored" : "none"), value("Expected", details.expected, "none")),
    details.accepted.length > 0 && el("p", el("span.quiet", "Also accepted: "), details.accepted.join("; ")),
    el("p", Object.entries(details.metrics).map(([name, number]) => el("span.pair", el("span.quiet", name), " ", figure(number)))),
    details.reason && details.reason !== error?.error && el("p.prose", details.reason),
    error && el("p.prose", error.error),
    failed
      .filter(([, gate]) => !error?.error.includes(gate.message))
      .map(([name, gate]) => el("p.prose", el("b", name, ": "), gate.message)),
    error?.response_body && folded("The response's body", () => el("pre", error.response_body)),
    el("small.quiet", [...new Set(how.filter(Boolean))].join(" · ")),
  );
}

const flagBadges = (row) =>
  row.flags.filter((flag) => flag in LABELS || !flag.includes(":")).map((flag) => [" ", badge(flag)]);

function siblings(row) {
  const same = rows.filter((other) => other.id === row.id && other.cell.title === row.cell.title);
  if (same.length < 2) return null;
  return el(
    "div.siblings",
    same.map((other) => {
      const sample = other.cell.samples > 1 ? ` #${other.sample}` : "";
      const mark = MARKS[other.outcome] ?? "?";
      const button = el("button", badge(other.outcome, mark), " ", other.cell.column, sample);
      button.setAttribute("aria-pressed", other === row);
      button.onclick = () => openRow(other, true);
      return button;
    }),
  );
}

function prompt(details) {
  const turn = ([role, content]) => el("li", el("small.quiet", role), prose(content));
  const unseen = details.options.some((option) => !details.problem.includes(option));
  const option = (text, index) => `(${String.fromCharCode(65 + index)}) ${text}`;
  return section(
    "Prompt",
    details.system && folded("System prompt", () => prose(details.system)),
    details.earlier.length && folded(`Earlier turns: ${details.earlier.length}`, () => el("ol.steps", details.earlier.map(turn))),
    details.proof.length && el("div.pictures", details.proof.map((entry) => picture(entry.image, entry.name))),
    details.problem && prose(details.problem),
    unseen && folded("The options, as the scorer has them", () => prose(details.options.map(option).join("\n"))),
  );
}

function step(found, position) {
  const { type, role, content } = found;
  const isPrompt = position === 0 && role === "user";
  const titles = { reasoning: "Reasoning", tool_call: "Tool call", tool_result: "Tool result" };
  const title = [
    titles[type] ?? (isPrompt ? "The prompt, as the harness put it" : role === "user" ? "User" : "Assistant"),
    found.tool && [" ", el("code", found.tool)],
    found.failed && [" ", badge("failed")],
    content.length > LONG_STEP && el("small.quiet", ` ${count(content.length)} characters`),
  ];
  const argument = ([name, value]) =>
    el("div.argument", el("span.quiet", name), el("pre", typeof value === "string" ? value : JSON.stringify(value)));
  const build = () => [
    Object.entries(found.arguments).map(argument),
    content && (type.startsWith("tool") ? el("pre", content) : prose(content)),
    found.images.length > 0 && el("div.pictures", found.images.map((number) => picture(number))),
  ];
  const open = !isPrompt && (content.length <= LONG_STEP || found.images.length > 0);
  return el(`li.${type}`, folded(title, build, open));
}

/** The steps, under a heading for each conversation where there are several. */
function conversations(steps) {
  const talks = [...Map.groupBy(steps, (each) => each.conversation).values()];
  const title = (talk, at) => el("h4", `Conversation ${at + 1}, with `, talk.find((each) => each.model)?.model ?? "the evaluated model");
  const several = talks.length > 1 || steps.some((each) => each.model);
  return talks.map((talk, at) => [several && title(talk, at), el("ol.steps", talk.map((each, position) => step(each, several ? -1 : position)))]);
}

function check({ found, output, files }) {
  const facts = { reward: found.reward ?? "none", ...found.rewards, "exit code": found.exit_code ?? "none", seconds: figure(found.seconds) };
  const change = ({ path, change, size }, at) => {
    const [address, content] = files[at];
    const title = [badge(change), " ", el("code", path), change !== "removed" && el("small.quiet", ` ${count(size ?? 0)} bytes`)];
    return address ? folded(title, () => [content && el("pre", content), link("The saved file", address)]) : el("p", title);
  };
  return [
    el("p", Object.entries(facts).map(([name, value]) => el("span.pair", el("span.quiet", name), ` ${value}`))),
    found.command && el("pre", `$ ${found.command}`),
    found.output ? el("pre.output", found.output) : el("p.quiet", "The check printed nothing."),
    output && el("p", link("All of its output", output)),
    el("h4", `Files that changed: ${count(found.changes.length + found.changes_left_out)}`),
    found.changes.map(change),
    found.changes_left_out > 0 && el("p.quiet", `${count(found.changes_left_out)} more are not listed.`),
  ];
}

function earlierAttempts(list) {
  const line = ([status, score, reason, answered, address], at) => [
    link(`Attempt ${at + 1}`, address),
    score == null ? badge("error", status) : `scored ${figure(score)}`,
    reason,
    answered ? "The model had answered." : "It does not count as a try.",
  ];
  return grid(null, list.map(line));
}

/** Each true or false field gets a line with the fields named after it. With a weight below 0, true is bad. */
function checkpoint(found) {
  const fields = Object.entries(Object(found)).filter(([, value]) => value != null && value !== "");
  const verdicts = fields.filter(([, value]) => typeof value === "boolean");
  const owner = (name) => verdicts.find(([verdict]) => name === verdict || name.startsWith(`${verdict}_`))?.[0];
  const pairs = (verdict) =>
    fields
      .filter(([name]) => owner(name) === verdict && name !== verdict)
      .map(([name, value]) => el("span.pair", el("span.quiet", verdict ? name.slice(verdict.length + 1) : name), " ", plain(value)));
  const line = ([name, holds]) => el("p", badge(holds !== found.weight < 0 ? "correct" : "wrong", `${name}: ${holds ? "yes" : "no"}`), " ", pairs(name));
  return el("div.card.entry", el("p", pairs(undefined)), verdicts.map(line));
}

function proof(entries) {
  const size = (value) => (Array.isArray(value) ? value.join(" × ") : value);
  const meaning = (entry) =>
    ({
      exact: "The provider got these very bytes.",
      transformed: `${size(entry.size)} arrived as ${size(entry.sent_size)}: ${entry.change ?? "re-encoded"}.`,
      missing: entry.reached_provider
        ? "An earlier request held it, but not the last one."
        : "No request that the provider accepted held it.",
    })[entry.status];
  const line = (entry) =>
    el("div.card.entry", el("p", badge(entry.status), " ", el("b", entry.name), " ", meaning(entry)), el("small.quiet", `sha256 ${entry.sha256}`));
  const sent = entries.filter((entry) => entry.sent != null);
  return [
    entries.map(line),
    sent.length && el("div.pictures", sent.map((entry) => picture(entry.sent, `${entry.name}, as sent`))),
  ];
}

function requests(list) {
  const heads = ["Call", "From", "Ended with", "Images", "Tokens in", "Tokens out", "Seconds"];
  const line = ([call, helper, reused, http, fault, message, finish, images, ...numbers]) => [
    call,
    [helper && [el("code", helper), " "], reused ? [badge("reused"), ` from ${reused}`] : http && `HTTP ${http}`],
    ...[fault ? [badge("error", fault), " ", message] : finish, images],
    ...numbers.map(count),
  ];
  return list.length && folded(`Requests to the provider: ${list.length}`, () => grid(heads, list.map(line)));
}

function connections(list) {
  const line = (each) => [each.phase, `${each.host}:${each.port}`, [each.allowed ? badge("allowed") : badge("wrong", "refused"), " ", each.problem], count(each.sent), count(each.received)];
  return list.length && folded(`Through the proxy: ${count(list.length)}`, () => grid(["Phase", "Host", "", "Bytes sent", "Received"], list.map(line)), list.length < 20);
}

function body(row, details) {
  const { checkpoints: list, criteria, ...findings } = details.verdict;
  const gate = ([name, { status, message }]) => [name, badge(status), message];
  const judged = (call) => folded(call.model, () => [call.error && el("p.alert", call.error), prose(call.reply)]);
  return [
    siblings(row),
    verdict(row, details),
    section("Earlier attempts", earlierAttempts(details.tries)),
    prompt(details),
    section("Reasoning and tools", conversations(details.steps)),
    section("Reply", details.reply ? prose(details.reply) : el("i.quiet", "The reply has no text.")),
    section("Check", details.check && check(details.check)),
    section("Criteria", Array.isArray(criteria) && criteria.map(checkpoint)),
    section("Checkpoints", Array.isArray(list) && list.map(checkpoint)),
    section("Judge", details.judge.map(judged)),
    section("Connections", connections(details.connections)),
    section("Image proof", proof(details.proof)),
    section("Gates", grid(null, Object.entries(details.gates).filter(([, { status }]) => status !== "not_applicable").map(gate))),
    section(
      "Record",
      requests(details.requests),
      folded("Metadata", () => el("pre", plain({ score_metadata: findings, finish_reason: details.finish, ...details.more }))),
      el("p", "In the run's folder: ", link(details.file, `${row.cell.tasks}/${encodeURIComponent(details.file)}`)),
    ),
  ];
}

const headingsOf = (box) => [...box.querySelectorAll("section > h3")];
const below = (element, box) => element.getBoundingClientRect().top - box.getBoundingClientRect().top;

function placeIn(box) {
  const heading = headingsOf(box).findLast((each) => below(each, box) <= 1);
  return { title: heading?.textContent, past: heading ? -below(heading, box) : box.scrollTop };
}

function returnTo({ title, past }, box) {
  const heading = headingsOf(box).find((each) => each.textContent === title);
  box.scrollTop = heading ? below(heading, box) + Math.min(past, heading.parentNode.offsetHeight - 40) : past;
}

let openedRow = null;

/** Shows a row. With `samePlace` it stays at the section that was being read. */
async function openRow(row, samePlace = false) {
  const place = samePlace && placeIn(byId("details-body"));
  openedRow = row;
  let content;
  try {
    content = body(row, await detailsOf(row));
  } catch (error) {
    content = el("p.notice", `This row cannot be shown. ${error.message}`);
  }
  if (openedRow !== row) return;
  const sample = row.cell.samples > 1 ? `, sample ${row.sample}` : "";
  const where = [row.cell.name + sample, ...row.groups].join(" · ");
  byId("details-title").replaceChildren(row.id, el("small", where));
  byId("details-body").replaceChildren(el("div", content));
  if (!byId("details").open) byId("details").showModal();
  byId("details-body").scrollTop = 0;
  if (place) returnTo(place, byId("details-body"));
  // So that the keys which scroll act on the row. The tick box keeps the focus to be pressed again.
  if (document.activeElement !== byId("raw")) byId("details-body").focus();
  rememberRow(row);
}

byId("raw").onchange = () => openRow(openedRow, true);
byId("close").onclick = () => byId("details").close();
byId("zoom").onclick = () => byId("zoom").close();
byId("details").onmousedown = (event) => event.target === byId("details") && byId("details").close();
