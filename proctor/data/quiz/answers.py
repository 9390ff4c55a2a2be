"""Reading a file's references. Those of choices are read in the one way that fits every row."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from proctor.core.references import COMPARED, reference_kind
from proctor.core.tool_calls import calls_in
from proctor.data.choices import FORMS, Choices, picked
from proctor.data.columns import is_filled
from proctor.data.quiz.layout import Layout
from proctor.data.quiz.questions import Question, composed
from proctor.data.quiz.shapes import ALL_NEEDED, DOUBTFUL, WORKING
from proctor.data.rows import DataRow, Rows
from proctor.data.tables import cell_text
from proctor.data.values import list_of_texts, listed_choices, unpacked, with_numbers

_NUMBER = re.compile(r"[-+]?\$?(\d+|\d{1,3}(,\d{3})+)(\.\d+)?")
_LETTERS_ONLY = re.compile(r"\([A-Z]\).*|[A-Z][.)]?|[A-Z]([ ,;]*[A-Z])+", re.DOTALL)
_POSITIONS = {"from-0": "positions that count from 0", "from-1": "positions that count from 1"}
_LONG_ANSWER = 300
UNANSWERABLE = "unanswerable"


class RightAnswer(NamedTuple):
    accepted: Sequence[str] = ()
    """The reference, then its alternatives. Empty if the row has none."""
    listed: tuple[str, ...] = ()
    """The options that the question's own text lists, where the reference is a letter of them."""
    working: str = ""
    scorer: str = ""
    rubric: Mapping[str, object] = {}
    """What the scorer must know of the reference's form."""


class Answers:
    """Every row's answer, and what there is to say about them. Raises DataError."""

    def __init__(self, rows: Rows, layout: Layout, asked: Sequence[Question], form: str) -> None:
        self._rows, self._layout, self._asked, self._form = rows, layout, asked, form
        self.notes: list[str] = []
        self.several = False
        """Some row has more than one right option."""
        self._worked = self._lists = 0
        if form == "auto" and rows.columns.shape and rows.columns.shape.asks:
            self._form = "written"  # A program's output may be a list.
        calling = {n: calls for n in range(len(asked)) if (calls := self._calls(n))}
        given = [
            [] if n in calling else self._parts(rows.all[n], one) for n, one in enumerate(asked)
        ]
        choosing = {n: parts for n, parts in enumerate(given) if parts and asked[n].choices.texts}
        letters = self._letters(choosing) if choosing else {}
        self.all = [
            calling.get(n)
            or (RightAnswer([letters[n]]) if n in letters else self._open(rows.all[n], parts))
            for n, parts in enumerate(given)
        ]
        self._warn_of_keys([*letters.values(), *(a.accepted[0] for a in self.all if a.listed)])
        self._open_rows = [
            n
            for n, answer in enumerate(self.all)
            if answer.accepted
            and not (n in letters or n in calling or answer.listed or asked[n].wrong)
        ]
        self._warn_of_texts()

    def _calls(self, number: int) -> RightAnswer | None:
        """The answer of a row that expects tool calls, or that has tools and expects none."""
        asked, cell = self._asked[number], self._rows.all[number].value("answer")
        given = asked.reply or cell
        if not (asked.tools or (asked.reply or "").startswith(('[{"name"', "<tool_call>"))):
            return None
        given = with_numbers(unpacked(given))
        calls = calls_in(given)
        if not calls and given != []:
            return None
        is_bfcl = isinstance(given, list) and all(
            len(one) == 1 and "name" not in one for one in given
        )
        listed = is_bfcl and all(
            isinstance(v, list) for c in calls for v in c["arguments"].values()
        )
        rubric = {"alternatives": True} if calls and listed else {}
        return RightAnswer(
            [json.dumps(calls, ensure_ascii=False)], scorer="tool_calls", rubric=rubric
        )

    def _parts(self, row: DataRow, asked: Question) -> list[str]:
        """The answer's text, or the texts of a list."""
        cell = list(asked.right) or row.value("answer")
        if asked.reply is not None:
            if is_filled(cell) and row.text("answer") != asked.reply.strip():
                raise row.error(
                    "the messages end with the assistant's turn, and there is another answer "
                    "too. Remove one of the two."
                )
            cell = asked.reply
        if self._form == "written" and not asked.choices.texts:
            is_whole = isinstance(cell, list | dict)
            cell = json.dumps(with_numbers(cell), ensure_ascii=False) if is_whole else cell
        elif isinstance(cell, list) and not asked.choices.texts and self._form != "any-of":
            if cell[1:] and any(type(item) not in (str, dict) for item in cell):
                raise row.error(
                    "the answer is a list, and not of texts. Give --answer-form any-of if each "
                    "item is a right answer, or --answer-form written if the whole list is."
                )
        elif not (asked.wrong or cell in asked.choices.texts):
            cell = list_of_texts(cell) or cell
        return _texts(row, "answer", cell)

    def _letters(self, given: dict[int, list[str]]) -> dict[int, str]:
        forms = [self._form] if self._form in FORMS else list(FORMS)
        furthest = 0
        for self.several in (False, True):
            fitting: dict[str, dict[int, str]] = {}
            for form in forms:
                if "letters" in fitting or (form == "letters and texts" and fitting):
                    continue
                found = {}
                for number, parts in given.items():
                    if not (key := picked(parts, self._asked[number].choices, form, self.several)):
                        furthest = max(furthest, number)
                        break
                    found[number] = key
                else:
                    fitting[form] = found
            if fitting:
                return self._likeliest(fitting)
        count = sum(map(bool, self._asked[furthest].choices.texts))
        raise self._rows.all[furthest].error(
            f"the answer {', '.join(given[furthest])[:40]!r} does not name one of the {count} "
            "options as the other rows do. Give each answer as a letter or, if the rows have no "
            "options, say so with --data-column options=."
        )

    def _likeliest(self, fitting: dict[str, dict[int, str]]) -> dict[int, str]:
        columns, warn = self._rows.columns, self._rows.info.warnings.append
        form = next(iter(fitting))
        if list(fitting) == list(_POSITIONS):
            if not columns.shape or columns.shape.first_position is None:
                raise self._rows.all[min(fitting[form])].error(
                    "the answers are positions that may count from 0 or 1. Say which with "
                    "--answer-form from-0 or --answer-form from-1."
                )
            form = f"from-{columns.shape.first_position}"
        elif form in _POSITIONS and self._form != form:
            warn(f"The answers of {columns.source} were read as {_POSITIONS[form]}.")
        elif form == "texts" and (others := [f for f in fitting if fitting[f] != fitting[form]]):
            warn(
                f"The answers of {columns.source} were read as the options' texts, but may be "
                f"positions. If so, give --answer-form {' or '.join(others)}."
            )
        self.notes.append(f"Answers name options by {_POSITIONS.get(form, form)}.")
        if self.several:
            self.notes.append("Where several options are right, a reply must give them all.")
        return fitting[form]

    def _open(self, row: DataRow, parts: list[str]) -> RightAnswer:
        asked = self._asked[row.number]
        if asked.wrong and (len(parts) != 1 or len(asked.wrong) > 25):
            raise row.error("it needs one right answer, beside at most 25 wrong ones.")
        if not parts and row.cells.get("is_impossible") is True:
            return RightAnswer([UNANSWERABLE, "no answer"])
        if asked.wrong or not parts:
            return RightAnswer(parts)
        if parts[1:] and self._layout["answer"] == [ALL_NEEDED] and self._form != "any-of":
            return RightAnswer([", ".join(parts)], rubric={"parts": parts})
        self._lists += len(parts) > 1
        cells = (row.cells.get(key) for key in self._layout["also_accepted"])
        also = [t for c in cells for t in _texts(row, "also_accepted", list_of_texts(c) or c)]
        if self._form == "written" or parts[1:]:
            return RightAnswer(list(dict.fromkeys([*parts, *also])))
        text = parts[0]
        listed = listed_choices(asked.text) if _LETTERS_ONLY.fullmatch(text) else ()
        if listed and (letters := picked(parts, Choices(listed), "letters", several=True)):
            return RightAnswer([letters, *also], listed)
        if isinstance(truth := row.value("answer"), bool):
            also.append("yes" if truth else "no")
        has_mark = "####" in text or "\\boxed" in text
        for match in filter(None, (form.fullmatch(text) for form in WORKING if has_mark)):
            self._worked += 1
            text = match["answer"].strip()
            bare = text.replace(",", "") if _NUMBER.fullmatch(text) else text
            working = re.sub(r"<<[^<>\n]*>>", "", match["working"]).strip()
            return RightAnswer(list(dict.fromkeys([bare, text, *also])), working=working)
        return RightAnswer(list(dict.fromkeys([text, *also])))

    def _warn_of_keys(self, keys: Sequence[str]) -> None:
        if len(keys) > 2 and len(set(keys)) == 1:
            self._rows.info.warnings.append(
                f"Every answer of {self._rows.columns.source} is the same letter, {keys[0]}, so "
                "a model that always says it scores 100%. To have the options shuffled, give the "
                "right one as the answer, and the others as --data-column wrong=COLUMN."
            )

    def _warn_of_texts(self) -> None:
        warn = self._rows.info.warnings.append
        for doubt, pattern in DOUBTFUL.items():
            odd = [n for n in self._open_rows if pattern.fullmatch(self.all[n].accepted[0])]
            for n in odd[:3]:
                text = self.all[n].accepted[0][:60]
                warn(f"{self._rows.all[n].where}: the answer {text!r} {doubt}")
            if odd[3:]:
                warn(f"The same goes for {len(odd) - 3} more answers.")
        if self._worked:
            self.notes.append(
                f"{self._worked:,} answers are working, of which the final answer is compared."
            )
        whole = [n for n in self._open_rows if _is_working(self.all[n].accepted[0])]
        if self._worked and whole:
            warn(
                f"{self._rows.all[whole[0]].where}: no one final answer is marked in the working, "
                f"so all of it is compared. {len(whole):,} rows are like this. Shorten each."
            )
        if self._lists:
            self.notes.append(
                f"{self._lists:,} answers are lists, of which any one item is right. If the whole "
                "list is the answer, give --answer-form written."
            )

    def how_compared(self) -> list[str]:
        """What the default scorer makes of the references."""
        texts = {n: self.all[n].accepted[0] for n in self._open_rows}
        kinds = Counter(reference_kind(text, self._asked[n].text) for n, text in texts.items())
        said = ", ".join(f"{COMPARED[kind]} ({count:,})" for kind, count in kinds.most_common())
        notes = [f"The scorer `auto` compares {said}."] if kinds else []
        if 2 * sum(len(text) > _LONG_ANSWER for text in texts.values()) > len(texts):
            notes.append("Most references are too long to be matched. Give --judge-model.")
        elif kinds["phrase"]:
            notes.append("A phrase in other words is undecided, unless you give --judge-model.")
        return notes


def _is_working(text: str) -> bool:
    return len(text) > _LONG_ANSWER or "\\boxed" in text


def _texts(row: DataRow, role: str, cell: object) -> list[str]:
    items = cell if isinstance(cell, list) else [cell]
    if isinstance(cell, list):
        items = [item.get("text", item) if isinstance(item, dict) else item for item in items]
    try:
        return list(dict.fromkeys(text for item in items if (text := composed(cell_text(item)))))
    except ValueError as error:
        raise row.error(
            f"the {role} {error}. Choose another column, or a field such as {role}.text, with "
            f"--data-column {role}=NAME."
        ) from None
