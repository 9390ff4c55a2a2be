"""Reading a short answer as tokens, and finding the part that it commits to."""

import re
import unicodedata
from decimal import Decimal

Token = str | Decimal

_PUNCTUATION = str.maketrans("‘’ʼ`´“”−–—‐‑。、", "'''''\"\"-----.,")
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_UNITS += " fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORD_VALUES = {word: n for n, word in enumerate(_UNITS.split())}
_WORD_VALUES |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_NUMBER_WORDS = re.compile(
    rf"\b(?:({_TENS.replace(' ', '|')})[- ]({'|'.join(_UNITS.split()[1:10])})"
    rf"|(?<!\bthe )(?<!\bno )(?<!\bthis )(?<!\bthat )({'|'.join(_WORD_VALUES)}))\b(?! of\b)"
)
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_ORDINAL = re.compile(rf"^(?:the )?({_ORDINALS.replace(' ', '|')})\b(?=(?: \w+)?\.?$)")
# Without a currency, 5m may as well be metres.
_MONEY = re.compile(r"([$€£¥][\d.,]{1,20}) ?(k|m|bn?)\b")
_MONEY_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "万": 4, "亿": 8}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4})"
_DATES = [
    re.compile(rf"(?<![a-z\d]){form}(?!\d)")
    for form in (
        rf"{_MONTH} {_DAY},? {_YEAR}",
        rf"{_DAY} (?:of )?{_MONTH},? {_YEAR}",
        rf"{_YEAR} ?[-/.年] ?(?P<month>\d\d?) ?[-/.月] ?(?P<day>\d\d?)日?",
    )
]

_HAN = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u0e00-\u0e7f"
_HAN_NUMERALS = "零一二三四五六七八九十百千两"
# A minus is a sign only where no word or number ends just before it.
_TOKEN = re.compile(
    rf"(?P<sign>(?<![a-z\d)%])(?<!\d )-[$€£¥]?)?"
    rf"(?P<number>(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)?"
    rf"(?:e[-+]?\d{{1,3}}(?![a-z\d]))?)(?: ?(?P<scale>{'|'.join(_SCALES)})(?![a-z]))?"
    rf"|[{_HAN_NUMERALS}]+|[{_HAN}]|[^\W\d_{_HAN}]+(?:[\u0900-\u0dff]+)*[+#]*(?!\d)|[^\W\d_{_HAN}]+"
)
_CUE = re.compile(
    r"\b(?:final |correct |my )?answer(?: (?:is|would be|should be)\b| ?[:=])"
    r"(?! (?:based|confirmed|supported|derived|taken|found|shown|visible|because)\b)"
    r"|答案[是为:]|(?<=[.!?,\n]) ?(?:actually|no,? wait|correction)\b[,:]?"
)
_DENIAL = re.compile(
    r"(?:\b(?:not|never|neither|nor|cannot|rather than|instead of|unable to|unclear|unsure)\b"
    r"|n't\b|不是|并非).*?(?=[;,] |[.!?](?: |$)| but | - |[)\n]|,(?!\d)|$)"
)
_DENIED_SUBJECT = re.compile(
    r"[^.;,\n]{1,80} (?:is|was|are) (?:wrong|incorrect|not (?:correct|right|it|the answer))\b"
)


def normalize(text: str) -> str:
    """Without case, accents, markup or typographic variants, and with numbers as digits."""
    boxed = re.findall(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}", text)
    text = unicodedata.normalize("NFKD", (boxed[-1] if boxed else text).translate(_PUNCTUATION))
    text = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f\u200b\ufeff]", "", text)).casefold()
    text = re.sub(r"\\(?:text\w*|math\w+)|\*\*|[\\{}]", "", text).replace("&", " and ")
    text = re.sub(r"[^\S\n]+", " ", text).strip()
    for pattern in _DATES:
        text = pattern.sub(_iso_date, text)
    text = _MONEY.sub(lambda money: f"{money[1]} {_MONEY_SCALES[money[2]]}", text)
    text = _ORDINAL.sub(lambda word: str(_ORDINALS.split().index(word[1]) + 1), text)
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", text)
    return _NUMBER_WORDS.sub(_digits, text)


def _iso_date(date: re.Match[str]) -> str:
    month = date["month"]
    number = int(month) if month.isdigit() else _MONTHS.split().index(month[:3]) + 1
    return f"{date['year']}/{number}/{int(date['day'])}"


def _digits(words: re.Match[str]) -> str:
    return str(sum(_WORD_VALUES[word] for word in words.groups() if word))


def tokens(text: str) -> list[Token]:
    """Words, single CJK characters, and numbers by value. Punctuation is dropped."""
    found: list[Token] = []
    for match in _TOKEN.finditer(text):
        if match["number"]:
            value = Decimal(match["number"].replace(",", "")).scaleb(_SCALES.get(match["scale"], 0))
            found.append(-value if match["sign"] else value)
        else:
            found.append(match[0])
    return found


def committed(text: str) -> str:
    """What follows the last "the answer is", without the clauses that deny something."""
    cued = next((part for part in reversed(_CUE.split(text)) if tokens(part)), text)
    return _DENIAL.sub(" ", _DENIED_SUBJECT.sub(" ", cued)).strip()
