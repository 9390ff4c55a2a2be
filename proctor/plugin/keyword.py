"""Telling, before a benchmark is loaded, whether `-k` could select any of its rows."""

import ast
import difflib
import itertools
import re
from collections.abc import Collection, Iterable, Mapping

_WORD = re.compile(r"[\w:+\-.\[\]\\/]+")
_MOST_UNKNOWNS = 10


def could_select(
    expression: str, names: Iterable[str], benchmark: str, others: Iterable[str]
) -> bool:
    """`names` are the keywords that all the rows share. In doubt, the answer is yes.

    A word that is none of those might still be in a row's id. But when the expression names
    other benchmarks and not this one, those words are taken to be in none of its ids.
    """
    words = [w for w in dict.fromkeys(_WORD.findall(expression)) if w not in ("and", "or", "not")]
    keywords = [name.lower() for name in names]
    values = {word: True for word in words if any(word.lower() in name for name in keywords)}
    if not any(_names(word, benchmark) for word in words):
        others = [other for other in others if other != benchmark]
        values = {w: False for w in words if any(_names(w, other) for other in others)} | values
    unknown = [word for word in words if word not in values]
    if not words or len(unknown) > _MOST_UNKNOWNS:
        return True
    numbered = _WORD.sub(lambda m: f"w{words.index(m[0])}" if m[0] in words else m[0], expression)
    try:
        tree = ast.parse(numbered.strip(), mode="eval").body
        for guess in itertools.product((True, False), repeat=len(unknown)):
            truth = values | dict(zip(unknown, guess, strict=True))
            if _holds(tree, {f"w{n}": truth[word] for n, word in enumerate(words)}):
                return True
    except (SyntaxError, ValueError):
        return False  # pytest reports the mistake, and nothing should be downloaded first.
    return False


def misspelt(expression: str, benchmarks: Collection[str]) -> dict[str, str]:
    """The words that name no benchmark but nearly do, each with the name that it is near."""
    names = [name.lower() for name in benchmarks]
    return {
        word: near
        for word in _WORD.findall(expression)
        if not any(word.lower() in f"test_{name}" or _names(word, name) for name in names)
        for near in difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.8)
    }


def named(expression: str, benchmarks: Iterable[str]) -> list[str]:
    """The benchmarks that the expression names and could select."""
    names, words = list(benchmarks), _WORD.findall(expression)
    return [
        name
        for name in names
        if any(_names(word, name) for word in words)
        and could_select(expression, [f"test_{name}"], name, names)
    ]


def _names(word: str, benchmark: str) -> bool:
    word = word.lower().removeprefix("test_")
    return word.startswith(benchmark) or (len(word) >= 3 and benchmark.startswith(word))


def _holds(node: ast.expr, truth: Mapping[str, bool]) -> bool:
    match node:
        case ast.Name(id=name):
            return truth[name]
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return not _holds(operand, truth)
        case ast.BoolOp(op=op, values=operands):
            results = (_holds(operand, truth) for operand in operands)
            return all(results) if isinstance(op, ast.And) else any(results)
    raise ValueError("not a keyword expression")
