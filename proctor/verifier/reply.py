"""Finding the code in a reply, for a harness that has no tools with which to write a file."""

import ast
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress

from proctor.core.reasoning import split_reasoning
from proctor.core.syntax import parse_python

_FENCE = re.compile(r"(?P<indent>[ \t]*)(?P<marks>`{3,}|~{3,})[^`]*")
_DEFINITION = re.compile(r"\b(?:def|class|function|fn|func)\s+(\w+)")
_TAG = re.compile(
    r"(?im)^[ \t]*(?:\[/?[a-z]+\]|</?[a-z_]+>)[ \t]*$|^\[python\]|\[/python\]|</?code>"
)
_STARTS_CODE = re.compile(
    r"(?:async def|def|class|import|from|for|if|while|with) |@|[\w, ]+=|\w+\("
)
_MOST_LINES = 2000
_MOST_TRIES = 200


def code_blocks(reply: str) -> list[str]:
    """The fenced blocks outside the reply's reasoning. The last may have been cut short."""
    blocks: list[list[str]] = []
    opening = None
    for line in split_reasoning(reply)[1].replace("\r\n", "\n").split("\n"):
        if opening is None:
            if opening := _FENCE.fullmatch(line):
                blocks.append([])
        elif line.strip().startswith(opening["marks"]) and not line.strip(" \t`~"):
            opening = None
        else:
            blocks[-1].append(line.removeprefix(opening["indent"]))
    return ["\n".join(lines) + "\n" for lines in blocks if any(map(str.strip, lines))]


def code_of(reply: str, prompt: str, *, is_python: bool = True) -> str:
    """The last block that defines most of what the prompt names, else the longest block.

    So a draft, an example of use and a sample of output are all passed over. Python needs no
    fence, must compile if any block does, and comes with what it uses from the other blocks.
    """
    named, said = set(re.findall(r"\w+", prompt)), split_reasoning(reply)[1]
    # Where the prompt shows helpers, the function that it leaves for last is the one to write.
    asked = set(_DEFINITION.findall(prompt)[-1:])
    blocks = code_blocks(reply)

    def rank(block: str) -> tuple[bool, bool, bool, int]:
        defined = named.intersection(_DEFINITION.findall(block))
        compiles = not is_python or _tree(block) is not None
        return bool(defined & asked), bool(defined), compiles, len(defined) or len(block)

    if is_python and not blocks and _tree(said) and not _TAG.search(said):
        return said
    if is_python and not any(rank(block)[1] and rank(block)[2] for block in blocks):
        bare = list(_stretches(_TAG.sub("\n", said)))
        blocks += [one for one in bare if not blocks or rank(one)[1]]
    if not blocks:
        return said
    best = max(reversed(blocks), key=rank)
    return _with_helpers(best, [one for one in blocks if one is not best]) if is_python else best


def _tree(code: str) -> ast.Module | None:
    """The code as a program or, if it is indented, as the body of a function."""
    code = code[:500_000]
    # A body may be followed by helpers that are not indented.
    for form in (textwrap.dedent(code), f"def _():\n{code}"):
        with suppress(SyntaxError, ValueError, MemoryError, RecursionError):
            tree = parse_python(form)
            return tree if isinstance(tree, ast.Module) and tree.body else None
    return None


def _stretches(text: str) -> Iterator[str]:
    """Each longest run of lines that starts like code and compiles."""
    lines, start, tries = text.replace("\r\n", "\n").split("\n")[-_MOST_LINES:], 0, _MOST_TRIES
    while start < len(lines) and tries > 0:
        end = len(lines) if _STARTS_CODE.match(lines[start].strip() or "?") else start
        end = len(lines) if lines[start].startswith("    return") else end
        indent = len(lines[start]) - len(lines[start].lstrip())
        if indent:
            outside = (n for n in range(start, end) if lines[n][:indent].strip())
            end = next(outside, end)
        while end > start and (tries := tries - 1) > 0:
            code = "\n".join(lines[start:end]) + "\n"
            try:
                tree = parse_python(textwrap.dedent(code))
            except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
                end = min(end - 1, start + (getattr(error, "lineno", None) or 1) - 1)
                continue
            # "Done" and "Note: this" compile, and would fail when they ran.
            prose = (one.lineno for one in getattr(tree, "body", ()) if _is_prose(one))
            end = start + next(prose, end - start + 1) - 1
            # Code that is indented below a line that does not compile is no whole solution.
            if end > start and not (indent and re.match(r"def .*", "".join(lines[:start][-1:]))):
                yield "\n".join(lines[start:end]).rstrip() + "\n"
            break
        start = max(start + 1, end)


def _is_prose(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.AnnAssign):
        return statement.value is None
    return isinstance(statement, ast.Expr) and not isinstance(
        statement.value, ast.Call | ast.Constant
    )


def _with_helpers(code: str, others: list[str]) -> str:
    """The code, after each import and definition that it needs from the other blocks."""
    offered: dict[str, tuple[int, ast.stmt]] = {}
    statements = (one for block in others if (tree := _tree(block)) for one in tree.body)
    for number, statement in enumerate(statements):
        offered |= dict.fromkeys(_bound(statement), (number, statement))
    tree = _tree(code)
    known = {name for one in (tree.body if tree else ()) for name in _bound(one)}
    taken: dict[int, ast.stmt] = {}
    waiting: list[ast.AST] = [tree] if tree and not code[:1].isspace() else []
    while waiting:
        nodes = list(ast.walk(waiting.pop()))
        names = [one for one in nodes if isinstance(one, ast.Name)]
        own = {one.id for one in names if isinstance(one.ctx, ast.Store)}
        own |= {one.arg for one in nodes if isinstance(one, ast.arg)}
        for name in ({one.id for one in names} - own - known) & offered.keys():
            number, taken[number] = offered[name]
            known.add(name)
            waiting.append(taken[number])
    return "".join(f"{ast.unparse(taken[number])}\n\n" for number in sorted(taken)) + code


def _bound(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [one.asname or one.name.partition(".")[0] for one in statement.names]
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return [one.id for one in targets if isinstance(one, ast.Name)]
