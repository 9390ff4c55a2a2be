"""The one way in which every scorer finds a reply's final answer.

`text` takes off what is not addressed to the reader. `final` finds where the answer is given: in
a JSON field (`fields`), a box (`boxed`), a statement or a closing sentence. `conclusion` picks the
value out of a sentence or of working. None of them sees the reference, so none can fish for it.
"""

from . import numbers
from .boxed import boxes
from .conclusion import conclusion, shows_working, yes_or_no
from .fields import answer_field
from .final import FinalAnswer, final_answer, reference_answer
from .text import WINDOW, brief, confidence, is_error_body, own_turn, spoken, stems, visible
