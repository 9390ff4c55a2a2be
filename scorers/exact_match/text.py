"""Taking the markup off a reply, and comparing texts."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from string import ascii_uppercase

from ..replies import WINDOW, boxes, stems

_WRAPPER = re.compile(
    r"\\(?:text|math)(?:bf|rm|it|sf|tt|normal)?\b ?|\\(?:underline|boldsymbol|bf)\b ?"
)
_BOLD_LABEL = re.compile(r"\*\*\(?([A-Z])(?:[.):]|(?=\*\*))")
_MARKUP = re.compile(
    r"\\[()\[\]]|</?(?:b|i|em|strong|u|p|br|code)>|(?m:(?<=[A-Z)])(?: ?</?\w\w+>)+$)"
    r"|[*`${}]+|(?<![^\W_])_+|_+(?![^\W_])"
)
_SPACING = re.compile(r"\\[,;:! ]|\\q?quad\b|[\t~]")
_QUOTES = str.maketrans("‘’“”−–", "''\"\"--")
_AMOUNT = re.compile(
    r"(?:[^=]{0,20}=)?\s*\\?(-?\d[\d,]*(?:\.\d+)?)\s*(?:\\?%|°|\^?\\circ"
    r"|(?!pi|[mb]illion|thousand)"
    r"(?:[A-Za-zμΩ]{2,12}|(?<= )[A-Za-zΩ]|m|[一-鿿]{1,4})(?:\^?[23]|/[a-z]+)?)?\.?"
)
_COMMANDS = re.compile(r"\\(?:left|right|displaystyle)\b")
_FRACTION = re.compile(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}")


def flatten(text: str) -> str:
    """Plain text, in which a box is ⟦...⟧ and a bold letter is (X)."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)[-2 * WINDOW :].translate(_QUOTES)
    text = re.sub(r"~~[^~\n]{1,80}~~", "", text)
    if "\\" in text:
        parts, position = [], 0
        for box in boxes(text):
            parts += [text[position : box.start], "⟦", " ".join(box.content.split()), "⟧"]
            position = box.end
        text = _FRACTION.sub(r"\1/\2", "".join([*parts, text[position:]]))
        text = _SPACING.sub(" ", _WRAPPER.sub("", text))
    return re.sub("  +", " ", _MARKUP.sub("", _BOLD_LABEL.sub(r"(\1)", text)))


def normalised(text: str) -> str:
    """Without letter case, spacing, or the quotes, markup and full stop around it."""
    text = _WRAPPER.sub("", unicodedata.normalize("NFKC", text).translate(_QUOTES))
    text = " ".join(text.casefold().split())
    for _ in range(6):
        text = text.strip().removesuffix(".").removesuffix("。")
        for opening, closing in ("**", "__", "``", "$$", '""', "''", "{}", ("\\(", "\\)")):
            if len(text) > 2 and text.startswith(opening) and text.endswith(closing):
                text = text[len(opening) : -len(closing)]
    return text


def _key(text: str) -> str:
    """What is left of an option's text however it is typeset."""
    text = _COMMANDS.sub("", text).replace("\\times", "x").replace("×", "x").casefold()
    text = re.sub(
        r"(?<=\d),(?=\d{3}\b)|[\s\\^_\"'⟦⟧]+", "", re.sub(r"^\s*(?:an?|the) (?=\w\w)", "", text)
    )
    return re.sub(r"(?<=\d)\.0+(?!\d)", "", text).rstrip(".。!")


def _amount(text: str) -> str:
    """The number in a text that is only a number, with any name or unit. Otherwise ""."""
    found = _AMOUNT.fullmatch(text.strip())
    number = found[1].replace(",", "") if found else ""
    return number.rstrip("0").rstrip(".") or "0" if "." in number else number


class OptionTexts:
    """A row's options. Their texts are prepared only if a reply needs them."""

    def __init__(self, options: Sequence[str], question: str = "") -> None:
        self.options, self.question = options, question
        self.letters = ascii_uppercase[: len(options) or None]

    @cached_property
    def stem(self) -> str:
        """The question without its options and what follows them."""
        return re.split(r"\n\W*(?:A[.)]|Options|Choices)", self.question)[0][-2000:].strip()

    @cached_property
    def yes_and_no(self) -> tuple[str, str] | None:
        """Their letters, if these are the only options."""
        yes, no = self.named_by("yes"), self.named_by("no")
        return (yes, no) if yes and no and len(self.options) == 2 else None

    @cached_property
    def _amounts(self) -> list[str]:
        return [_amount(option) for option in self._flat]

    @property
    def are_numbers(self) -> bool:
        return bool(self.options) and all(self._amounts)

    @cached_property
    def _flat(self) -> list[str]:
        return [flatten(option[:2000]).strip() for option in self.options[:26]]

    @cached_property
    def _keys(self) -> list[str]:
        return [_key(option) for option in self._flat]

    def named_by(self, text: str) -> str | None:
        """The letter of the option that has just this text."""
        key = _key(text)
        found = [at for at, known in enumerate(self._keys) if key and known == key]
        if len(found) > 1:  # As with the genotypes Aa and AA.
            found = [at for at in found if self._flat[at].rstrip(".") == text.strip(" .")][:1]
        return self.letters[found[0]] if found else None

    def opens(self, text: str, letter: str) -> bool:
        """Whether the text starts with the text of that option."""
        at = self.letters.find(letter)
        key = self._keys[at] if 0 <= at < len(self.options) else ""
        return bool(key) and _key(text).startswith(key)

    def within(self, text: str) -> list[str]:
        """The options whose text is part of a sentence, and not only as part of another's."""
        sentence = " ".join(text.casefold().split())
        spans = {}
        for letter, option in zip(self.letters, self._flat, strict=False):
            wanted = re.sub(r"^(?:an?|the) ", "", " ".join(option.casefold().split())).rstrip(".")
            at = sentence.rfind(wanted) if wanted and (wanted[1:] or wanted.isdigit()) else -1
            end = at + len(wanted)
            joined = re.search(r"(?:[\w/^-]|\d[.,])$", sentence[max(0, at - 2) : max(0, at)])
            if at >= 0 and not joined and not re.match(r"[\w/^%]|[.,]\d", sentence[end:]):
                spans[letter] = (at, end)
        return [
            letter
            for letter, (start, end) in spans.items()
            if not any(a <= start and end <= b and b - a > end - start for a, b in spans.values())
        ]

    def texts_within(self, text: str) -> list[str]:
        return [self._flat[self.letters.index(letter)] for letter in self.within(text)]

    def valued(self, text: str) -> str:
        """The letter of the only option with this number, whatever its unit. Otherwise ""."""
        amount = _amount(text.strip("⟦⟧"))
        alone = amount and self._amounts.count(amount) == 1
        return self.letters[self._amounts.index(amount)] if alone else ""

    def paraphrased(self, text: str) -> list[str]:
        """The options whose words are all in a sentence, in their order, with others between."""
        said = stems(text)

        def is_said(option: str) -> bool:
            rest, wanted = iter(said), stems(option)
            return len("".join(wanted)) > 2 and all(stem in rest for stem in wanted)

        return [at for at, option in zip(self.letters, self._flat, strict=False) if is_said(option)]
