"""Bounded arithmetic: exact on rationals, and at a precision that fits the numbers otherwise.

Every limit counts bits or steps and none counts seconds, so a verdict never depends on load.
"""

import math
import time
from fractions import Fraction
from functools import cache
from typing import Any

from ..notation.tree import Unreadable

Number = Any
"""An int, a Fraction, or one of mpmath's numbers."""

MAX_BITS = 100_000
MAX_STEPS = 600_000
SCALES = (64, 512, 2_500, 8_000)
"""How many bits the numbers in an inexact calculation may take, at each try."""


class Undefined(Exception):
    """The expression has no real value here."""


class TooLarge(Undefined):
    """The value has more than MAX_BITS bits."""


class NeedsPrecision(Exception):
    """Start again at the next of the SCALES."""


@cache
def _context() -> Any:
    import mpmath

    return mpmath.MPContext()


def is_exact(value: Number) -> bool:
    return isinstance(value, int | Fraction)


def _bits(value: int | Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


class Arithmetic:
    """The operations of one comparison. mpmath keeps global state, so use one at a time.

    Where the numbers take up to s bits, it works with 6s + 256 and calls a difference below
    2^-(4s + 128) zero. So a decimal with more digits only brings a stricter test upon itself.
    """

    def __init__(self, scale: int = SCALES[0]) -> None:
        self.scale = scale
        self.steps = 0
        self._next_pause = 20_000

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > self._next_pause:
            if self.steps > MAX_STEPS:
                raise Unreadable("it takes too many steps to evaluate")
            # Python would make the event loop wait 5 ms for this thread after each system call.
            self._next_pause = self.steps + 300
            time.sleep(0)

    @property
    def mp(self) -> Any:
        context = _context()
        if context.prec != 6 * self.scale + 256:
            context.prec = 6 * self.scale + 256
        return context

    def inexact(self, value: Number) -> Number:
        self.spend(2 + self.scale // 64)
        if not is_exact(value):
            return value
        if _bits(value) > self.scale:
            raise NeedsPrecision
        return self.mp.mpf(value.numerator) / value.denominator

    def checked(self, value: Number, *, cancels: bool = False) -> Number:
        if is_exact(value):
            bits = _bits(value)
            if bits > 1000:
                self.spend(bits // 200 if value.denominator == 1 else (bits // 1000) ** 2 + 5)
                if bits > MAX_BITS:
                    raise TooLarge
            return value.numerator if value.denominator == 1 else value
        if not self.mp.isfinite(value):
            raise Undefined
        if not value or (cancels and self.mp.mag(value) < -4 * self.scale - 128):
            return 0
        if abs(self.mp.mag(value)) > self.scale:
            raise NeedsPrecision
        return value

    def add(self, left: Number, right: Number) -> Number:
        if is_exact(left) and is_exact(right):
            return self.checked(left + right)
        return self.checked(self.inexact(left) + self.inexact(right), cancels=True)

    def subtract(self, left: Number, right: Number) -> Number:
        return self.add(left, -right)

    def multiply(self, left: Number, right: Number) -> Number:
        if is_exact(left) and is_exact(right):
            return self.checked(left * right)
        return self.checked(self.inexact(left) * self.inexact(right))

    def divide(self, top: Number, bottom: Number) -> Number:
        return self.multiply(top, self.power(bottom, -1))

    def equal(self, left: Number, right: Number) -> bool:
        if is_exact(left) and is_exact(right):
            return bool(left == right)
        return bool(self.subtract(left, right) == 0)

    def sign(self, value: Number) -> int:
        if not is_exact(value) and value.imag:
            raise Undefined
        return int(value.real > 0) - int(value.real < 0)

    def power(self, base: Number, exponent: Number) -> Number:
        if base == 0:
            if self.sign(exponent) < 0:
                raise Undefined
            return int(exponent == 0)
        if isinstance(exponent, int) and is_exact(base):
            if abs(base) == 1:
                return base if exponent % 2 else 1
            if (_bits(base) - 1) * abs(exponent) > MAX_BITS:
                raise TooLarge
            return self.checked(base**exponent if exponent >= 0 else Fraction(base) ** exponent)
        if not isinstance(exponent, int) and self.sign(base) < 0:
            if not isinstance(exponent, Fraction) or exponent.denominator % 2 == 0:
                raise Undefined
            return self.power(-base, exponent) * (-1 if exponent.numerator % 2 else 1)
        if is_exact(exponent) and abs(exponent) > MAX_BITS:
            raise TooLarge
        if isinstance(exponent, Fraction) and exponent.denominator == 2:
            return self.power(self.square_root(base), exponent.numerator)
        if isinstance(exponent, int):
            self.spend(exponent.bit_length() * (self.scale // 64) ** 2 // 16)
            return self.checked(self.inexact(base) ** exponent)
        return self.function("exp", self.multiply(self.function("ln", base), exponent))

    def square_root(self, value: Number) -> Number:
        if is_exact(value):
            self.spend((_bits(value) // 1000) ** 2)
            root = Fraction(math.isqrt(value.numerator), math.isqrt(value.denominator))
            if root * root == value:
                return self.checked(root)
        return self.function("sqrt", value)

    def function(self, name: str, value: Number) -> Number:
        """One of mpmath's elementary functions, where its value is real."""
        if name == "exp" and abs(value) > self.scale:
            raise TooLarge if abs(value) > SCALES[-1] else NeedsPrecision
        self.spend(30 + 2 * (self.scale // 64) ** 2)
        argument = self.inexact(value)
        result = getattr(self.mp, name)(argument)
        if result.imag and not argument.imag:
            raise Undefined
        return self.checked(result, cancels=True)

    def constant(self, name: str) -> Number:
        self.spend(self.scale // 16)
        return self.mp.mpc(0, 1) if name == "i" else +getattr(self.mp, name)

    def floor(self, value: Number) -> int:
        if is_exact(value):
            return int(value // 1)
        self.sign(value)
        nearest = int(self.mp.nint(value.real))
        return nearest - (self.sign(self.subtract(value, nearest)) < 0)

    def as_integer(self, value: Number) -> int | None:
        if isinstance(value, int):
            return value
        whole = self.floor(value)
        return whole if self.equal(value, whole) else None

    def is_rational(self, value: Number) -> bool:
        if is_exact(value):
            return True
        close = Fraction(self.floor(self.multiply(value, 1 << 40)), 1 << 40)
        return self.equal(value, close.limit_denominator(10_000))
