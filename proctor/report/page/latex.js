// Finding the LaTeX in a model's text. Markdown would take its backslashes and underscores apart.
"use strict";

const MOST_FORMULAS = 3000;

// Every repeat is bounded, so that an unclosed delimiter cannot make a long reply slow.
const LATEX = new RegExp(
  [
    /(?<code>```[^]{0,20000}?```|`[^`\n]{1,300}`|\\\$)/,
    /\$\$(?<display>[^]{1,3000}?)\$\$|\\\[(?<bracket>(?:[^\\]|\\[^[\]]){1,3000})\\\]/,
    /(?<environment>\\begin\{(?<name>(?:align|equation|gather|array|cases|.?matrix)\w{0,4}\*?)\}[^]{1,3000}?\\end\{\k<name>\})/,
    /\\\((?<paren>(?:[^\\]|\\[^()]){1,1000})\\\)/,
    /\$(?<inline>(?:[^$\n\\]|\\[^]|\n(?!\s*\n)){1,1000})\$/,
    /(?<boxed>\\boxed\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}\}){0,400}\})/,
    /\\(?<stress>emph|textit|textbf)\{(?<stressed>(?:[^{}\n]|\{[^{}\n]{0,50}\}){1,200})\}/,
    // Not emphasis, whatever Markdown says: 2*3*4, x**2 and __init__.
    /(?<literal>(?<=[\w)])(?:\*(?=[\w(])|\*\*(?=\d))|\b__\w{1,40}__\b)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

/** Whether the text between two dollar signs is a formula. In "$5 and $6" it is not. */
function isFormula(inside, after) {
  const amount = /^ ?\d[\d,.]*(?![\d,.]| *$)/.test(inside);
  // No formula runs on into the next item of a list.
  if (/\n\s*(?:\(?[A-Z\d]{1,2}[.)]|[-*•]) /.test(inside) && !inside.includes("\\")) return false;
  if (inside.startsWith("\\") || (/\\(?:times|cdot|frac|sqrt)\b/.test(inside) && !/\s$|[a-z]{3,} [a-z]{3}/.test(inside.replace(/\\\w+/g, "#")) && !/^\d/.test(after))) return true;
  if (/^\d/.test(after) || (amount && /^ \d/.test(after) && /\s$/.test(inside) && !inside.includes("\\"))) return false;
  if (!/^\s|\s$|\n/.test(inside) && !amount) return true;
  const bare = inside.replace(/\\(?:text|math|operatorname)\w*\{[^{}]*\}|\\[a-zA-Z]+/g, "#");
  return /\S/.test(inside) && !/\b[a-z]{2,}[,.]? +[a-z]{2,}\b|\*\*|^[\d,.]+ [a-z]{2}/i.test(bare);
}

/** Splits a text into strings, and `{source, ...}` for each piece that is not Markdown's. */
function splitLatex(text) {
  const pattern = new RegExp(LATEX);
  const pieces = [];
  let done = 0;
  for (let match; pieces.length < 2 * MOST_FORMULAS && (match = pattern.exec(text)); ) {
    const end = pattern.lastIndex;
    if (match.groups.inline && !isFormula(match.groups.inline, text.slice(end, end + 2))) {
      pattern.lastIndex = match.index + 1;
    } else if (!match.groups.code) {
      pieces.push(text.slice(done, match.index), { ...match.groups, source: match[0] });
      done = end;
    }
  }
  return [...pieces, text.slice(done)];
}

/** LaTeX's lists and centred text as Markdown's lists and paragraphs. */
function withMarkdownLists(text) {
  const open = [];
  const parts = /\s*\\(?:(begin|end)\{(itemize|enumerate|center)\}(?:\[[^\]\n]{0,40}\])?|item\b(?:\[([^\]\n]{0,40})\])?)[ \t]*\n?/g;
  if (!/\\begin\{(itemize|enumerate|center)\}/.test(text)) return text;
  return text.replace(parts, (source, edge, kind, label) => {
    if (edge === "begin") open.push({ kind, items: 0 });
    else if (edge === "end") open.pop();
    if (edge) return open.length ? "" : "\n\n";
    const list = open.at(-1);
    if (!list) return source;
    const marker = list.kind === "enumerate" && !label ? `${++list.items}.` : "-";
    return `\n${"    ".repeat(open.length - 1)}${marker} ${label ? `${label} ` : ""}`;
  });
}

/** LaTeX as MathML, or `source` as it is if it does not parse. */
function formula(latex, source, displayMode = false) {
  const holder = el(displayMode ? "div.formula" : "span.formula");
  try {
    const limits = { trust: false, throwOnError: true, maxSize: [10, 100], maxExpand: 200 };
    temml.render(latex, holder, { displayMode, ...limits });
  } catch {
    return source;
  }
  // \ref makes a link and \label an id, and neither is the model's to make.
  for (const node of holder.querySelectorAll("[href], [id]")) {
    node.removeAttribute("href");
    node.removeAttribute("id");
  }
  holder.title = latex;
  return holder;
}
