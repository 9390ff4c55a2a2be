"""The part of a reply that is addressed to its reader, and the confidence that it states.

Each scan is linear in the reply, which may be megabytes of anything.
"""

import re
from functools import lru_cache

from proctor.toolkit import strip_reasoning

WINDOW = 20_000
"""How much of the end of a long reply is read closely."""

SENTENCE_END = re.compile(
    r"(?<![.\s])(?<!\bi\.e)(?<!\be\.g)\.(?:\s+(?=[A-Z(])|\s*$)|\n|</(?:answer|final\w*)>|[。।]"
)

_END_OF_TURN = re.compile(r"<\|im_start\|>user|<\|(?:endoftext|eot_id)\|>|<EOS_TOKEN>")
_NEXT_QUESTION = re.compile(
    r"\n(?:Question|Q|Problem|Human|User):|\nThe following are multiple.choice questions"
)
_ANSWERED = re.compile(r"(?i)(?:answer(?: is|:) *[^\s:]|\\boxed).*\s*\Z")
_TOOL_CALL = re.compile(r"<(tool_call|function_calls?|tool_response|tool_result)>")
_NOISE = re.compile(
    r"\x1b\[[0-9;?]{0,20}[A-Za-z]|<[|｜][^<>\n]{1,30}[|｜]>|</s>|<end_of_turn>|<eos>"
    r"|[\u200b-\u200f\u2060\ufeff\u00ad\r]"
)
# What models are trained to end on, such as <eoa>, [END] or [/ANSWER].
_END_TAG = re.compile(r"(?i)[<\[]/?(?:eo[a-z]|end(?:[ _]\w{1,12}){0,2}|stop|done)[>\]]|\[/[a-z]+\]")
_WORDS_FOR_ANSWER = (
    "(?:end)?antwoo?rt|antwoord|(?:end)?ergebnis|réponse|respuesta|resposta|risposta|răspuns|svar"
    "|vastaus|odpowiedź|odpověď|válasz|cevap|yanıt|jibu|jawaban|jawapan|sagot|đáp án|απάντηση|ответ"
    "|відповідь|תשובה|الإجابة|الجواب|پاسخ|جواب|उत्तर|উত্তর|సమాధానం|பதில்"
    "|คำตอบ|정답|답|答え?|解答|回答|正解"
)
_MARKER = re.compile(
    rf"(?:(?<![a-z])(?=[^\W\d])(?:{_WORDS_FOR_ANSWER})(?: fina\w+| correc\w+)?[* ]{{0,3}}"
    r"(?:[:：]|(?<= )(?:ist|lautet|est?|[éè]|adalah) :?|[は은는]:?)"
    r"|[【\[](?:答案|(?:final )?answer)[】\]][:：]?|<final(?:_answer)?>"
    r"|答案(?:应该?)?[是为為：:]+)",
    re.IGNORECASE,
)
_ERROR_BODY = re.compile(
    r"""\s*(?:\[?\s*\{\s*["'](?:error|detail|object["']\s*:\s*["']error|type["']\s*:\s*["']error)"""
    r"|\[?(?:api |http |provider )?error(?: code)?\]?\s*(?::|\d{3}\b)|request failed\b"
    r"|traceback \(most recent|<!doctype html|<html|http[/ ]\d|[\w.]{1,60}(?:error|exception):"
    r"|[45]\d\d (?:bad |internal |service |gateway |too many|unauthorized|forbidden|not found))",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W_]+(?:\.\d+)?")
_IDLE = re.compile(
    "an?|the|is|are|was|were|be|been|do|does|did|has|have|had|will|would|it|its|they|their|this"
    "|that|these|those|there|one|of|s|what|which|how|many|much"
)
_ENDING = re.compile(r"(?<=([a-z]))(?<=[a-z]{3})(?:(?:(?<=[gmnpt])\1)?(?:ing|ed)|es|[es])$")
_CONFIDENCE = re.compile(
    r"confidence(?: score| level)?[\s*_]{0,6}(?:[:=：]|is)[\s*_$~≈]{0,8}(?:about )?"
    r"(\d{1,3}(?:\.\d{1,9})?)(?!\d)\s?(\\?%|/\s?10\b)?",
    re.IGNORECASE,
)


def spoken(response: str) -> str:
    """The whole reply without its reasoning, tool calls and terminal or template codes."""
    return _NOISE.sub("", _without_asides(response)).strip()


def visible(response: str) -> str:
    """As `spoken`, but only the end of a long reply."""
    return _NOISE.sub("", _shortened(_without_asides(response).rstrip())).strip()


@lru_cache(maxsize=1)  # A scorer may hand its reply on to another.
def own_turn(response: str) -> str:
    """As `visible`, but only up to where the model should have stopped.

    Each way to announce an answer, in any language, becomes "Answer:".
    """
    text = _without_asides(response).strip()
    if end := _END_OF_TURN.search(text, 1):
        text = text[: end.start()]
    question = _NEXT_QUESTION.search(text)
    if question and _ANSWERED.search(text[max(0, question.start() - 600) : question.start()]):
        text = text[: question.start()]
    text = _END_TAG.sub("", _NOISE.sub("", _shortened(text.rstrip())))
    return _MARKER.sub(" Answer: ", text).strip()


def _without_asides(text: str) -> str:
    if "<" in text or "[" in text or "◁" in text:
        return _without_tool_calls(strip_reasoning(text))
    return text


def _shortened(text: str) -> str:
    """The end of the text, led by the last answer if the reply rambled on long after it."""
    if len(text) <= WINDOW:
        return text
    cut = len(text) - WINDOW
    last = max(text.rfind(cue) for cue in ("\\boxed", "Answer:", "ANSWER:", "answer is", "answer:"))
    if not 0 <= last < cut:
        return text[cut:]
    return f"{text[max(0, last - 1000) : min(cut, last + 5000)]}\n{text[cut:]}"


def _without_tool_calls(text: str) -> str:
    kept, position = [], 0
    while call := _TOOL_CALL.search(text, position):
        kept.append(text[position : call.start()])
        end = text.find(f"</{call[1]}>", call.end())
        position = len(text) if end < 0 else end + len(call[1]) + 3
    return "\n".join([*kept, text[position:]])


def is_error_body(text: str) -> bool:
    """Whether the reply looks like a server's or a program's error.

    It may still be the right answer. But a number or a letter somewhere inside it is none.
    """
    return bool(_ERROR_BODY.match(text[:200]))


def confidence(text: str) -> float | None:
    """The last stated confidence, as a percentage."""
    found = _CONFIDENCE.findall(text[-2000:])
    if not found:
        return None
    digits, unit = found[-1]
    value = float(digits)
    if unit.startswith("/"):
        value *= 10
    elif not unit and "." in digits and value <= 1:
        value *= 100
    return round(value, 6) if value <= 100 else None


def stems(text: str) -> list[str]:
    """The words that carry meaning, without their endings."""
    words = (word for word in _WORD.findall(text.casefold()) if not _IDLE.fullmatch(word))
    return [_ENDING.sub("", word) for word in words]


def brief(text: str, limit: int = 60) -> str:
    """Text cut to fit a one-line reason."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 3] + "..."
