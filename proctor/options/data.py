"""Which part of a dataset is read, and how its rows are put to the model."""

from proctor.options import choice, flag, integer, repeated, value

TITLE = "data and prompts"

ROLES = (
    *("id", "question", "context", "answer", "also_accepted", "options", "wrong", "image"),
    *("subject", "category", "level", "system", "scorer", "rubric", "schema", "must_pass"),
    *("tools", "history"),
)
OWN_OPTIONS = (
    *("scorer", "num-samples", "max-tasks", "dataset-index", "shuffle", "data-config"),
    *("data-split", "data-column", "data-category", "answer-form", "option-seed"),
    *("prompt-style", "prompt-template", "few-shot", "few-shot-from", "contest"),
    *("no-shuffle", "text-only", "data-header"),
)
"""The options that one benchmark of a run may have its own value for."""


def column(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals or role.strip() not in ROLES:
        raise ValueError(f"expected ROLE=COLUMN, where ROLE is one of: {', '.join(ROLES)}")
    return role.strip(), name.strip()


def own_option(text: str) -> tuple[str, str, str]:
    """The benchmark, the option and its value."""
    target, equals, given = text.partition("=")
    name, _, option = target.strip().rpartition(":")
    option = option.strip("- ").replace("_", "-")
    if not (name and equals) or option not in OWN_OPTIONS:
        raise ValueError(
            f"expected NAME:OPTION=VALUE, like aime:num-samples=4, where OPTION is one of: "
            f"{', '.join(OWN_OPTIONS)}"
        )
    return name, option, given


DATA_OPTION = repeated(
    "data-option",
    "NAME:OPTION=VALUE",
    own_option,
    "an option for one benchmark or named file alone, such as gsm8k:scorer=math, "
    "aime:num-samples=4 or quiz:data-column=answer=key; repeatable",
    recorded=False,
    affects="answer",
    by_owner=True,
)
DATA_CONFIG = repeated(
    "data-config",
    "NAME",
    str,
    "MMMU-Pro: vision (default), 'standard (4 options)' or 'standard (10 options)'; or a config "
    "of your own hub dataset; repeatable",
    affects="nothing",
)
DATA_SPLIT = value(
    "data-split",
    "NAME",
    str,
    "",
    "the split to read (default: test, else validation, dev or train)",
    affects="answer",
    by_owner=True,
)
DATA_COLUMN = repeated(
    "data-column",
    "ROLE=COLUMN",
    column,
    f"which column, or dotted path, holds a role ({', '.join(ROLES)}); repeatable",
    affects="answer",
    by_owner=True,
)
DATA_HEADER = repeated(
    "data-header",
    "NAME,NAME",
    str,
    "the column names of a CSV or TSV file that has no header, such as question,answer",
    commas=True,
    affects="answer",
    by_owner=True,
)
DATA_CATEGORY = repeated(
    "data-category",
    "NAME",
    str,
    "only rows of this category or subject; repeatable",
    affects="selection",
)
TEXT_ONLY = flag("text-only", "only the rows that have no image", affects="selection")
SHUFFLE = value(
    "shuffle",
    "SEED",
    integer(0),
    None,
    "the seed with which --max-tasks draws its rows (default: 0)",
    affects="selection",
)
NO_SHUFFLE = flag("no-shuffle", "make --max-tasks take the first rows", affects="selection")
ANSWER_FORM = value(
    "answer-form",
    "FORM",
    choice("auto", "written", "any-of", "letters", "texts", "from-0", "from-1"),
    "auto",
    "how your own file gives its answers: written (take each as it stands), any-of (a list holds "
    "alternatives); for options letters, texts, or positions from-0 or from-1",
    affects="answer",
    by_owner=True,
)
OPTION_SEED = value(
    "option-seed",
    "SEED",
    integer(0),
    0,
    "orders the options of rows that give a right answer beside wrong ones, as GPQA's do",
    affects="answer",
    by_owner=True,
)
PROMPT_STYLE = repeated(
    "prompt-style",
    "cot,direct",
    choice("cot", "direct", "plain"),
    "your own rows and choice benchmarks: cot (default) asks for reasoning first, direct for the "
    "answer alone, and plain adds no instruction",
    commas=True,
    affects="answer",
    by_owner=True,
)
PROMPT_TEMPLATE = value(
    "prompt-template",
    "FILE",
    str,
    "",
    "a Jinja template that writes each row's prompt, in place of the benchmark's wording",
    recorded=False,
    affects="answer",
    by_owner=True,
)
FEW_SHOT = value(
    "few-shot",
    "N",
    integer(0),
    0,
    "answered examples to put before each question",
    affects="answer",
)
FEW_SHOT_FROM = value(
    "few-shot-from",
    "SOURCE",
    str,
    "",
    "the file, hub id or split that holds the examples (default: the data's dev, train or "
    "validation split)",
    recorded=False,
    affects="answer",
    by_owner=True,
)
