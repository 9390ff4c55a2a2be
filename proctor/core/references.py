"""Telling what kind of thing a reference is, which decides how an answer is compared with it."""

import re
from typing import Literal

Kind = Literal["choice", "number", "maths", "exact", "phrase"]

COMPARED = {
    "choice": "options by their letters",
    "number": "numbers by their value",
    "maths": "mathematics by its meaning",
    "exact": "literals and output exactly",
    "phrase": "phrases by their words",
}

_NUMBER = re.compile(r"[-+−]?[$€£]?\d+(?:,\d{3})*(?:\.\d+)?(?: ?\([^\d()]+\))?")
_MEASURE = re.compile(
    r"[-+−]?[$€£]?\d[\d,]*(?:\.\d+)? ?(?:%|°[CF]?|(?!AD|BC|[AP]M)[A-Za-z/²³]{1,12})"
)
_LITERAL = re.compile(r"""b?(['"]).*\1|None|null|set\(\)|\[.*\]|\{.*\}|\(.*,.*\)|\(\)""", re.DOTALL)
_SPELLING_MATTERS = re.compile(
    r"```|\b(?:print|printf|println|console\.log)\s*\(|\bdef \w+\(|>>> |\b(?:upper|lower).?case\b"
    r"|\bcapitali[sz]e|\bcase.sensitive|\bverbatim\b|\bexact (?:string|text|output)\b",
    re.IGNORECASE,
)
_WORD = re.compile(r"(?<![\\A-Za-z])(?!sqrt|sin|cos|tan|log|exp|mod)[^\W\d_]{3}|[\u3040-\ud7af]")
_NOTATION = re.compile(
    r"\\[A-Za-z{(\[]|\$.+\$|\^\{|\b(?:(?<!Optimus )primes?\b(?! min)"
    r"|integers|(?:powers|multiples) of \d|(?i:no) (?:real )?solutions?)",
    re.DOTALL,
)
_NAME = re.compile(r"\d+(?:[-/.]\d+){2,}|\d{4}[-–]\d+|[A-Z]+-?\d+[A-Z]*|\d+(?:s|st|nd|rd|th)")


def reference_kind(reference: str, question: str = "") -> Kind:
    """`choice`, `number`, `maths`, `exact` or `phrase`, for a row that has no options."""
    text = reference.strip()[:5000]
    if re.fullmatch(r"\(?[A-Z][.)]?", text):
        return "choice"
    if _NUMBER.fullmatch(text):
        return "number"
    quoted = "'" in text or '"' in text
    if _LITERAL.fullmatch(text) and (quoted or not re.search(r"[\\^/]|\b[a-z]\b", text)):
        return "exact"
    if _NOTATION.search(text):
        return "maths"
    if _SPELLING_MATTERS.search(question) and text.lower() not in ("yes", "no", "true", "false"):
        return "exact"
    is_formula = re.search(r"[\d=<>^√π∞]|\w ?[-+*/] ?\w", text) and not _WORD.search(text)
    is_maths = (is_formula or _MEASURE.fullmatch(text)) and not _NAME.fullmatch(text)
    return "maths" if is_maths else "phrase"
