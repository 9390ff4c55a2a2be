"""The value of a tree, and the truth of a condition, for given values of the symbols."""

import math
import zlib
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import chain
from typing import Any

from ..notation.tree import Node, Unreadable, node, symbols, uses, walk
from .arithmetic import MAX_BITS, Arithmetic, Number, TooLarge, Undefined, is_exact

Values = Mapping[str, Number]

_ORDER = {"<": (-1,), "≤": (-1, 0), ">": (1,), "≥": (0, 1)}
_SIGNS = {
    "positive": (1,),
    "negative": (-1,),
    "nonnegative": (0, 1),
    "nonpositive": (-1, 0),
    "nonzero": (-1, 1),
}
_RATIOS = {"tan": ("sin", "cos"), "cot": ("cos", "sin"), "sec": ("", "cos"), "csc": ("", "sin")}
_MAX_FACTORED = 10**12


class Evaluator(Arithmetic):
    def value(self, tree: Node, values: Values) -> Any:
        """A number, or a tuple of them. Raises Undefined."""
        self.spend()
        op = tree.op
        if op == "number":
            return tree.value
        if op == "symbol":
            return values[tree.name] if tree.name in values else self._indexed(tree.name, values)
        if op in ("group", "brackets", "degrees"):
            return self.value(tree.args[0], values)
        if op == "constant":
            return self.constant(tree.name)
        if op == "tuple":
            return tuple(self.value(arg, values) for arg in tree.args)
        if op in ("add", "mul"):
            parts = (self.value(arg, values) for arg in tree.args)
            return reduce(lambda left, right: self._combine(op, left, right), parts)
        if op == "pow":
            return self.power(*(self.scalar(arg, values) for arg in tree.args))
        if op == "call":
            return self._call(tree, values)
        return self._rarer(tree, values)

    def scalar(self, tree: Node, values: Values) -> Number:
        found = self.value(tree, values)
        if isinstance(found, tuple):
            raise Unreadable("a tuple stands where a number should")
        return found

    def integer(self, value: Number) -> int:
        whole = self.as_integer(value)
        if whole is None:
            raise Undefined
        return whole

    def _rarer(self, tree: Node, values: Values) -> Any:
        if tree.op == "percent":
            return self.divide(self.scalar(tree.args[0], values), 100)
        if tree.op in ("sum", "prod"):
            first, last = (self.integer(self.scalar(arg, values)) for arg in tree.args[1:])
            total, step = (0, self.add) if tree.op == "sum" else (1, self.multiply)
            for index in range(first, last + 1):
                total = step(total, self.scalar(tree.args[0], {**values, tree.name: index}))
            return total
        if tree.op == "cases":
            for result, condition in zip(tree.args[::2], tree.args[1::2], strict=True):
                if self.holds(condition, values):
                    return self.value(result, values)
            raise Undefined
        if tree.op == "conjugate":
            # A symbol and its conjugate are independent, so any other value will serve.
            mirrored = {name: self.add(self.multiply(x, 3), 11) for name, x in values.items()}
            return self.scalar(tree.args[0], mirrored).conjugate()
        if tree.op == "apply":
            return self._unknown_function(tree, values)
        if tree.op == "infinity":
            raise Undefined
        raise Unreadable("a condition stands where a value should")

    def _unknown_function(self, tree: Node, values: Values) -> Number:
        """A stand-in with no special property. Without a name it is "any function of these"."""
        total: Number = zlib.crc32(tree.name.encode(errors="replace")) % 97
        for place, arg in enumerate(tree.args):
            x = self.scalar(arg, values)
            shifted = self.add(x, Fraction(7 + (place if tree.name else 0), 3))
            total = self.add(total, self.power(shifted, 3))
        return total

    def _indexed(self, name: str, values: Values) -> int:
        """The term of a sequence, such as p_i inside a product over i."""
        base, _, index = name.rpartition("_")
        if index not in values:
            raise Unreadable(f"{name} has no value")
        return 2 + zlib.crc32(f"{base}{self.integer(values[index]) % 1000}".encode()) % 4

    def _combine(self, op: str, left: Any, right: Any) -> Any:
        if not isinstance(left, tuple) and not isinstance(right, tuple):
            return self.add(left, right) if op == "add" else self.multiply(left, right)
        if not isinstance(left, tuple):
            left, right = right, left
        if op == "mul" and not isinstance(right, tuple):
            return tuple(self._combine(op, part, right) for part in left)
        if op == "add" and isinstance(right, tuple) and len(left) == len(right):
            return tuple(self._combine(op, a, b) for a, b in zip(left, right, strict=True))
        raise Unreadable("tuples are combined in an unknown way")

    def _call(self, tree: Node, values: Values) -> Number:
        name, given = tree.name, [self.scalar(arg, values) for arg in tree.args]
        x = given[0]
        if name in ("min", "max"):
            wanted = 1 if name == "max" else -1
            return reduce(lambda a, b: b if self.sign(self.subtract(b, a)) == wanted else a, given)
        if name in ("gcd", "lcm"):
            self.spend(sum((self.integer(n).bit_length() // 1000) ** 2 for n in given))
            pairwise = math.gcd if name == "gcd" else math.lcm
            return reduce(lambda a, b: self.checked(pairwise(a, b)), map(self.integer, given))
        if len(given) == 2:
            return self._binary(name, *given)
        if len(given) > 2 or name == "binom":
            raise Unreadable(f"{name} has the wrong number of arguments")
        if name in ("floor", "ceil"):
            return self.floor(x) if name == "floor" else -self.floor(-x)
        if name == "abs":
            return abs(x)
        if name == "gamma":
            return self._factorial(self.integer(x) - 1, 1)
        if name in ("factorial", "factorial2"):
            return self._factorial(self.integer(x), 1 if name == "factorial" else 2)
        if name in ("sinh", "cosh", "tanh"):
            up, down = self.function("exp", x), self.function("exp", -x)
            odd, even = self.subtract(up, down), self.add(up, down)
            return self.divide(even if name == "cosh" else odd, even if name == "tanh" else 2)
        if name in ("sin", "cos", *_RATIOS) and uses(tree.args, "degrees"):
            x = self.multiply(x, self.divide(self.constant("pi"), 180))
        if name in _RATIOS:
            return self.divide(*(self.function(f, x) if f else 1 for f in _RATIOS[name]))
        return self.function("ln" if name == "log" else name, x)

    def _binary(self, name: str, x: Number, y: Number) -> Number:
        if name == "log":
            return self.divide(self.function("ln", x), self.function("ln", y))
        if name == "mod":
            return self.subtract(x, self.multiply(y, self.floor(self.divide(x, y))))
        if name != "binom":
            raise Unreadable(f"{name} has the wrong number of arguments")
        top, chosen = self.as_integer(x), self.integer(y)
        if top is None or top < 0:
            total: Number = int(chosen >= 0)
            for step in range(chosen):
                self.spend(5)
                total = self.divide(self.multiply(total, self.subtract(x, step)), step + 1)
            return total
        if not 0 <= chosen <= top:
            return 0
        if min(top, min(chosen, top - chosen) * top.bit_length()) > MAX_BITS // 4:
            raise TooLarge
        self.spend(min(chosen, top - chosen))
        return self.checked(math.comb(top, chosen))

    def _factorial(self, n: int, step: int) -> Number:
        if n < 1 - step:
            raise Undefined
        if n * n.bit_length() > MAX_BITS * step:
            raise TooLarge
        self.spend(n // 4)
        return self.checked(math.factorial(n) if step == 1 else math.prod(range(n, 0, -2)))

    def holds(self, condition: Node, values: Values) -> bool:
        """A condition about something undefined is false."""
        self.spend()
        op, args = condition.op, condition.args
        if op == "and":
            return all(self.holds(arg, values) for arg in args)
        if op == "or":
            return any(self.holds(arg, values) for arg in args)
        if op == "not":
            return not self.holds(args[0], values)
        try:
            if op == "exists":
                return self._exists(condition, values)
            if op == "is":
                return self._has(condition.name, *(self.scalar(arg, values) for arg in args))
            if op in _ORDER:
                return self._order(args[0], args[1], values) in _ORDER[op]
            left, right = (flatten(self.value(arg, values)) for arg in args)
            return len(left) == len(right) and all(map(self.equal, left, right))
        except TooLarge:
            raise Unreadable("a condition holds too large a number") from None
        except Undefined:
            return False

    def _order(self, left: Node, right: Node, values: Values) -> int:
        if infinite := infinity_sign(left) - infinity_sign(right):
            return 1 if infinite > 0 else -1
        return self.sign(self.subtract(self.scalar(left, values), self.scalar(right, values)))

    def _exists(self, condition: Node, values: Values) -> bool:
        """Whether some integer meets the body. A linear equation that opens it is solved."""
        body, name = condition.args[0], condition.name
        tries = list(range(-2, 41))
        if body.op == "and" and body.args[0].op == "=":
            left, right = body.args[0].args
            at0, at1 = (
                self.subtract(self.scalar(left, at), self.scalar(right, at))
                for at in ({**values, name: 0}, {**values, name: 1})
            )
            if not self.equal(at0, at1):
                root = self.floor(self.divide(at0, self.subtract(at0, at1)))
                linear = not uses([node("and", left, right)], "pow")
                tries = [root] if linear else tries
        return any(self.holds(body, {**values, name: k}) for k in tries)

    def _has(self, name: str, x: Number, other: Number = 0) -> bool:
        if name in ("real", "function", "anything"):
            return True
        if name in _SIGNS:
            return self.sign(x) in _SIGNS[name]
        if name in ("rational", "irrational"):
            return self.is_rational(x) == (name == "rational")
        n, m = self.integer(x), self.integer(other)
        self.spend((n.bit_length() // 500) ** 2)
        if name in ("integer", "natural"):
            return name == "integer" or n > 0
        if name in ("odd", "even"):
            return n % 2 == (name == "odd")
        if name == "multiple":
            return n % m == 0 if m else n == 0
        if name == "divisor":
            return n > 0 and m % n == 0
        if name == "coprime":
            return math.gcd(n, m) == 1
        if name == "power":
            return n == 1 or (n > 1 and m > 1 and m ** round(math.log(n, m)) == n)
        if name == "square":
            return n >= 0 and is_exact(self.square_root(n))
        return self._by_factors(name, n)

    def _by_factors(self, name: str, n: int) -> bool:
        if n < 2:
            return n == 1 and name in ("cube", "squarefree")
        if n > _MAX_FACTORED:
            raise Unreadable("a number is too large to factorise")
        self.spend(5 + math.isqrt(n) // 50)
        exponents = _exponents(n)
        return {
            "prime": exponents == [1],
            "composite": exponents != [1],
            "primepower": len(exponents) == 1,
            "squarefree": max(exponents) == 1,
            "cube": all(exponent % 3 == 0 for exponent in exponents),
        }[name]


@lru_cache(maxsize=4096)
def _exponents(n: int) -> list[int]:
    """Those of the primes in `n`, by trial division."""
    exponents = []
    for divisor in chain([2], range(3, math.isqrt(n) + 1, 2)):
        if n % divisor == 0:
            exponents.append(0)
            while n % divisor == 0:
                n //= divisor
                exponents[-1] += 1
        elif divisor * divisor > n:
            break
    return exponents if n == 1 else [*exponents, 1]


def landmarks(conditions: Iterable[Node], evaluator: Evaluator) -> list[Number]:
    """The numbers that conditions compare things with. Sets tend to differ next to them."""
    found: list[Number] = []
    for part in (part for condition in conditions for part in walk(condition)):
        if part.op in ("<", "≤", ">", "≥", "=", "is"):
            for side in part.args:
                if not symbols(side):
                    try:
                        found += flatten(evaluator.value(side, {}))
                    except Undefined:
                        continue
    return list(dict.fromkeys(found))


def infinity_sign(tree: Node) -> int:
    if tree.op == "mul" and len(tree.args) == 2 and tree.args[0].value == -1:
        return -infinity_sign(tree.args[1])
    return int(tree.op == "infinity")


def flatten(value: Any) -> tuple[Number, ...]:
    if isinstance(value, tuple):
        return tuple(part for item in value for part in flatten(item))
    return (value,)
