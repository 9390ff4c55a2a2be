"""Putting the pieces of an answer together: lists, tuples, families, classes and cases."""

import itertools
from dataclasses import dataclass, field, replace
from fractions import Fraction

from ..notation.tokens import Tokens
from ..notation.tree import UNKNOWN, Node, Unreadable, node, substitute, symbol, symbols, uses
from ..values.evaluate import Evaluator, landmarks
from .branches import Branch, limited, membership
from .formulas import Clause, FormulaReader, Style
from .phrases import read_piece
from .pieces import Piece, cut
from .sequences import continue_list
from .shapes import finish

_QUALIFIERS = ("if", "where")
_LISTING = (",", "or", "and", "gap")


def statements(tokens: Tokens) -> list[list[Piece]]:
    """The answer and its restatements after "that is". Examples and reasons are left out."""
    found: list[list[Piece]] = [[]]
    for piece in itertools.takewhile(lambda piece: piece.joint != "example", cut(tokens)):
        if piece.joint == "namely":
            found.append([])
        found[-1].append(piece)
    return [pieces for pieces in found if pieces]


def read_answer(pieces: list[Piece], style: Style, evaluator: Evaluator) -> list[Branch]:
    """Raises Unreadable. No branches means that there are no solutions."""

    def read_inner(tokens: Tokens) -> list[Branch]:
        return read_answer(cut(tokens), style, evaluator)

    return _Assembly(FormulaReader(style, evaluator, read_inner), list(pieces)).run()


@dataclass
class _Assembly:
    reader: FormulaReader
    rest: list[Piece]
    done: list[Branch] = field(default_factory=list)
    group: list[Branch] = field(default_factory=list)
    """The branches that the next condition may be about."""
    qualifier: str = ""
    waiting: list[Node] | None = None
    """Conditions that come before their value, as in "if n is even, n/2"."""
    subject: Node = UNKNOWN
    bound: set[str] = field(default_factory=set)
    has_default: bool = False
    is_empty_set: bool = False

    def run(self) -> list[Branch]:
        if self.rest and self.rest[0].joint in _QUALIFIERS:
            self.waiting = []
        while self.rest:
            self._step(*self.rest.pop(0))
            limited(self.done + self.group)
        if self.waiting and not self.done:  # "For all n" is a whole answer.
            self._describe(self.waiting)
        branches = self.done + self.group
        if not branches and not self.is_empty_set:
            raise Unreadable("it holds no value")
        return finish(branches, self.reader.style, self.bound, self.has_default)

    def _step(self, joint: str, tokens: Tokens) -> None:
        if joint == "except":
            self._exclude(tokens)
            return
        if joint == "otherwise":
            self.has_default = True
            if self.group and not self.qualifier and len(tokens) <= 1:
                return
            self._close_group()
        if not tokens:
            return
        if joint in _QUALIFIERS and self.qualifier != "if":
            self.qualifier = joint
        self.is_empty_set |= any(token.text in ("∅", "\\{") for token in tokens)
        clause = self._read(tokens, bool(self.qualifier) and joint not in (",", ";", "gap"))
        self.bound |= clause.bound
        if clause.is_dots:
            raise Unreadable("an ellipsis follows no list")
        if clause.branches:
            self._values(joint, self._whole_list(clause.branches))
            joint = "both"
        if clause.conditions:
            self._condition(joint, clause)

    def _read(self, tokens: Tokens, qualifying: bool) -> Clause:
        reader = self.reader
        if qualifying:
            reader = replace(reader, style=replace(reader.style, equations=True, tuples=True))
        return read_piece(reader, tokens, qualifying=qualifying)

    def _close_group(self) -> None:
        self.done, self.group, self.qualifier = self.done + self.group, [], ""

    def _whole_list(self, first: list[Branch]) -> list[Branch]:
        """`x = 1, 2, ..., 9`: the bare values that follow belong to the same name."""
        before = list(first)
        after: list[Branch] | None = None
        while self.rest and self.rest[0].joint in _LISTING and self.rest[0].tokens:
            following = self.rest[1].joint if len(self.rest) > 1 else ""
            if self.qualifier and following in (*_QUALIFIERS, "otherwise"):
                break
            clause = self._read(self.rest[0].tokens, False)
            bare = clause.branches and not any(b.names or b.described for b in clause.branches)
            if clause.is_dots and after is None:
                after = []
            elif bare and (after == [] or not self.qualifier or clause.branches[0].is_constant):
                names, arguments = first[0].names, first[0].arguments
                more = [
                    replace(b, names=names, arguments=b.arguments or arguments)
                    for b in clause.branches
                ]
                limited(before if after is None else after).extend(more)
            else:
                break
            self.rest.pop(0)
        return before if after is None else continue_list(before, after, self.reader.evaluator)

    def _values(self, joint: str, branches: list[Branch]) -> None:
        names = branches[0].names
        named = node("tuple", *map(symbol, names)) if len(names) != 1 else symbol(names[0])
        if self.waiting is not None:
            if names and not branches[0].arguments and joint in ("if", "and", "or"):
                self.waiting.append(membership(named, branches))
            else:
                qualifier = "if" if self.waiting else ""
                self.done += [
                    replace(b.given(*self.waiting), qualifier=qualifier) for b in branches
                ]
                self.waiting, self.qualifier = [], ""
            return
        if len(names) == 1 and not branches[0].arguments and self._define(names[0], branches):
            return
        special = "(" in "".join(names) and any(branch.arguments for branch in self.group)
        parts = self.reader.style.tuples and all(b.names and b.is_constant for b in self.group)
        if special or (parts and names and self.qualifier == "where"):
            self._close_group()  # "with f(0) = 0" gives one more case, "with y = 2" a component.
            joint = ","
        earlier = {name for branch in self.group for name in branch.names}
        continues = joint in _QUALIFIERS or (joint in ("and", "or") and not earlier & set(names))
        if self.qualifier and continues and names and self.group and not branches[0].arguments:
            self._condition(joint, Clause(conditions=[membership(named, branches)]))
            return
        if joint in _QUALIFIERS and self.group:
            if not all(b.described and not any(map(_restricts, b.conditions)) for b in self.group):
                raise Unreadable("a value stands where a condition should")
            self.group = []
        if self.qualifier:
            self._close_group()
        if joint == "or" and self.group and set(names) - earlier and earlier:
            branches = [replace(branch, names=()) for branch in branches]
        self.group += branches

    def _define(self, name: str, values: list[Branch]) -> bool:
        """Fill in a symbol that earlier values use, as in "2^k, where k = 0, 1, 2, ..."."""

        def depends(branch: Branch) -> bool:
            if branch.value == symbol(name) and not branch.names:
                # In "all n with n = 1 or n > 2", the value is one condition among others.
                return bool(self.qualifier) and not all(value.is_constant for value in values)
            if branch.described:
                return bool(self.qualifier) and name in symbols(*branch.conditions)
            return name in branch.parameters and name not in branch.names

        if self.qualifier == "if" or not any(map(depends, self.group)):
            return False
        while self.rest and self.rest[0].joint == "or":
            more = self._read(self.rest[0].tokens, False).branches
            if not more or more[0].names != (name,):
                break
            values, self.rest = values + more, self.rest[1:]
        limited([*self.group] * len(values))
        self.group = [
            filled
            for branch in self.group
            for filled in (
                [_fill(branch, name, v) for v in values] if depends(branch) else [branch]
            )
        ]
        return True

    def _condition(self, joint: str, clause: Clause) -> None:
        conditions = [self._with_subject(one, clause) for one in clause.conditions]
        about = symbols(*conditions)
        self.subject = symbol(min(about)) if len(about) == 1 else self.subject
        if self.waiting is not None:
            self.waiting = _join(self.waiting, conditions, joint)
            return
        users = [b for b in self.group if not b.described and about & symbols(b.value)]
        last = self.group[-1] if self.group else None
        if self.qualifier == "if" and last:
            self.done, self.group, users = self.done + self.group[:-1], [last], [last]
        idle = not users and not any(map(_restricts, conditions))
        if last and last.arguments and idle:
            return  # "for all real x", "g is any polynomial"
        if last is None or not (self.qualifier or users or self._narrows(last, joint, clause)):
            self._describe(conditions)
        else:
            if not self.qualifier and users:
                self.qualifier = "where"
            self.group = [
                self._restricted(b, conditions, joint) if b in (users or [last]) else b
                for b in self.group
            ]

    def _with_subject(self, condition: Node, clause: Clause) -> Node:
        """ "k is odd and positive": a clause with no subject goes on about the last one."""
        if self.qualifier and not clause.is_noun:
            condition = substitute(condition, {UNKNOWN.name: self.subject})
        if condition.name == "positive" and condition.args[0] == symbol("?"):
            return substitute(condition, {"?": self.subject})
        return condition

    def _narrows(self, last: Branch, joint: str, clause: Clause) -> bool:
        """Whether a condition adds to the last branch, rather than offering another."""
        about = symbols(*clause.conditions)
        if joint == "both":
            return True
        if joint in ("or", ";") or (clause.is_noun and about <= symbols(last.value, UNKNOWN)):
            return False
        if not last.described:
            if last.is_constant:
                return bool(last.names) and about.isdisjoint({*last.names, UNKNOWN.name})
            return about <= set(last.arguments) or about <= set(last.names)
        both = self._restricted(last, clause.conditions, "and")
        unknowns = symbols(*both.conditions)
        if len(unknowns) != 1:
            return True
        # "x < 0, x > 1" is a union, because nothing is both.
        evaluator, whole = self.reader.evaluator, node("and", *both.conditions)
        marks = [*landmarks(both.conditions, evaluator), 0]
        tries = [evaluator.add(m, d) for m in marks for d in (Fraction(1, 10**6), *range(-3, 13))]
        return any(evaluator.holds(whole, {min(unknowns): x}) for x in tries)

    def _describe(self, conditions: list[Node]) -> None:
        about = sorted(symbols(*conditions)) or [UNKNOWN.name]
        value = symbol(about[0]) if len(about) == 1 else node("tuple", *map(symbol, about))
        self.group.append(Branch(value, tuple(conditions), described=True))

    def _restricted(self, branch: Branch, conditions: list[Node], joint: str) -> Branch:
        about = symbols(*conditions) - {UNKNOWN.name}
        if branch.value == UNKNOWN and len(about) == 1:
            branch = branch.substituted({UNKNOWN.name: symbol(min(about))})
        if branch.described and not self.qualifier and about - symbols(branch.value):
            unknowns = sorted(symbols(branch.value) | about)
            branch = replace(branch, value=node("tuple", *map(symbol, unknowns)))
        own = {UNKNOWN.name: branch.value}
        if len(branch.names) == 1 and branch.names[0] not in symbols(branch.value):
            own[branch.names[0]] = branch.value
        added = [substitute(condition, own) for condition in conditions]
        joined = tuple(_join(list(branch.conditions), added, joint))
        return replace(branch, conditions=joined, qualifier=self.qualifier or branch.qualifier)

    def _exclude(self, tokens: Tokens) -> None:
        count = sum(1 for _ in itertools.takewhile(lambda p: p.joint != ";", self.rest))
        pieces, self.rest = [Piece("", tokens), *self.rest[:count]], self.rest[count:]
        if any(piece.joint == "except" for piece in pieces) or not self.group:
            raise Unreadable("it is not clear what is excepted")
        excluded = read_answer(pieces, self.reader.style, self.reader.evaluator)
        names = excluded[0].names if excluded else ()
        target = symbol(names[0]) if len(names) == 1 else self.subject if self.qualifier else None
        self.group = [
            branch.given(node("not", membership(target, excluded)))
            if target and target.name in branch.parameters
            else branch.given(node("not", membership(branch.value, excluded)))
            for branch in self.group
        ]


def _restricts(condition: Node) -> bool:
    if condition.op in ("and", "or"):
        return any(map(_restricts, condition.args))
    return condition.name not in ("anything", "function", "real")


def _join(conditions: list[Node], added: list[Node], joint: str) -> list[Node]:
    whole = added if len(added) == 1 else [node("and", *added)]
    if joint == "or" and conditions:
        return [*conditions[:-1], node("or", conditions[-1], *whole)]
    return conditions + whole


def _fill(branch: Branch, name: str, value: Branch) -> Branch:
    if value.described:
        return branch.given(membership(symbol(name), [value]))
    filled = branch.substituted({name: value.value}).given(*value.conditions)
    if branch.described and not uses([branch.value], "tuple"):
        return replace(filled, described=False, family=True, names=(name,))
    return filled
