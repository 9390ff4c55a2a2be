"""Parsing one formula into a tree."""

from fractions import Fraction

from .series import close_series
from .tokens import MAX_DEPTH, Lexeme, Tokens, spell
from .tree import Node, Unreadable, divide, minus, negative, node, number, symbol, symbols

_END = Lexeme("mark", "")
_CLOSER = {"(": ")", "[": "]", "{": "}", "⌊": "⌋", "⌈": "⌉"}
_ACCENTS = ("\\hat", "\\dot", "\\ddot", "\\tilde")
_STARTS = {
    *_CLOSER,
    *_ACCENTS,
    "\\frac",
    "\\sqrt",
    "\\binom",
    "\\bar",
    "\\sum",
    "\\prod",
    "\\underbrace",
}
_DOTS = node("...")
_INVERSES = {"sin": "asin", "cos": "acos", "tan": "atan"}


def parse_expression(tokens: Tokens) -> Node:
    parser = _Parser(tokens)
    tree = parser.expression()
    if parser.next != _END:
        raise Unreadable(f"{parser.next.text!r} is unexpected")
    return tree


class _Parser:
    """Recursive descent that never backtracks, so its time is linear."""

    def __init__(self, tokens: Tokens) -> None:
        self.rest = list(reversed(tokens))
        self.depth = 0
        self.in_bars = False

    @property
    def next(self) -> Lexeme:
        return self.rest[-1] if self.rest else _END

    def ahead(self, count: int) -> list[Lexeme]:
        return [*self.rest[: -count - 1 : -1], *[_END] * count][:count]

    def take(self, *texts: str) -> str:
        return self.rest.pop().text if self.rest and self.next.text in texts else ""

    def expect(self, text: str) -> None:
        if not self.take(text):
            raise Unreadable(f"{text!r} is missing")

    def expression(self) -> Node:
        tree = self.sum()
        if infix := self.take("mod", "\\choose", "\\over"):
            other = self.sum()
            if infix == "\\over":
                return divide(tree, other)
            return node("call", tree, other, name="mod" if infix == "mod" else "binom")
        return tree

    def sum(self) -> Node:
        terms = []
        sign = self.take("+", "-") or "+"
        while sign:
            term = _DOTS if self.take("...") else self.product()
            terms.append(negative(term) if sign == "-" else term)
            sign = self.take("+", "-")
        return _gather("add", terms)

    def product(self) -> Node:
        factors = [self.factor()]
        while True:
            if self.take("*"):
                if self.next.text != "...":
                    factors.append(self.factor())
            elif self.take("..."):
                factors.append(_DOTS)
            elif self.take("/"):
                # 3/2(x+1) is a coefficient times a bracket, but pi/2n is over all of 2n.
                coefficient = factors[-1].op == "number" and self.next.kind == "number"
                below = self.factor() if coefficient else self.run()
                factors[-1] = divide(factors[-1], below)
                self.descend(len(factors[-1].args[0].args) > 0)
            elif self.starts_factor():
                if self.next.kind == "number" and factors[-1].op == "number":
                    raise Unreadable("two numbers stand side by side")
                factors.append(self.factor())
            else:
                return _gather("mul", factors)

    def run(self, *, of_function: bool = False) -> Node:
        """Factors with no sign between them."""
        factors = [self.factor()]
        while self.starts_factor() and not (of_function and self.next.kind == "function"):
            factors.append(self.factor())
        return _gather("mul", factors)

    def starts_factor(self) -> bool:
        token = self.next
        if token.text == "|":
            return not self.in_bars
        return token.kind in ("number", "symbol", "function") or token.text in _STARTS

    def descend(self, levels: int = 1) -> None:
        self.depth += levels
        if self.depth > 2 * MAX_DEPTH:
            raise Unreadable("it is nested too deeply")

    def factor(self) -> Node:
        depth = self.depth
        self.descend()
        tree = negative(self.factor()) if self.take("-") else self.atom()
        while suffix := self.take("^", "!", "°", "%"):
            self.descend()
            if suffix == "^":
                tree = node("pow", tree, self.exponent())
            elif suffix == "!":
                tree = node("call", tree, name="factorial2" if self.take("!") else "factorial")
            else:
                tree = node("degrees" if suffix == "°" else "percent", tree)
        self.depth = depth
        return tree

    def exponent(self) -> Node:
        self.descend()
        if self.take("-"):
            return negative(self.exponent())
        tree = self.argument(whole=True)
        return node("pow", tree, self.exponent()) if self.take("^") else tree

    def argument(self, *, whole: bool = False) -> Node:
        """What a command takes. Without braces that is one digit, unless `whole`."""
        token = self.next
        if token.kind == "number":
            self.rest.pop()
            if not whole and len(token.text) > 1 and token.text.isdigit():
                self.rest.append(Lexeme("number", token.text[1:]))
                return number(int(token.text[0]))
            return _number(token.text)
        if token.kind == "symbol" and self.ahead(2)[1].text != "_":
            return _named(self.rest.pop().text)
        self.descend()
        return self.atom()

    def atom(self) -> Node:
        if not self.rest:
            raise Unreadable("it ends too soon")
        token = self.rest.pop()
        if token.kind == "number":
            return self.numeral(token.text)
        if token.kind == "symbol":
            return self.name(token.text)
        if token.kind == "function":
            return self.function(token.text)
        if token.text in _CLOSER:
            items = self.items(_CLOSER[token.text])
            inner = items[0] if len(items) == 1 else node("tuple", *items)
            rounding = {"⌊": "floor", "⌈": "ceil"}.get(token.text)
            if rounding:
                return node("call", inner, name=rounding)
            return node("brackets" if token.text == "[" and not items[1:] else "group", inner)
        return self.command(token.text)

    def items(self, closer: str) -> list[Node]:
        outer, self.in_bars = self.in_bars, False
        found = [self.expression()]
        while self.take(",", ";"):
            self.take("gap")
            found.append(self.expression())
        self.expect(closer)
        self.in_bars = outer
        return found

    def command(self, text: str) -> Node:
        if text == "\\frac":
            return divide(self.argument(), self.argument())
        if text == "\\binom":
            top = self.argument()
            pair = ungroup(top)
            arguments = pair.args if pair.op == "tuple" else (top, self.argument())
            return node("call", *arguments, name="binom")
        if text == "\\sqrt":
            index = self.items("]")[0] if self.take("[") else number(2)
            return node("pow", self.argument(whole=True), divide(number(1), index))
        if text == "\\bar":
            return node("conjugate", self.argument())
        if text in _ACCENTS:
            return node("apply", self.argument(), name=text)
        if text in ("\\sum", "\\prod"):
            return self.series(text[1:])
        if text == "\\underbrace":
            return self.repeated_digit(number(0))
        if text == "∞":
            return node("infinity")
        if text == "|":
            self.in_bars = True
            inner = self.expression()
            self.expect("|")
            self.in_bars = False
            return node("call", inner, name="abs")
        raise Unreadable(f"{text!r} is unexpected")

    def numeral(self, text: str) -> Node:
        if text.isdigit():
            if self.next.text == "\\underbrace":
                self.rest.pop()
                return self.repeated_digit(_number(text))
            if part := self.proper_fraction():
                return node("group", number(int(text) + part))
        return _number(text)

    def proper_fraction(self) -> Fraction | None:
        """The second half of a mixed number."""
        ahead = self.ahead(8)
        shape = "".join("9" if t.text.isdigit() else t.text or " " for t in ahead)
        digits = [t.text for t in ahead if t.text.isdigit()]
        for form, length in (("\\frac{9}{9}", 7), ("9/9", 3), ("\\frac9", 2)):
            if shape.startswith(form) and ahead[length].text != "^":
                top, bottom = digits[:2] if length > 2 else (digits[0][:1], digits[0][1:] or "0")
                if 0 < int(top) < int(bottom):
                    del self.rest[-length:]
                    return Fraction(int(top), int(bottom))
        return None

    def repeated_digit(self, before: Node) -> Node:
        """A numeral in which a brace says how often one digit is repeated."""
        digits = set(spell(self.raw_group()).replace("...", ""))
        if len(digits) != 1 or not min(digits).isdigit() or not self.take("_", "^"):
            raise Unreadable("a brace is not over one repeated digit")
        count = parse_expression([t for t in self.raw_group() if t.kind != "word"])
        shift = node("pow", number(10), count)
        block = node("mul", number(Fraction(int(min(digits)), 9)), minus(shift, number(1)))
        tree = node("add", node("mul", before, shift), block)
        if self.next.text.isdigit():
            after = self.rest.pop().text
            tree = node("add", node("mul", tree, number(10 ** len(after))), _number(after))
        return tree

    def raw_group(self) -> list[Lexeme]:
        if not self.take("{"):
            return [self.rest.pop()] if self.rest else []
        found: list[Lexeme] = []
        depth = 1
        while self.rest:
            token = self.rest.pop()
            depth += (token.text == "{") - (token.text == "}")
            if depth == 0:
                return found
            found.append(token)
        raise Unreadable("'}' is missing")

    def name(self, name: str) -> Node:
        if self.take("_"):
            below = self.raw_group()
            if name == "C" and self.next.text == "^" and spell(below) not in ("1", "2"):
                self.rest.pop()
                return node("call", parse_expression(below), self.exponent(), name="binom")
            name += "_" + spell(below).replace(",", "")
        while self.take("'"):
            name += "'"
        if self.next.text != "(" or name in ("pi", "e"):
            return _named(name)
        ahead = self.ahead(4)
        for length in (3, 4):
            inside = spell(ahead[1 : length - 1])
            if inside.removeprefix("-").isdigit() and ahead[length - 1].text == ")":
                del self.rest[-length:]
                return symbol(f"{name}({inside})")
        if name in ("f", "g") or self.has_arguments():
            self.rest.pop()
            items = self.items(")")
            if name == "C" and len(items) == 2:
                return node("call", *items, name="binom")
            if len(items) > 1 and not symbols(*items):
                return node("mul", symbol(name), node("tuple", *items))
            return node("apply", *items, name=name)
        return symbol(name)

    def has_arguments(self) -> bool:
        depth = 0
        for token in reversed(self.rest):
            depth += (token.text in _CLOSER) - (token.text in _CLOSER.values())
            if depth == 0 or (depth == 1 and token.text == ","):
                return depth == 1
        return False

    def function(self, name: str) -> Node:
        base = None
        if name == "log" and self.take("_"):
            following = self.ahead(2)[1]  # In \log_28 the 8 is all that can be the argument.
            base = self.argument(whole=following.kind != "mark" or following.text in _STARTS)
        power = self.exponent() if self.take("^") else None
        if power and name in _INVERSES and ungroup(power) == negative(number(1)):
            name, power = _INVERSES[name], None
        if opener := self.take("(", "\\{"):
            arguments = self.items(")" if opener == "(" else "\\}")
        else:
            arguments = [self.run(of_function=True)]
        if name in ("log", "ln", "lg"):
            base = number(10) if name == "lg" else base
            name, arguments = "log", [*arguments, base] if base else arguments
        tree = node("call", *arguments, name=name)
        return node("pow", tree, power) if power else tree

    def series(self, op: str) -> Node:
        self.expect("_")
        below = self.raw_group()
        if len(below) < 3 or below[0].kind != "symbol" or below[1].text != "=":
            raise Unreadable("a sum or product has no limits")
        self.expect("^")
        last = self.argument(whole=True)
        return node(op, self.product(), parse_expression(below[2:]), last, name=below[0].text)


def ungroup(tree: Node) -> Node:
    while tree.op == "group":
        tree = tree.args[0]
    return tree


def _number(text: str) -> Node:
    return number(Fraction(text))


def _named(name: str) -> Node:
    return node("constant", name=name) if name in ("pi", "e") else symbol(name)


def _gather(op: str, parts: list[Node]) -> Node:
    if _DOTS in parts:
        return close_series(op, parts, parts.index(_DOTS))
    return parts[0] if len(parts) == 1 else node(op, *parts)
