"""The notation and the English that answers are written in."""

import unicodedata


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _table(spellings: dict[str, str], separator: str | None = None) -> dict[str, str]:
    return {one: meaning for meaning, many in spellings.items() for one in many.split(separator)}


_LETTERS = words(
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi"
    " chi psi omega"
)
GREEK = (
    {name: name for name in _LETTERS}
    | {f"var{name}": name for name in _LETTERS}
    | {name.title(): name.title() for name in _LETTERS}
    | {"ell": "l", "hslash": "hbar"}
    | {name: name for name in words("hbar odot oplus partial nabla")}
)

UNICODE = str.maketrans(
    {
        unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('lambda', 'lamda')}"): f"\\{name} "
        for name in _LETTERS
    }
    | {letter: f"\\mathbb{{{name}}}" for letter, name in zip("ℝℤℕℚℂ", "RZNQC", strict=True)}
    | _table({"-": "− – — ‐ ‑", "*": "× · ⋅ ∙ ∗", "/": "÷ ⁄ ∕", "...": "… ⋯", "≤": "⩽ ≦"})
    | _table({"≥": "⩾ ≧", "\\sqrt ": "√", "\\sqrt[3]": "∛", ",": "、", ".": "。", "°": "º"})
    | {chr(ord("①") + at): f"\\quad {at + 1}" for at in range(9)}
    | dict.fromkeys("€£¥₹", "")
    | {"或": " or ", "和": " and "}
    | {"ℏ": "\\hbar ", "ħ": "\\hbar "}
)

REWRITES = (
    # A backslash that a careless writer of JSON turned into a control character.
    (r"\x0c(?=[a-z]{3})", r"\\f"),
    (r"\x08(?=[a-z]{2})", r"\\b"),
    (r"\\\\(?:\[\w{1,6}\])?\s*&\s*=", "="),
    (r"\^\s*(?:\{\s*\\prime\s*\}|\\prime)", "'"),
    (r"(?<=[A-Za-z])(\^(?:\{[^{}]*\}|\d))(_(?:\{[^{}]*\}|\w))", r"\2\1"),
    (r"(?<=\d)\{,\}(?=\d)", "."),
    (r"(?:(?<=\d)(cm|mm|kg|ft)|(?<=\d) (km/h|m/s|mph))\b", r"\\text{ \1\2}"),
    (r"(?<=[\d}])\s+plus\s+(?=[\d\\])|\\text\{ *plus *\}(?= *[\d\\])", "+"),
    (r"\\left\s*\\\{\s*\\begin\{(?:array|matrix)\}", r"\\begin{cases}"),
    (r"\\left\s*\\\{\s*(?=\\begin)|\\(?:left|right)\s*\.|\\end\{(?:array|matrix)\}", " "),
    (r"\\(?:hspace|phantom|vphantom|color|textcolor|tag|label)\*?\{[^{}]*\}", " "),
    (r"\\\\\[\w{1,6}\]", r"\\\\"),
    (r"\^\s*(?:\{\s*\\circ\s*\}|\\circ|\{°\})", "°"),
    (
        r"\(\s*(?:\\(?:text|mathrm|operatorname)\{\s*mod\s*\}|\\?b?mod(?:ulo)?\b)([^()]*)\)",
        r"\\pmod{\1}",
    ),
    (r"\\not\s*\\equiv", "≢"),
    (r"\\not\s*(?:\\mid|\|)", "∤"),
    (r"\\not\s*\\in\b", "∉"),
    (r"\\not\s*=|(?<=\s)!=|=/=", "≠"),
    (r"\+/-", "±"),
    (r"\bin (?:two|three|several) variables\b", ""),
    (r"\bone[ -]half\b", "1/2"),
    (r"(?<=\s)is the (?:only|unique) [a-z ]+", ""),
    (r"\+\s*(?:\\(?:text|mathrm)\{\s*)?(?:a |any )?const(?:ant|\.)?\b", r"+c\\text{"),
    (r"(?<![{\d])(\d)\1{1,5}\s*(?:\\[lc]?dots|\.\.\.)\s*\1+", r"\\underbrace{\1}_{z}"),
    (r"(?<![\w)}!])(?<![\w)}!] )\]([^\[\],]{1,60},[^\[\],]{1,60}[\[\]])", r"(\1"),
    (r"([(\[][^\[\](),]{1,60},[^\[\](),]{1,60})\[(?=\s*(?:$|[$.,]|\\cup))", r"\1)"),
    (r"\\(?:overline|widehat)\{([A-Z]{2,3})\}", r"{\1}"),
    (r"\\Gamma(?=\s*(?:\\left)?\()", r"\\gammafunction"),
    (r":=", "="),
    (r"(\d+)\s*°\s*(\d+)\s*'", r"(\1+\2/60)°"),
    (r"(?<=\d)(?:\^?\{?\\text\{(?:st|nd|rd|th)\}\}?|(?:st|nd|rd|th)\b)", ""),
    (r"(?i)\binfinitely many(?=[\s}.]*$)", "∞"),
    *(
        (rf"(?<=[\d}}])(?:\s|\\[ ,])*(?:\\text\{{\s*{name}\s*\}}|{name}\b)", rf"*10^{{{zeros}}} ")
        for name, zeros in (("thousand", 3), ("million", 6), ("billion", 9), ("trillion", 12))
    ),
    (r"(?<=\d) (?:x|times) (?=\d)", "*"),
    (r"(?i)\bi\.\s?e\.", " namely "),
    (r"(?i)\be\.\s?g\.", " example "),
    (r"(?i)\bs\.\s?t\.", " where "),
    (r"(?i)\bnon[- ]?(?=negative|positive|zero|constant)", "non"),
    (r"(?i)\bnon-?(?=prime|composite|square|multiple|isos)", "not "),
    (r"(?i)\bsquare-free", "squarefree"),
    (r"(?i)\bcan(?:no|')t\b", "can not"),
    (r"(?i)(?<=[a-z])n't\b", " not"),
    (r"(?<![\w*)}])\*\*(?=\S)|(?<=\S)\*\*(?![\w({-])", " "),
    (r"(\\in|∈)\s*(?:\\mathbf\s*\{([RZNQ])\}|([RZNQ])\b)", r"\\in\\mathbb{\2\3}"),
    (
        r"(?<![\^_])(?<![a-z}])\{(?=(?:[^{}]*,|[a-z] ?[:|])[^{}]*\}[\s.$]*$)(?<!\\\{)([^{}]*)\}",
        r"\\{\1\\}",
    ),
)

TEXT_COMMANDS = words("text textbf textit textrm textnormal textsf texttt mbox mathrm emph")
FONT_COMMANDS = words(
    "mathbf mathit mathsf mathtt mathcal boldsymbol bm operatorname boxed fbox underline"
    " mathscr vec overrightarrow"
)
FUNCTIONS = {
    name: name
    for name in words(
        "sin cos tan cot sec csc sinh cosh tanh exp log ln lg floor ceil abs min max gcd lcm"
    )
} | _table(
    {
        "asin": "arcsin",
        "acos": "arccos",
        "atan": "arctan arctg",
        "tan": "tg",
        "cot": "ctg",
        "ceil": "ceiling",
        "gamma": "gammafunction",
    }
)
WORD_COMMANDS = _table({"or": "lor vee", "and": "land wedge", "for": "forall", "some": "exists"})
COMMANDS = _table(
    {
        "": "left right big Big bigg Bigg bigl bigr Bigl Bigr biggl biggr Biggl Biggr middle"
        " displaystyle textstyle limits nolimits rm bf it large Large thinspace enspace"
        " angle measuredangle triangle blacksquare square qed",
        "gap": "quad qquad",
        ";": "newline",
        "\\frac": "dfrac tfrac cfrac nicefrac sfrac",
        "\\binom": "dbinom tbinom",
        "\\bar": "overline",
        "\\underbrace": "overbrace",
        "*": "cdot times ast",
        "/": "div",
        "...": "dots ldots cdots dotsc dotsb dotsm",
        "≤": "le leq leqslant leqq",
        "≥": "ge geq geqslant geqq",
        "<": "lt",
        ">": "gt",
        "≠": "ne neq",
        "≡": "equiv",
        "≈": "approx simeq sim",
        "∈": "in",
        "∉": "notin",
        "∪": "cup",
        "∩": "cap",
        "∖": "setminus backslash smallsetminus",
        "∅": "emptyset varnothing",
        "∞": "infty",
        "±": "pm",
        "∓": "mp",
        "∣": "mid",
        "∤": "nmid",
        "|": "vert lvert rvert",
        "⌊": "lfloor",
        "⌋": "rfloor",
        "⌈": "lceil",
        "⌉": "rceil",
        "\\{": "lbrace",
        "\\}": "rbrace",
        "(": "langle",
        ")": "rangle",
        ":": "colon",
        "°": "degree circ",
        "↦": "mapsto",
        "⇔": "iff Leftrightarrow Longleftrightarrow",
        "mod": "bmod",
        "pmod": "pmod mod",
    }
)
MARKS = (
    dict.fromkeys(["$", "\\(", "\\)", "\\[", "\\]", "\\,", "\\;", "\\:", "\\!", "\\ "], "")
    | dict.fromkeys(["~", "`", '"', "\\$", "\\\n"], "")
    | {"\\\\": ";", "\n": "gap", "<=": "≤", ">=": "≥", "**": "^", "\\%": "%", "....": "..."}
)

_COUNTING = "zero one two three four five six seven eight nine ten eleven twelve"
_COUNTING += " thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty"
SPELLED = {name: str(value) for value, name in enumerate(_COUNTING.split(" "))} | {
    "sqrt": "\\sqrt",
    "cbrt": "\\sqrt[3]",
    "binom": "\\binom",
    "infinity": "∞",
    "inf": "∞",
    "percent": "%",
    "pct": "%",
    "mod": "\\pmod",
    "modulo": "\\pmod",
}

PHRASES = _table(
    {
        "≥": "greater than or equal to|at least|no less than|not less than|starting from",
        "≤": "less than or equal to|at most|no more than|not exceeding|up to|not greater than",
        ">": "greater than|larger than|bigger than|more than|exceeding|above",
        "<": "less than|smaller than|below",
        "≠": "not equal to",
        "=": "equal to|equals|is equal to",
        "≡": "congruent to|is congruent to",
        "≢": "not congruent to|is not congruent to",
        "≈": "approximately|about|approx",
        "°": "degrees|degree|deg",
        "∣": "divides",
        "∤": "does not divide",
        "∅": "the empty set|empty set",
        "where": "such that|for which|satisfying|so that|provided that|provided|subject to|with",
        "if": "when|whenever|in case",
        "otherwise": "else|if not|in all other cases|for all other|all other",
        "except": "excluding|other than|apart from|except for|but not|with the exception of"
        "|different from",
        "and": "together with|along with|as well as|including|plus|but",
        "namely": "that is ,|equivalently|or equivalently|in other words",
        "example": "for example|for instance|such as|attained|achieved|with equality|equality"
        "|since|because",
        "form": "of the form|of form",
        "primepower": "prime power|prime powers|power of a prime|powers of primes"
        "|powers of a prime",
        "coprime": "relatively prime",
    },
    "|",
)

FILLERS = words(
    "a an the all any every each some is are be being must only exactly precisely just that which"
    " can may it its there exists exist number numbers value values solution solutions answer"
    " pair pairs triple triples tuple tuples set of to by both either arbitrary fixed perfect"
    " possible such works work those they then unique given strictly identically whole"
    " coefficients interval on an final also has have itself"
    " locus equation holds true valid"
    " statement condition satisfy satisfies allowed attainable achievable"
)
NOUNS = words("all any every numbers integers primes multiples powers reals squares divisors")
PROPERTIES = _table(
    {
        "integer": "integer integers integral",
        "natural": "natural naturals",
        "real": "real reals complex constant constants const parameter parameters",
        "function": "polynomial polynomials function functions",
        "rational": "rational rationals",
        "irrational": "irrational",
        "positive": "positive",
        "negative": "negative",
        "nonnegative": "nonnegative",
        "nonpositive": "nonpositive",
        "nonzero": "nonzero",
        "odd": "odd",
        "even": "even",
        "prime": "prime primes",
        "composite": "composite composites",
        "primepower": "primepower",
        "square": "square squares",
        "cube": "cube cubes",
        "squarefree": "squarefree",
    }
)
RELATIONAL = _table(
    {
        "multiple": "multiple multiples divisible",
        "power": "power powers",
        "divisor": "divisor divisors factor factors dividing",
        "coprime": "coprime",
    }
)
QUALIFIERS = words("where for if")
JOINTS = QUALIFIERS | words("and or nor except otherwise")
NEGATIONS = words("not no neither never none")
DOUBTS = words(
    "maybe perhaps possibly probably likely unsure guess wrong incorrect false fails impossible"
    " roughly around nearly almost unless assuming bound might could"
)
# After a number, these change or weaken it. Any other few words there are its unit.
NOT_UNITS = (
    NEGATIONS
    | DOUBTS
    | words(
        "hundred thousand million billion trillion dozen squared cubed factorial half halves third"
        " thirds quarters more less fewer higher lower larger greater smaller minus over root so"
        " least most onwards onward upwards up many infinitely twice double than choose"
    )
)
AFTER_A_VARIABLE = JOINTS | words("are such with when divides must can odd even arbitrary any")
KNOWN_WORDS = (
    FILLERS
    | JOINTS
    | NEGATIONS
    | PROPERTIES.keys()
    | RELATIONAL.keys()
    | {part for phrase in PHRASES for part in phrase.split()}
    | words("in from cm mm km kg rad yes")
)
UNITS = _table(
    {
        "m": "meter metre",
        "cm": "centimeter centimetre",
        "mm": "millimeter millimetre",
        "km": "kilometer kilometre",
        "ft": "foot feet",
        "in": "inch inche",
        "g": "gram",
        "kg": "kilogram",
        "s": "second sec",
        "h": "hour hr",
        "d": "day",
        "min": "minute",
        "": "square sq cubic unit",
    }
)
