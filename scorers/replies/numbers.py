"""A figure as people write it, in any script and with any marks between its digits."""

import re
from decimal import Decimal

_LABEL = re.compile(r"(?<=\d)\s*\([^\d()]+\)$")
_FIGURE = re.compile(
    r"[\s*$€£¥₹]*([-−+]?)[$€£¥₹]?(\d(?:[\d.,'’ \u202f\xa0]{0,200}\d)?)[*$]*"
    r" ?([万萬亿億]?)(?:(?![万萬亿億千百半成分])[一-鿿€]{1,3})?[\s*.。।]*"
)


def without_label(reference: str) -> str:
    """`16` for `16 (oranges)`."""
    return _LABEL.sub("", reference)


def readings(text: str) -> list[Decimal]:
    """What a lone figure may mean, the English reading first. Empty for any other text."""
    found = _FIGURE.fullmatch(without_label(text[:300]))
    if not found:
        return []
    values = []
    for point, group in ((".", ","), (",", ".")):
        # India groups by two above the thousands.
        grouped = rf"(?!0)\d{{1,3}}(?:[{group}'’\s]\d{{3}})+|\d\d?(?:,\d\d)+,\d{{3}}"
        if parts := re.fullmatch(rf"({grouped}|\d+)(?:[{point}](\d+))?", found[2]):
            sign, whole = "-" * (found[1] in ("-", "−")), re.sub(r"\D", "", parts[1])
            values.append(Decimal(f"{sign}{whole}.{parts[2] or ''}"))
    # "42万" is 420,000, unless the question asked how many 万.
    zeros = 4 if found[3] in "万萬" else 8
    return [*(one.scaleb(zeros) for one in values if found[3]), *values]
