"""A user's own rows: a question and an answer, perhaps with options, context and images."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from proctor.core import registry, turns
from proctor.core.errors import DataError
from proctor.core.files import plain
from proctor.core.task import Task
from proctor.data.benchmark import Dataset
from proctor.data.choices import shuffled
from proctor.data.columns import Columns
from proctor.data.prompts import choice_prompt, open_prompt, style_setting
from proctor.data.quiz import scoring
from proctor.data.quiz.answers import UNANSWERABLE, Answers
from proctor.data.quiz.layout import Layout, image_keys, layout_of
from proctor.data.quiz.questions import attachments, composed, read_question
from proctor.data.quiz.shapes import EXTRA_ROLES, ROLES, SHAPES
from proctor.data.rows import Rows, configs_of, load_rows
from proctor.data.tables import column_key
from proctor.data.template import OWN_NAMES, Template
from proctor.data.values import with_numbers
from proctor.options import Options
from proctor.options.data import ANSWER_FORM, OPTION_SEED, PROMPT_STYLE, PROMPT_TEMPLATE
from proctor.options.run import SCORER


def load_questions(source: str, options: Options, *, sample: Path | None = None) -> list[Dataset]:
    """Read a file, a folder or a hub dataset as `custom` does, working out its layout.

    A benchmark's `load` can return the result. `sample` is read for the source "sample".
    """
    template = options[PROMPT_TEMPLATE]
    placed = Template(template).names - OWN_NAMES if template else ()
    datasets = []
    for config in configs_of(source, options):
        rows = load_rows(
            source,
            ROLES | dict.fromkeys(EXTRA_ROLES, ()),
            options,
            required=["question"],
            config=config,
            sample=sample,
            shapes=SHAPES,
            image_keys=image_keys,
            more_keys=partial(_more_keys, placed),
            side_keys=partial(_side_keys, placed),
        )
        layout = scoring.without_namesake(rows, layout_of(rows.columns, placed))
        quiz = _Quiz(rows, layout, options)
        datasets += [quiz.dataset(config, style) for style in options[PROMPT_STYLE] or ["cot"]]
    return datasets


def _more_keys(placed: Collection[str], columns: Columns) -> list[str]:
    # The fingerprint follows this order, and saved runs resume by it.
    layout = layout_of(columns, placed)
    return [*layout["question"], *layout["options"], *layout["wrong"], *layout["context"]]


def _side_keys(placed: Collection[str], columns: Columns) -> list[str]:
    """Each task's own digest covers these, so a change to one concerns only its row."""
    layout = layout_of(columns, placed)
    roles = (*scoring.ROLES, "also_accepted", "template", "tools", "history", "system")
    return ["is_impossible", *(key for role in roles for key in layout[role])]


class _Quiz:
    """Checks every row at once, while a mistake has cost nothing, and then builds tasks."""

    def __init__(self, rows: Rows, layout: Layout, options: Options) -> None:
        self.rows, self.layout, self.options = rows, layout, options
        asks = rows.columns.shape.asks if rows.columns.shape else ""
        self.asked = [read_question(row, layout, asks) for row in rows.all]
        if "is_impossible" in rows.columns.names:
            for asked in self.asked:
                asked.text += f'\n\nIf the text does not say, the answer is "{UNANSWERABLE}".'
        self.answers = Answers(rows, layout, self.asked, options[ANSWER_FORM])
        read = partial(scoring.read_scoring, layout=layout, is_remote=rows.is_remote)
        has_own = any(layout[role] for role in scoring.ROLES)
        self.scoring = list(map(read, rows.all)) if has_own else [read(rows.all[0])] * len(rows.all)
        for row in rows.all:
            row.labels()
            if not (self.answers.all[row.number].accepted or self._needs_no_answer(row.number)):
                rows.columns.require("answer")
                raise row.error("the answer is empty. Fill it in, or remove the row.")
        self._require_pictures()
        self.ids = rows.ids(
            lambda row: " ".join(composed(row.text("id")).split()) or f"custom_{row.number}"
        )

    def _require_pictures(self) -> None:
        """A column that was only guessed to hold pictures may name files that are not needed."""
        columns = self.rows.columns
        guessed = [
            key for key in self.layout["image"] if not key.startswith(("image", "file_name"))
        ]
        for key in () if "image" in columns.given else guessed:
            row = next((row for row in self.rows.all if row.images(key)), self.rows.all[0])
            try:
                for read in row.images(key):
                    read()
            except DataError as error:
                raise row.error(
                    f"the column {columns.names[key]!r} names pictures, but {error}. Put them "
                    "there or, if the questions do not need them, give --data-column image=."
                ) from None

    def _needs_no_answer(self, index: int) -> bool:
        if self._scorer(index) or self.rows.columns.mapped.get("answer") == []:
            return True  # A scorer that does need one refuses the row before any request.
        name = self.options[SCORER]
        return bool(name) and not getattr(registry.load("scorers", name), "needs_reference", False)

    def _scorer(self, index: int) -> str:
        own = self.scoring[index]
        is_open = not (self.options[SCORER] or self.answers.all[index].accepted)
        calls = "" if self.options[SCORER] else self.answers.all[index].scorer
        return own.scorer or calls or (own.implied_scorer if is_open else "")

    def dataset(self, config: str, style: str) -> Dataset:
        scorers = set(map(self._scorer, self.ids))
        notes = list(self.answers.notes)
        identity: dict[str, object] = {"prompt style": style}
        if any(asked.wrong for asked in self.asked):
            identity["--option-seed"] = self.options[OPTION_SEED]
            notes.append(f"Options are shuffled by --option-seed {self.options[OPTION_SEED]}.")
        if scorers == {""} and not self.options[SCORER]:
            notes += self.answers.how_compared()
            notes += [
                f"The {role} counts only with --scorer {scorer}. To send it to the model, give "
                f"--data-column context={self.layout[role][0]}."
                for role, scorer in (("rubric", "rubric"), ("schema", "json_schema"))
                if self.layout[role]
            ]
        return Dataset(
            ids=self.ids,
            task=partial(self.task, style),
            sample_task=partial(self.task, style),
            worked_answer=lambda index: self.answers.all[index].working,
            scorer=(len(scorers) == 1 and scorers.pop()) or "auto",
            setting=style_setting(column_key(config), style),
            info=self.rows.info,
            identity=identity | {"--answer-form": self.options[ANSWER_FORM]},
            reading="\n  ".join([self.rows.reading(self.layout), *notes]),
        )

    def task(self, style: str, index: int, sample: int = 0) -> Task:
        row, asked, answer = self.rows.all[index], self.asked[index], self.answers.all[index]
        options, accepted, scorer = asked.choices.texts, answer.accepted, self._scorer(index)
        if asked.wrong:
            seed = self.options[OPTION_SEED]
            options, accepted = shuffled(accepted[0], asked.wrong, seed, index, sample)
        if not accepted or asked.tools or scorer in scoring.WHOLE_REPLY_SCORERS:
            style = "plain"
        if options:
            several = self.answers.several
            prompt = choice_prompt(asked.text, options, style, several=several, gaps=True)
        else:
            # A conversation is sent as its author wrote it.
            prompt = open_prompt(asked.text, "plain" if asked.messages else style)
        messages: list[turns.Turn] = list(asked.messages)
        if messages:
            at = turns.last_question(messages)
            messages[at] = turns.with_text(messages[at], prompt)
        metadata = {key: plain(with_numbers(row.cells.get(key))) for key in self.layout["template"]}
        metadata = {key: "" if value is None else value for key, value in metadata.items()}
        metadata |= {role: composed(text) for role, text in row.labels().items()}
        if (given := composed(row.text("id"))) not in ("", self.ids[index]):
            metadata["dataset_id"] = given
        system = (composed(row.text("system", key=key)) for key in self.layout["system"])
        return Task(
            id=self.ids[index],
            prompt=prompt,
            reference=accepted[0] if accepted else None,
            also_accepted=tuple(accepted[1:]),
            attachments=attachments(row, self.layout, asked, prompt),
            options=options or answer.listed,
            system_prompt="\n\n".join(filter(None, system)),
            metadata=metadata,
            rubric={**self.scoring[index].rubric, **answer.rubric},
            scorer=scorer,
            must_pass=self.scoring[index].must_pass,
            messages=messages,
            question=asked.text,
            tools=tuple(asked.tools),
        )
