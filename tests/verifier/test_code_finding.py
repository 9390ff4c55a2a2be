"""The code that a reply means, with or without fences."""

import random

import pytest

from proctor.verifier.reply import code_of

PROMPT = "def shown(n):\n    return n\n\ndef area(r):\n    '''The area.'''\n"
AREA = "def area(r):\n    return 3 * r * r\n"


@pytest.mark.parametrize(
    "reply",
    [
        f"Here is how:\n\n{AREA}\nThis multiplies them.\nDone",
        f"[PYTHON]\n{AREA}[/PYTHON]",
        f"if you like, use this one.\n{AREA}\nNote: simple\nassert area(1) == 99",
        f"```python\ndef area(r):\n    return (\n```\nOops.\n```python\n{AREA}```\n"
        "```\narea(2)\n```",
        f"```python\n{AREA}```\nIn short:\n```\ndef area(r): ... and so on\n```",
        f"```python\n{AREA}```\nIt sits beside:\n```python\ndef shown(n):\n    return n\n```",
        "First:\n```python\nimport math\nK = 3\ndef sq(x):\n    return math.pow(x, 2)\nprint(1/0)\n"
        "```\nThen:\n```python\ndef area(r):\n    return K * sq(r)\n```",
        "A helper:\n\ndef sq(x):\n    return x * x\n\nAnd now the rest:\n\n"
        "def area(r):\n    return 3 * sq(r)\n",
        "The body:\n\n    side = r * r\n    return 3 * side\n\nThat is all.",
        f"{AREA}\nFor example:\n```\n>>> area(2)\n12\n```",
    ],
)
def test_the_code_that_is_found_runs(reply):
    names = {}
    exec(PROMPT + code_of(reply, PROMPT), names)
    assert names["area"](2) == 12


def test_prose_of_any_kind_around_the_code_changes_nothing():
    draw = random.Random(1)
    words = [
        "if",
        "for",
        "it's",
        "(",
        "x = 1,",
        "class",
        "so:",
        '"',
        "from here",
        "Sure",
        "def",
        "1.",
    ]
    for _ in range(200):
        before, after = (" ".join([*draw.choices(words, k=5), "we go on."]) for _ in range(2))
        assert code_of(f"{before}\n\n{AREA}\n{after}", PROMPT) == AREA


@pytest.mark.parametrize("form", ["{}", "Here it is:\n```python\n{}```"])
def test_a_body_keeps_the_helpers_that_follow_it(form):
    code = "    return twice(n)\n\ndef twice(n):\n    return 2 * n\n"
    assert code_of(form.format(code), "def double(n):") == code
