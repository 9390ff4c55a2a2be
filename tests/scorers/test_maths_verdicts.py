import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scorer_calls import boxed, verdict

from proctor.core.errors import ScorerError

quick = settings(derandomize=True, max_examples=20, deadline=None)
fractions = st.fractions(-50, 50, max_denominator=30)


def latex(value, times=1):
    return f"\\frac{{{value.numerator * times}}}{{{value.denominator * times}}}"


@quick
@given(fractions, st.integers(2, 9), st.integers(1, 200))
def test_a_number_survives_rewriting_but_not_the_least_change(value, times, digits):
    forms = [latex(value, times), f"x={value}", f"{latex(value + times)}-\\sqrt{{{times**2}}}"]
    forms.append(f"\\frac{{{latex(value)}\\sqrt{{{times}}}}}{{{times}^{{1/2}}}}")
    for form in forms:
        assert boxed(form, latex(value)).correct
        assert not boxed(f"{form}+10^{{-{digits}}}", latex(value)).correct


@quick
@given(st.lists(st.integers(-9, 9), min_size=2, max_size=4), st.integers(0, 4))
def test_a_polynomial_survives_expanding_but_not_a_changed_coefficient(roots, place):
    coefficients = [1]
    for root in roots:
        pairs = zip([0, *coefficients], [*coefficients, 0], strict=True)
        coefficients = [higher - root * lower for higher, lower in pairs]

    def expanded(letter):
        return "".join(f"{c:+}{letter}^{{{power}}}" for power, c in enumerate(coefficients))

    factored = "".join(f"(x{-root:+})" for root in roots)
    assert boxed(expanded("x"), factored).correct
    assert boxed(f"g(t)=k({expanded('t')})", f"f(x)=c{factored}").correct
    coefficients[place % len(roots)] += 1
    assert not boxed(expanded("x"), factored).correct
    assert not boxed(f"g(t)=k({expanded('t')})", f"f(x)=c{factored}").correct


@quick
@given(st.lists(fractions, min_size=3, max_size=5, unique=True))
def test_order_matters_in_a_tuple_and_not_in_a_list(values):
    listed, turned = (", ".join(map(latex, order)) for order in (values, values[::-1]))
    assert boxed(f"\\{{{turned}\\}}", listed).correct
    assert not boxed(", ".join(map(latex, values[1:])), listed).correct
    assert not boxed(f"{listed}, 51", listed).correct
    assert boxed(f"\\left({', '.join(map(str, values))}\\right)", f"({listed})").correct
    assert not boxed(f"({turned})", f"({listed})").correct


@quick
@given(fractions, fractions.filter(lambda gap: gap > 0), st.sampled_from(["[]", "(]", "[)"]))
def test_an_interval_is_its_inequality_with_the_same_ends(low, gap, ends):
    interval = f"{ends[0]}{latex(low)}, {latex(low + gap)}{ends[1]}"
    above, below = ("\\le" if end in "[]" else "<" for end in ends)
    assert boxed(f"{low} {above} x {below} {low + gap}", interval).correct
    assert not boxed(f"{low} < x < {low + gap}", interval).correct
    further = low + gap + Fraction(1, 10**12)
    assert not boxed(f"{low} {above} x {below} {further}", interval).correct


@quick
@given(st.integers(2, 300), st.integers(1, 300), st.integers(-3, 3))
def test_a_residue_class_survives_a_shift_by_its_modulus_only(modulus, residue, shift):
    reference, same = f"n={modulus}k+{residue}", residue + shift * modulus
    assert boxed(f"n\\equiv {same} \\pmod{{{modulus}}}", reference).correct
    assert not boxed(f"n\\equiv {same + 1} \\pmod{{{modulus}}}", reference).correct
    assert not boxed(f"n\\equiv {same} \\pmod{{{2 * modulus}}}", reference).correct


NOTATION = (
    "1 0 25 x n k f( ( ) [ ] \\{ \\} { } , = < \\ge \\in \\mathbb{Z} \\frac \\sqrt ^ _ ! - + / |"
    " \\pm \\dots \\infty \\cup \\pmod \\sum \\text{or} \\text{if} \\text{odd} \\text{except}"
)
PARTS = NOTATION.split()


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from(PARTS), max_size=9), st.sampled_from(["817", "n=9k+4", "f(x)=7x+c"])
)
def test_nonsense_is_never_right_and_never_an_error(parts, reference):
    assert boxed(" ".join(parts), reference).correct is False


@pytest.mark.parametrize(
    "answer",
    [
        "9^{9^{9^9}}",
        "(10^{10})!",
        "\\binom{10^9}{10^8}",
        "e^{e^{e^{e^e}}}",
        "\\sum_{i=1}^{10^{30}} i",
        pytest.param("{" * 500_000 + "8" + "}" * 500_000, id="a megabyte of braces"),
        pytest.param("{" * 100 + "8" + "}" * 100, id="deep"),
        pytest.param("-" * 900 + "8", id="signs"),
        pytest.param("1/" * 400 + "8", id="quotients"),
        pytest.param("\\sqrt" * 700 + "8", id="roots"),
    ],
)
def test_runaway_answers_are_refused(answer):
    assert boxed(answer, "8").correct is False


def test_threads_get_the_same_verdicts():
    pairs = [(f"\\pi 2^{{{n}}}+{n % 2}", f"2^{{{n}}}\\pi") for n in range(10, 900, 37)]
    with ThreadPoolExecutor(8) as threads:
        together = list(threads.map(lambda pair: boxed(*pair), pairs))
    assert together == [boxed(*pair) for pair in pairs]
    assert [one.correct for one in together] == [n % 2 == 0 for n in range(10, 900, 37)]


def test_what_rules_cannot_settle_is_undecided_and_wrong():
    found = boxed("\\text{the second player}", "Bob wins")
    assert (found.correct, found.undecided, found.method) == (False, True, "undecided")
    assert not boxed("7", "8").undecided


def test_the_problem_settles_ranges_and_the_order_of_names():
    assert boxed("\\text{odd } n\\ge 5", "odd $n$").undecided
    question = "Find all integers $n \\ge 4$ that are nice."
    assert boxed("\\text{odd } n\\ge 5", "odd $n$", question=question).correct
    assert not boxed("\\text{odd } n\\ge 7", "odd $n$", question=question).correct
    assert boxed("a=1, t=2", "(2, 1)").undecided
    assert boxed("a=1, t=2", "(2, 1)", question="Find all pairs $(t, a)$.").correct


def test_no_answer_and_no_reference():
    assert verdict("imo_verify", "I give up.", "8").predicted is None
    found = boxed("\\frac12", None)
    assert (found.correct, found.predicted) == (None, "\\frac12")
    with pytest.raises(ScorerError, match="empty"):
        boxed("8", "$ $")


def test_rational_answers_need_no_heavy_import():
    code = (
        "import sys; from proctor.scorers.math.verify import verify;"
        "assert verify('2^{-1}', '0.5').correct;"
        "assert 'mpmath' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
