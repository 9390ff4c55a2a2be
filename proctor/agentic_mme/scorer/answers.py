"""The `strict` comparison of an answer with the gold: by meaning, and only what it commits to."""

import re
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from proctor.agentic_mme.rubric import AnswerCheck, TaskRubric

from .reading import Token, committed, normalize, tokens

# Only the end of a longer reply is read: that is where it concludes.
MAX_CHARACTERS = 4000

_ALTERNATIVES = re.compile(r"\b(?:or|either)\b(?! (?:so|more|less)\b)|或|还是")
_SLASHED = re.compile(r"[^\W\d]{3} ?/ ?[^\W\d]{3}")
_RANGE = re.compile(r"\d ?(?:[-~:/+*x×]|to|,(?= )|and) ?\$?\d|[<>≤≥] ?\$?\d|\b(?:more|less) than\b")
_ASIDE = re.compile(r"\([^()]*\)")
_SENTENCE_END = re.compile(r"[.!?;](?: |$)|\n| - |,? (?:because|since|as shown|which|out of)\b")
_YES_NO = {"yes": True, "true": True, "no": False, "false": False}
_STATED_YES_NO = re.compile(
    r"(?:^|[.,:;!\n]|\bis|\bso)\W{0,4}\b(yes|no|true|false)\b"
    r"(?! (?!(?:it|there|they|the|this|he|she)\b)\w)"
)
_ARTICLES = ("the", "a", "an")
_UNIT_NAMES = (
    "mm millimeter millimetre, cm centimeter centimetre, m meter metre, km kilometer kilometre, "
    "mi mile, ft foot feet, inch inche, mg milligram, g gram, kg kilogram, lb pound, ml, "
    "l liter litre, sec second, min minute, h hr hour, day, week, month, yr year, am, pm, "
    "degree, percent, usd dollar, eur euro, cny rmb yuan 元, gbp, jpy yen"
)
_UNIT_OF = {name: names.split()[0] for names in _UNIT_NAMES.split(", ") for name in names.split()}


@dataclass(frozen=True)
class Match:
    correct: bool
    reason: str
    undecided: bool = False


def matches_gold(rubric: TaskRubric, answer: str, question: str = "") -> Match:
    """The gold's own match type and tolerance apply, and else those of the final checkpoint."""
    gold, check = rubric.golden_answer, rubric.final_check or AnswerCheck(match_type="contains")
    tolerance = check.tolerance if gold.tolerance is None else gold.tolerance
    variants = [
        str(variant)
        for listed in (gold.value, check.target)
        for variant in (listed if isinstance(listed, list) else [listed])
    ]
    # A target of `contains` may be only a fragment of the gold, which that type then accepts.
    found = [
        matches(variant, answer, question, tolerance) for variant in variants if variant.strip()
    ]
    if check.match_type in ("keyword_inclusion", "extraction_match"):
        found.append(_has_all_parts(check, answer))
    empty = Match(False, "the gold answer is empty")
    return next((match for match in found if match.correct), found[0] if found else empty)


def matches(gold: str, answer: str, question: str = "", tolerance: float = 0.0) -> Match:
    wanted, said = normalize(gold), normalize(answer[-MAX_CHARACTERS:])
    expected = tokens(wanted)
    if not said:
        return Match(False, "there is no answer")
    if not _joined(expected):
        return _verdict(bool(wanted) and wanted == committed(said).rstrip("."), "the symbol")
    if _joined(expected) == _joined(tokens(said)) and not re.search("[<>≤≥]", said):
        return Match(True, "equal to the gold answer")
    if len(expected) == 1 and expected[0] in _YES_NO:
        return _yes_or_no(_YES_NO[str(expected[0])], said)
    if re.fullmatch(r"\(?[A-Za-z][.)]?", gold.strip()):
        return _letter(str(expected[0]), answer[-MAX_CHARACTERS:])
    if re.fullmatch(r"[\d.,]+ [a-z]+", gold.strip()) and tokens(said) == expected[:1]:
        return Match(True, "the gold answer's number, without its noun")
    # A gold that itself denies something, such as "not open", must be found as it stands.
    said = said if committed(wanted) != wanted else committed(said)
    value, *unit = expected
    is_quantity = len(unit) <= 1 and all(word in _UNIT_OF for word in map(_singular, unit))
    if isinstance(value, Decimal) and is_quantity:
        return _number(value, unit, said, tokens(normalize(question)), tolerance)
    return _phrase(expected, said, may_offer=_offers_several(wanted))


def _offers_several(text: str) -> bool:
    text = re.sub(r"(?://|\.\w{2,9}/)\S*", " ", text)  # The slashes of an address offer nothing.
    return bool(_ALTERNATIVES.search(text) or _SLASHED.search(text))


def _verdict(correct: bool, what: str) -> Match:
    return Match(correct, f"{what} {'matches' if correct else 'differs from'} the gold answer")


def _joined(words: list[Token]) -> str:
    """So that spacing, hyphens and "and" do not matter. Numbers stay apart: 1 2 is not 12."""
    kept = (word for word in words if word != "and")
    return "".join(w if isinstance(w, str) else f"<{w.normalize():f}>" for w in kept)


def _singular(word: Token) -> Token:
    return word.removesuffix("s") if isinstance(word, str) and len(word) > 2 else word


def _yes_or_no(expected: bool, said: str) -> Match:
    # A bare "no" inside a sentence, as in "no text is visible", answers nothing.
    words = _STATED_YES_NO.findall(said)
    unsure = re.search(
        r"\b(?:cannot|can't|unable to) (?:tell|determine|say)|\byes (?:or|and) no", said
    )
    if unsure or not words:
        return Match(False, "the answer is neither yes nor no", undecided=not unsure)
    return _verdict(_YES_NO[words[-1]] == expected, "the yes or no")


def _letter(expected: str, answer: str) -> Match:
    # Case is kept as a mark through normalising, since "a" is an article and "I" a pronoun.
    pattern = r"(?<![\w'’.-])([A-Z])(?![\w'’-]|\.\w)"
    marked = re.sub(pattern, lambda m: f"§{m[1]}", answer)
    said = committed(normalize(marked))
    said = re.sub(
        r"§i (?=[a-z])(?!or |and |is )|(?:^|(?<=\. ))§a (?=[a-z])(?!or |and |is )", "", said
    )
    if len(words := tokens(said)) == 1:
        return _verdict(words[0] == expected, "the letter")
    first = next((s for s in _SENTENCE_END.split(said) if "§" in s), "")
    if (
        leading := re.match(r"\W*§([a-z])[.):,] (?!§|or |and )", said)
    ) and not _ALTERNATIVES.search(first):
        return _verdict(leading[1] == expected, "the letter")
    letters = set(re.findall("§([a-z])", first))
    if len(letters) > 1:
        return Match(False, "the answer names several letters")
    return _verdict(letters == {expected}, "the letter")


def _quantities(text: str) -> list[tuple[Decimal, Token]]:
    """Each number with the token after it."""
    words = [*tokens(text), ""]
    return [(w, _singular(words[at + 1])) for at, w in enumerate(words) if isinstance(w, Decimal)]


def _is_year(value: Decimal) -> bool:
    return 1000 <= value <= 2100 and value == value.to_integral_value()


def _number(
    expected: Decimal, unit: list[Token], said: str, asked: list[Token], tolerance: float
) -> Match:
    said = said.rpartition("=")[2] if _quantities(said.rpartition("=")[2]) else said
    hedged_aside = any(_ALTERNATIVES.search(aside) for aside in _ASIDE.findall(said))
    if _quantities(outside := _ASIDE.sub(" ", said)) and not hedged_aside:
        said = outside
    # The first sentence that says something new: the question's own numbers only give context.
    sentences = [sentence for sentence in _SENTENCE_END.split(said) if _quantities(sentence)]
    news = [s for s in sentences if any(value not in asked for value, _ in _quantities(s))]
    if not sentences:
        return Match(False, "the answer has no number")
    sentence = (news or sentences)[0]
    found = _quantities(sentence)
    if _is_year(expected) and len(found) == 3 and re.search(r"\d{4}/\d\d?/\d", sentence):
        found = found[:1]
    elif _RANGE.search(sentence) or (len(found) > 1 and _ALTERNATIVES.search(sentence)):
        return Match(False, "the answer gives several numbers or a range")
    wanted_unit = _UNIT_OF.get(str(_singular(unit[0]))) if unit else None
    found = [(value, after) for value, after in found if value not in asked] or found
    found = [
        (v, after) for v, after in found if _UNIT_OF.get(str(after), "") == wanted_unit
    ] or found
    found = [(v, after) for v, after in found if _is_year(v) == _is_year(expected)] or found
    close = [_within(value, expected, tolerance) for value, _ in found]
    if any(close) and not all(close):
        return Match(False, "the answer has several numbers, and commits to none", undecided=True)
    if wanted_unit and _UNIT_OF.get(str(found[0][1]), wanted_unit) != wanted_unit:
        return Match(False, "the unit differs from the gold answer's")
    return _verdict(all(close), "the number")


def _within(value: Decimal, expected: Decimal, tolerance: float) -> bool:
    # In decimals, since in binary 1.1 - 1.0 is more than 0.1.
    return abs(value - expected) <= Decimal(str(tolerance))


def _contains(words: list[Token], expected: list[Token]) -> bool:
    whole = _joined(expected)
    for start in range(len(words)):
        text = ""
        for word in words[start : start + 2 * len(expected) + 2]:
            text += _joined([word])
            if text == whole:
                return True
            if not whole.startswith(text):
                break
    return False


def _phrase(expected: list[Token], said: str, *, may_offer: bool) -> Match:
    if len(expected) > 1 and expected[0] in _ARTICLES:
        expected = expected[1:]
    if not _contains(tokens(said), expected):
        return _verdict(False, "the answer")
    holding = [s for s in re.split(r"[.!?;](?: |$)|\n", said) if _contains(tokens(s), expected)]
    if not may_offer and all(map(_offers_several, holding or [said])):
        return Match(False, "the answer offers alternatives")
    return Match(True, "the answer states the gold answer")


def _has_all_parts(check: AnswerCheck, answer: str) -> Match:
    words = tokens(committed(normalize(answer[-MAX_CHARACTERS:])))
    if check.match_type == "keyword_inclusion":
        keywords = filter(None, (tokens(normalize(str(keyword))) for keyword in check.keywords))
        count = sum(_contains(words, keyword) for keyword in keywords)
        return Match(count >= max(1, check.min_matches), f"it has {count} of the task's keywords")
    numbers = [word for word in words if isinstance(word, Decimal)]
    try:
        wanted = [(Decimal(str(target.value)), target.tolerance) for target in check.targets]
        complete = all(any(_within(n, *target) for n in numbers) for target in wanted)
    except InvalidOperation:
        return Match(False, "a target of the task is not a number")
    return _verdict(bool(wanted) and complete, "the set of numbers")
