"""Cutting LaTeX, Unicode and plain text into the same tokens."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

from . import vocabulary as v
from .tree import Unreadable

MAX_CHARACTERS = 4000
MAX_TOKENS = 1000
MAX_DEPTH = 30


class Lexeme(NamedTuple):
    kind: Literal["number", "symbol", "function", "word", "mark", "domain"]
    text: str


Tokens = Sequence[Lexeme]
OPENERS = frozenset(["(", "[", "{", "\\{", "⌊", "⌈"])
CLOSERS = frozenset([")", "]", "}", "\\}", "⌋", "⌉"])

_SUPERSCRIPT = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿᵏ]+")
_SUBSCRIPT = re.compile("[₀-₉ₙᵢⱼₖ]+")
_VULGAR = re.compile("[¼½¾⅐-⅞]")
_GROUPED = re.compile(
    r"(?<![\d.^_])[1-9]\d{0,2}(?:(?:\s?\{,\s?\}|,\\!|\\[,; ]|[ ~'])\s?\d{3})+(?![\d^])"
)
_COMMAS = re.compile(r"(?<![\d.^_])(?<!\d,)[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
_REPEATING = re.compile(r"(\d*)\.(\d*)\\(?:overline|bar|dot)\s*(?:\{(\d+)\}|(\d))")
_TRAILING_OFF = re.compile(r"(\d\.\d{0,6}?)(\d{1,6}?)\2{2,}\s*(?:\\[lc]?dots\b|\.\.\.)")
_PART = re.compile(r"(?:^\s*|(?<=[\s,;]))(?:\\text\{\s*)?\(([a-d])\)(?:\s*\}| )")
_BRACKETED_ARRAY = re.compile(
    r"(?:\\left)?[(\[]\s*\\begin\{(?:array|matrix)\}(?:\{[lcr|]+\})?(.*?)\\end\{(?:array|matrix)\}"
    r"\s*(?:\\right)?[)\]]",
    re.DOTALL,
)
_MATRIX = re.compile(
    r"\\begin\{[pb]matrix\}(.*?)\\end\{[pb]matrix\}|\[([^\[\];]+,[^\[\];]+;[^\[\]]+)\]", re.DOTALL
)
_PIECE = re.compile(
    r"(?P<number>\d+(?:\.\d+)?(?:[eE][+-]?\d{1,4}(?![\d^]))?|(?<![.\w])\.\d+)"
    r"|\\(?P<edge>begin|end)\s*\{(?P<environment>\w+)\*?\}(?:\{[lcr|@{} ]+\})?"
    r"|\\(?:mathbb|Bbb)\s*\{?\s*(?P<domain>[RZNQCP])\s*\}?|\\(?P<short>[RZNQ])\b"
    r"|\\(?P<command>[A-Za-z]+)|(?P<letters>[^\W\d_]+)"
    r"|(?P<other>\\.|\.\.\.+|<=|>=|=>|\*\*|\S|\n)",
    re.DOTALL,
)
_REWRITES = [(re.compile(pattern), text) for pattern, text in v.REWRITES]


def mark(text: str) -> Lexeme:
    return Lexeme("mark", text)


def word(text: str) -> Lexeme:
    return Lexeme("word", text)


def tokenise(text: str, *, thousands: bool = False) -> list[Lexeme]:
    """With `thousands`, `1,234` is one number wherever it can be."""
    if len(text) > MAX_CHARACTERS:
        raise Unreadable(f"it is longer than {MAX_CHARACTERS} characters")
    tokens = _tidy(list(_scan(_normalise(text, thousands))))
    if len(tokens) > MAX_TOKENS:
        raise Unreadable(f"it has more than {MAX_TOKENS} parts")
    depth = 0
    for token in tokens:
        depth += (token.text in OPENERS) - (token.text in CLOSERS)
        if depth > MAX_DEPTH:
            raise Unreadable(f"it is nested more than {MAX_DEPTH} deep")
    return tokens


def _normalise(text: str, thousands: bool) -> str:
    if not re.search(r"(?<!\\)\\[A-Za-z]{2}", text):  # It was escaped once too often.
        text = re.sub(r"\\\\(?=[A-Za-z]{2}|[{}()])", r"\\", text)
    if _PART.match(text) and len(_PART.findall(text)) > 1:
        text = _PART.sub(r", \1_0 = ", text)
    text = _BRACKETED_ARRAY.sub(r"\\begin{pmatrix}\1\\end{pmatrix}", text)
    text = _MATRIX.sub(_rows, text)
    text = _SUPERSCRIPT.sub(lambda m: f"^{{{m[0]}}}", text)
    text = _SUBSCRIPT.sub(lambda m: f"_{{{m[0]}}}", text)
    text = _VULGAR.sub(lambda m: "\\frac{" + _plain(m[0]).replace("⁄", "}{") + "}", text)
    text = _plain(text.translate(v.UNICODE)).translate(v.UNICODE)
    text = _GROUPED.sub(lambda m: re.sub(r"\D", "", m[0]), text)
    if thousands:
        text = _COMMAS.sub(_joined, text)
    text = _REPEATING.sub(_repeating, _TRAILING_OFF.sub(r"\1\\overline{\2}", text))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _rows(matrix: re.Match[str]) -> str:
    """A matrix as a tuple of rows, or a vector as a tuple of numbers."""
    rows = [row.strip() for row in re.split(r"\\\\|;", matrix[1] or matrix[2]) if row.strip()]
    return "(" + ",".join(f"({row.replace('&', ',')})" for row in rows) + ")"


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _joined(match: re.Match[str]) -> str:
    before, after = match.string[: match.start()].rstrip(), match.string[match.end() :].lstrip()
    alone_in_brackets = before.endswith(("(", "[", "\\{")) and not after.startswith(",")
    return match[0] if alone_in_brackets else match[0].replace(",", "")


def _repeating(match: re.Match[str]) -> str:
    whole, fixed, cycle = match[1] or "0", match[2], match[3] or match[4]
    value = (int(whole + fixed) + Fraction(int(cycle), 10 ** len(cycle) - 1)) / 10 ** len(fixed)
    return f"{{{value.numerator}/{value.denominator}}}"


def _scan(text: str) -> Iterator[Lexeme]:
    braces: list[str] = []  # For each open brace: "group", or the "text" or "font" that it wraps.
    wrapper, in_cases = "", False
    for piece in _PIECE.finditer(text):
        found, command = piece[0], piece["command"]
        pending, wrapper = wrapper, ""
        if piece["number"]:
            yield Lexeme("number", found)
        elif piece["edge"]:
            in_cases = piece["edge"] == "begin" and piece["environment"].endswith("cases")
            if piece["environment"] == "vmatrix":
                raise Unreadable("it holds a determinant")
        elif name := piece["domain"] or piece["short"]:
            yield Lexeme("domain", name)
        elif command in v.TEXT_COMMANDS or command in v.FONT_COMMANDS:
            wrapper = "text" if command in v.TEXT_COMMANDS else "font"
        elif command in ("min", "max") and re.match(r"[\s}]*[:=]", text[piece.end() :]):
            yield word(command)
        elif command:
            yield from _command(command)
        elif piece["letters"]:
            yield from _letters(piece, "text" in braces)
        elif found == "{":
            braces.append(pending or "group")
            if not pending:
                yield mark("{")
        elif found == "}":
            if not braces or braces.pop() == "group":
                yield mark("}")
        elif found == "&":
            if in_cases:
                yield word("if")
        elif spelled := v.MARKS.get(found, found):
            yield mark(spelled)


def _command(name: str) -> Iterator[Lexeme]:
    if name in v.GREEK:
        yield Lexeme("symbol", v.GREEK[name])
    elif name in v.FUNCTIONS:
        yield Lexeme("function", v.FUNCTIONS[name])
    elif name in v.WORD_COMMANDS:
        yield word(v.WORD_COMMANDS[name])
    elif spelled := v.COMMANDS.get(name, "\\" + name):
        yield mark(spelled)


def _letters(piece: re.Match[str], in_text: bool) -> Iterator[Lexeme]:
    run, lower = piece[0], piece[0].lower()
    before = piece.string[max(0, piece.start() - 1) : piece.start()]
    after = piece.string[piece.end() : piece.end() + 30]
    in_formula = bool(re.fullmatch(r"[\d+*/^=_)-]", before) or re.match(r"[+*/^=_(-]", after))
    if len(run) == 1 and run.isascii():
        following = re.match(r"(?:\s|\\text\{)+([A-Za-z][a-z]{2,})", after)
        article = lower == "a" and following and following[1] not in v.AFTER_A_VARIABLE
        article = article and (in_text or not after.lstrip().startswith("\\text"))
        in_formula &= not (in_text and before in ("{", "("))
        is_unit = in_text and _is_unit(piece)
        yield word(lower) if (article and not in_formula) or is_unit else Lexeme("symbol", run)
    elif lower in v.FUNCTIONS and not re.match(
        r"\s+(?:function|of|and|is|value)\b|[\s}]*[,:=]", after
    ):
        yield Lexeme("function", v.FUNCTIONS[lower])
    elif run in v.GREEK:
        yield Lexeme("symbol", v.GREEK[run])
    elif lower in v.SPELLED:
        yield from _scan(v.SPELLED[lower])
    elif _is_word(run, in_text, in_formula, before):
        yield word(lower)
    else:
        yield from (Lexeme("symbol", letter) for letter in run)


def _is_unit(piece: re.Match[str]) -> bool:
    """An upright letter that ends a value, as in 5 m. Most need a space to be told from 5N."""
    before = piece.string[max(0, piece.start() - 16) : piece.start()]
    if not re.match(
        r"(?:/[a-z]+)?\s*\}\s*(?:[\^/,]|\\cdot\s*\\(?:text|mathrm)|[$.]*$)",
        piece.string[piece.end() :],
    ):
        return False
    spaced = re.search(r"(?:\{[ ~]|(?:\\[ ,;]|[~°/])\s*\\\w+\{)$", before)
    return piece[0] in (
        "msghdLNJWVKCFA" if spaced else "msg" if before.endswith(("{", " ", "/")) else ""
    )


def _is_word(run: str, in_text: bool, in_formula: bool, before: str) -> bool:
    if not run.isascii() or run.lower() in ("min", "max"):
        return True
    if run.lower() in v.KNOWN_WORDS:
        return in_text or len(run) > 2 or not (in_formula or run.isupper() or before == "{")
    if run.isupper():
        return False
    if in_text:
        return len(run) > 3 or not in_formula
    return len(run) > 3 and bool(re.search("[aeiou]", run)) and list(run) != sorted(run)


def _tidy(tokens: list[Lexeme]) -> list[Lexeme]:
    """Join phrases into single tokens, and drop punctuation that carries no meaning."""
    tidy: list[Lexeme] = []
    position = 0
    while position < len(tokens):
        token, length = tokens[position], 1
        if token.kind == "word":
            for span in range(6, 0, -1):
                phrase = " ".join(t.text for t in tokens[position : position + span])
                if phrase in v.PHRASES:
                    meaning, length = v.PHRASES[phrase], span
                    token = word(meaning) if meaning.isalpha() else mark(meaning)
                    break
        position += length
        if token.text == "." and tidy and position < len(tokens):
            token = mark(";")
        if token.text == "if" and tidy[-2:] and tidy[-1].text == ",":
            tidy.pop()
        tidy.append(token)
    while tidy and tidy[-1].text in (".", ",", ";", "gap"):
        tidy.pop()
    return tidy


def outside_brackets(tokens: Tokens) -> Iterator[tuple[int, Lexeme]]:
    """The tokens that no bracket encloses, with the outermost brackets themselves."""
    depth = 0
    for position, token in enumerate(tokens):
        depth -= token.text in CLOSERS
        if depth == 0:
            yield position, token
        depth += token.text in OPENERS


def find(tokens: Tokens, texts: Collection[str]) -> list[int]:
    return [position for position, token in outside_brackets(tokens) if token.text in texts]


def split(tokens: Tokens, texts: Collection[str]) -> list[Tokens]:
    cuts = [-1, *find(tokens, texts), len(tokens)]
    return [tokens[cuts[i] + 1 : cuts[i + 1]] for i in range(len(cuts) - 1)]


def enclosed(tokens: Tokens) -> bool:
    """Whether one pair of brackets encloses everything."""
    outer = [position for position, _ in outside_brackets(tokens)]
    return len(tokens) > 1 and outer == [0, len(tokens) - 1] and tokens[0].text in OPENERS


def spell(tokens: Tokens) -> str:
    return "".join(token.text for token in tokens)
