"""Read a bare answer out of a reply."""

import re

from planfirst.errors import Outcome
from planfirst.text import unquote
from planfirst.trace import ModelCall

_LABELLED = re.compile(r"(?im)^(?!(?-i:[ \t]+answer))[ \t*#]{0,8}(?:final )?answer[ *]{0,4}[:：]\**")
_FINISH = re.compile(r"(?is)(?:action:\s*)?finish\[(.*)\]")


def bare_answer(call: ModelCall) -> str:
    if call.reply.finish == "length":
        raise Outcome.truncated()
    # A label inside a fenced block is part of the code.
    labels = [label for label in _LABELLED.finditer(call.text) if call.text.count("```", 0, label.start()) % 2 == 0]
    text = call.text[labels[-1].end() if labels else 0 :].strip()
    if finish := _FINISH.fullmatch(text):
        text = finish[1]
    if not text:
        raise Outcome("format_error", "The reply was empty.")
    return unquote(text)


def closing_answer(call: ModelCall) -> str:
    """The answer at the end of some reasoning: after "Answer:" or "the answer is", or else its last line."""
    text = bare_answer(call)
    if _LABELLED.search(call.text) or "```" in text:
        return text
    return unquote(re.split(r"(?i)\banswer(?: is\b:?|[:：])", text.rpartition("\n")[2])[-1]) or text


def guessed_answer(call: ModelCall) -> str | None:
    try:
        return bare_answer(call)
    except Outcome:
        return None
