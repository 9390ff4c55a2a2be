"""From two texts to a verdict: trying each fair reading of the reply against the reference."""

import re
import threading
from dataclasses import replace
from fractions import Fraction

from ..replies import FinalAnswer, conclusion, shows_working, yes_or_no
from .comparing import Decision
from .comparing.compare import BranchComparison
from .forms import pairs
from .notation.tokens import Lexeme, Tokens, find, mark, spell, split, tokenise
from .notation.tree import Node, Unreadable, node, number, symbols, uses, walk, width
from .reading.answers import read_answer, statements
from .reading.branches import Branch
from .reading.formulas import Style
from .reading.pieces import RELATIONS
from .reading.prose import gist, same_words, says_no_solution
from .values.arithmetic import SCALES, NeedsPrecision, Undefined, is_exact
from .values.evaluate import Evaluator

# mpmath caches its constants in globals, and pure Python gains nothing from threads anyway.
_ONE_AT_A_TIME = threading.Lock()
_ANGLES = frozenset(["alpha", "beta", "gamma", "theta", "phi"])
_LABEL = re.compile(
    r"(?:\\text\w*|[\s$*{]|(?i:option|choice))*(?=\(|[A-J](?:[\s$*}.]*$|\)|\. ))"
    r"\(?([A-J])\)?(?:[$*}.:]+|\s|$)(?![^()]*(?:\([A-J]\)|\b[A-J][.)] ))"
)
_WORD = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{3}")
_CLOCK = re.compile(
    r"(?:\\text|[\s${])*0?(\d\d?)\{?:\}?(\d\d)(?:\\text|\\[ ,]|[\s{}])*(?:([ap])\.?m)?[\s$.}]*",
    re.I,
)


def settle(found: FinalAnswer, reference: str, question: str) -> Decision:
    """The rules' verdict on a reply's final answer."""
    outcome = verify(found.text, reference, question)
    if found.condition and outcome.method not in ("number", "tuple", "list"):
        # "n = 2^k for k ≥ 1" is not all powers of 2, wherever the box ends.
        fuller = verify(f"{found.text} {found.condition}", reference, question)
        outcome = outcome if fuller.correct is None else fuller
    if not outcome.correct and found.whole and outcome.method not in ("number", "expression"):
        whole = verify(found.whole, reference, question)
        if whole.correct and whole.method not in ("number", "expression"):
            return whole
    if outcome.method == "unit":
        return outcome
    unread = outcome.correct is None or (not outcome.correct and shows_working(found.text))
    if unread and (value := found.value(question)) not in ("", found.text):
        concluded = verify(value, reference, question)
        # One value that was picked out of words cannot refute a list or a set.
        if concluded.correct or concluded.method == "number":
            return concluded
    # A reference may be a sentence too. But two sentences can differ in more than their values.
    bare = _WORD.search(reference) and not _WORD.search(found.text)
    if outcome.correct is None and bare and (value := conclusion(reference, question)):
        concluded = verify(found.text, value, question)
        return concluded if concluded.correct else outcome
    return outcome


def verify(answer: str, reference: str, question: str = "") -> Decision:
    """Whether an answer means the same as the reference. Its work is bounded by step counts."""
    with _ONE_AT_A_TIME:
        evaluator = Evaluator()
        for scale in SCALES:
            evaluator.scale = scale
            try:
                return _Verification(question, evaluator).run(answer, reference)
            except NeedsPrecision:
                continue
        return Decision(None, "limit", "the numbers need more precision than the limit allows")


def value_of(text: str) -> tuple[Fraction, bool] | None:
    """The one real number that a text gives, to 100 places, and whether it is a percentage."""
    with _ONE_AT_A_TIME:
        evaluator = Evaluator(SCALES[2])
        try:
            tokens = _ratio(tokenise(text, thousands=True))
            pieces = next(iter(statements(tokens)), [])
            branches = read_answer(pieces, Style(tuples=False, equations=False), evaluator)
            if len(branches) != 1 or branches[0].described:
                return None
            tree = branches[0].value
            value = evaluator.scalar(tree, {})
            if not is_exact(value):
                value = Fraction(evaluator.floor(evaluator.multiply(value, 10**100)), 10**100)
            return Fraction(value), uses([tree], "percent")
        except (Unreadable, Undefined, NeedsPrecision):
            return None


class _Verification:
    def __init__(self, question: str, evaluator: Evaluator) -> None:
        self.question, self.evaluator = question, evaluator

    def run(self, answer: str, reference: str) -> Decision:
        if same_words(answer, reference):
            return Decision(True, "text", "the answer has the reference's words")
        said, wanted = yes_or_no(answer), yes_or_no(reference)
        if said is not None and wanted is not None and len(reference.split()) == 1:
            return Decision(said == wanted, "text", f"the reply says {'yes' if said else 'no'}")
        if (label := _LABEL.match(answer)) and (letter := _LABEL.fullmatch(reference)):
            return Decision(label[1] == letter[1], "text", f"the reply chooses {label[1]}")
        if (clock := _CLOCK.fullmatch(answer)) and (time := _CLOCK.fullmatch(reference)):
            halves = {half.lower() for half in (clock[3], time[3]) if half}
            if halves or re.search(r"\btime\b|clock", self.question):
                same = clock.group(1, 2) == time.group(1, 2) and len(halves) < 2
                return Decision(same, "text", "the times are equal" if same else "the times differ")
        outcomes = []
        try:
            for pair in pairs(answer, reference, self.question):
                outcomes.append(self._attempt(*pair))
                if outcomes[-1].correct:
                    return outcomes[-1]
        except Unreadable as error:
            outcomes.append(_undecided(error))
        return outcomes[0]

    def _attempt(self, answer: Tokens, reference: Tokens) -> Decision:
        try:
            return self._texts(answer, reference)
        except Unreadable as error:
            return _undecided(error)

    def _texts(self, answer: Tokens, reference: Tokens) -> Decision:
        if list(answer) == list(reference) and answer:
            return Decision(True, "text", "the answer is written as the reference is")
        try:
            return self._statements(_ratio(answer), _ratio(reference))
        except Unreadable:
            worded = any(token.kind == "word" for token in reference)
            if worded and gist(answer) == gist(reference) and gist(answer):
                return Decision(True, "text", "the answer has the reference's words")
            raise

    def _statements(self, answer: Tokens, reference: Tokens) -> Decision:
        try:
            expected = [] if says_no_solution(reference) else self._read_reference(reference)
        except Unreadable as error:
            raise Unreadable(f"in the reference, {error}") from None
        if says_no_solution(answer):
            return BranchComparison(expected, [], self.question, self.evaluator).outcome()
        style, outcomes = _style_for(expected), []
        for pieces in statements(answer):
            try:
                given = read_answer(pieces, style, self.evaluator)
                outcomes.append(self._readings(expected, given, answer, reference))
            except (Unreadable, Undefined) as error:
                outcomes.append(_undecided(error))
        verdicts = {outcome.correct for outcome in outcomes}
        if not outcomes:
            raise Unreadable("it holds no value")
        if {True, False} <= verdicts:
            raise Unreadable("the answer and its restatement disagree")
        if verdicts == {None} and outcomes[0].method != "unit":
            raise Unreadable(outcomes[0].reason)
        return next(
            outcome
            for outcome in outcomes
            if outcome.correct is not None or outcome.method == "unit"
        )

    def _read_reference(self, tokens: Tokens, *, intervals: bool = False) -> list[Branch]:
        pieces = next(iter(statements(tokens)), [])
        return read_answer(pieces, Style(intervals=intervals), self.evaluator)

    def _readings(
        self, expected: list[Branch], given: list[Branch], answer: Tokens, reference: Tokens
    ) -> Decision:
        def compare(wanted: list[Branch], offered: list[Branch]) -> Decision:
            return BranchComparison(wanted, list(offered), self.question, self.evaluator).outcome()

        outcome = compare(expected, given)
        if outcome.correct or not expected or not given:
            return outcome
        trees = [branch.value for branch in expected + given]
        if len(expected) == 1 and not expected[0].described:
            size = width(expected[0].value)
            if size == len(given) > 1 and not find(answer, ("or", "\\{", "±")):
                listed = node("tuple", *(branch.value for branch in given))
                if (ordered := compare(expected, [Branch(listed)])).correct:
                    return ordered
            if size == 2 and not expected[0].names and all(branch.described for branch in given):
                return compare(self._read_reference(reference, intervals=True), given)
        if uses(trees, "brackets") and uses([branch.value for branch in expected], "floor"):
            return compare(expected, _rewritten(given, "brackets"))
        if uses(trees, "percent"):
            plain = (_rewritten(side, "percent") for side in (expected, given))
            if (unscaled := compare(*plain)).correct:
                asked = re.search("(?i)%|per ?cent", self.question + spell(reference))
                if asked or re.fullmatch(r"[1-9]\d?(?:\.\d+)?", spell(reference)):
                    return unscaled
                raise Unreadable("they agree only if a percentage was asked for")
        if sum(_has_pi(side) for side in (expected, given)) == 1:
            in_degrees = (_rewritten(side, "pi") for side in (expected, given))
            if compare(*in_degrees).correct and not uses(trees, "call"):
                return self._angles(trees, expected + given)
        return outcome

    def _angles(self, trees: list[Node], branches: list[Branch]) -> Decision:
        marked = uses(trees, "degrees") or any(b.unit.startswith("rad") for b in branches)
        asked = re.search(r"\\angle|\bdegrees\b|\bangle\b", self.question[-200:])
        if marked or asked or symbols(*trees) & _ANGLES:
            return Decision(True, "angle", "the same angle, in radians and in degrees")
        raise Unreadable("they agree only if the answer is an angle")


def _undecided(error: Exception) -> Decision:
    return Decision(None, "undecided", str(error) or "a value is undefined")


def _ratio(tokens: Tokens) -> Tokens:
    """`3 : 4` is a fraction, and `3 : 4 : 5` is a pair of them."""
    value = split(tokens, ("=",))[-1]
    *tops, bottom = split(value, (":",))
    if not tops or any(token.kind == "word" or token.text in RELATIONS for token in value):
        return tokens
    ratios: list[Lexeme] = []
    for top in tops:
        ratios += [mark(","), mark("("), *top, *map(mark, ")/("), *bottom, mark(")")]
    return [mark("("), *ratios[1:], mark(")")] if tops[1:] else ratios[1:]


def _style_for(reference: list[Branch]) -> Style:
    tuples = any(width(branch.value) > 1 for branch in reference)
    ranges = any(branch.described or branch.family for branch in reference)
    return Style(
        tuples=tuples,
        intervals=ranges and not tuples,
        equations=ranges,
        functions=any(branch.arguments for branch in reference),
    )


def _has_pi(branches: list[Branch]) -> bool:
    return any(part.name == "pi" for branch in branches for part in walk(branch.value))


def _rewritten(branches: list[Branch], what: str) -> list[Branch]:
    """Without percent signs, with [x] as the floor of x, or with 180 for pi."""

    def rewrite(tree: Node) -> Node:
        args = tuple(map(rewrite, tree.args))
        if what not in (tree.op, tree.name):
            return Node(tree.op, args, tree.name, tree.value)
        if what == "brackets":
            return node("call", *args, name="floor")
        return args[0] if args else number(180)

    return [replace(branch, value=rewrite(branch.value)) for branch in branches]
