// The data that the page carries: an index of rows, their packed details, and images.
"use strict";

const report = JSON.parse(byId("index").textContent);

const rows = report.rows.map((values, number) => {
  const [cell, id, sample, outcome, question, predicted, expected, reason, groups, ...rest] = values;
  const [flags, tokens, seconds, entropy, score, causes] = rest;
  const text = (index) => report.texts[index];
  return {
    ...{ number, id, sample, outcome, predicted, expected, flags, tokens, seconds, entropy, score },
    cell: report.cells[cell],
    cellNumber: cell,
    question: text(question),
    reason: text(reason),
    causes: text(causes),
    groups: groups.map(text),
  };
});

// Details and images follow this script in the file, so the browser may still be reading them.
const wholePage = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

async function carried(id) {
  if (!byId(id)?.nextSibling) await wholePage;
  return byId(id)?.textContent;
}

const received = new Map();

/** Called by each file in the folder beside a very large page. */
function receiveChunk(number, packed) {
  received.set(number, packed);
}

function fromFolder(number) {
  return new Promise((resolve, reject) => {
    if (!report.folder) throw new Error("This file is cut short. Write the report again.");
    const script = el("script");
    script.src = `${report.folder}/${number}.js`;
    script.onload = script.onerror = () => {
      const packed = received.get(number);
      received.delete(number);
      script.remove();
      if (packed) resolve(packed);
      else reject(new Error(`Keep the folder ${decodeURI(report.folder)} beside this page.`));
    };
    document.head.append(script);
  });
}

async function unpack(number) {
  const binary = atob((await carried(`chunk-${number}`)) ?? (await fromFolder(number)));
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

let latestChunk = {};

async function detailsOf(row) {
  const number = report.chunkStarts.findLastIndex((start) => start <= row.number);
  if (latestChunk.number !== number) latestChunk = { number, details: unpack(number) };
  return (await latestChunk.details)[row.number - report.chunkStarts[number]];
}

/** The numbers of the rows whose whole text holds every word, or null once `wanted()` is false. */
async function searchDetails(words, wanted) {
  const found = new Set();
  for (const [number, start] of report.chunkStarts.entries()) {
    const chunk = await unpack(number);
    if (!wanted(number / report.chunkStarts.length)) return null;
    chunk.forEach((details, offset) => {
      const steps = details.steps.map((s) => `${s.tool} ${s.content} ${plain(s.arguments)}`);
      const text = [details.problem, details.reply, details.check?.found.output, ...steps].join("\n").toLowerCase();
      const brief = searchable(rows[start + offset]);
      if (words.every((word) => text.includes(word) || brief.includes(word))) {
        found.add(start + offset);
      }
    });
  }
  return found;
}

function searchable(row) {
  row.text ??= [row.id, row.cell.name, row.cell.model, row.question, row.predicted, row.expected, row.reason, row.causes, ...row.groups, ...row.flags]
    .join("\n")
    .toLowerCase();
  return row.text;
}
