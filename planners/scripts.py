"""Ask a model for Python scripts, and find them in its replies."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from textwrap import dedent

from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.messages import Message, example_turns, say
from planfirst.planners.python_examples import script_of
from planfirst.toolspec import Tool, tool_in_python
from planfirst.trace import ModelCall
from planfirst.util.syntax import LONGEST_CODE, parse_python

# A fence that names Python may open after prose.
_OPENING = re.compile(r"(?:^[ \t]{0,8}```|```(?=py))[ \t]*+(?P<language>[\w+#-]*+)[^\n`]*+\n", re.M)
_CLOSING = re.compile(r"```[ \t\r]*+$", re.M)
_MOST_INNER_FENCES = 8
_GOES_ON = re.compile(r"(?i)\W*+(?:$|(?:and|then|next|now|finally|lastly|after|afterwards|once|step|to confirm)\b)")
_WITHDRAWS = re.compile(
    r"(?i)\b(?:actually|alternative|better|but|correct|example|fix|however|if|instead|mistake|no\b|not\b|oops|or\b"
    r"|otherwise|output|rather|revis|rewrit|sorry|updated|version|wait|wrong)|n['’]t\b"
)
_PYTHON = ("python", "python3", "py", "tool_code")


@dataclass(frozen=True)
class Script:
    code: str
    start: int  # in the reply
    end: int
    is_closed: bool


def scripts_in(reply: str, tools: Sequence[Tool]) -> list[Script]:
    """Its blocks of Python. One that only carries on from the last is a part of the same script."""
    if not _OPENING.search(reply):
        return [Script(reply, 0, len(reply), is_closed=False)] if _prints(reply) else []
    scripts: list[Script] = []
    for block in _python_blocks(reply):
        if scripts and _carries_on(scripts[-1], reply[scripts[-1].end : block.start], block, tools):
            first = scripts.pop()
            block = replace(block, code=f"{first.code}\n{block.code}", start=first.start)
        scripts.append(block)
    return scripts


def _python_blocks(reply: str) -> Iterator[Script]:
    """With no language named, a block is Python only if it calls something."""
    end = 0
    while opening := _OPENING.search(reply, end):
        language = opening["language"].lower()
        closing = _find_closing(reply, opening.end(), is_python=language in _PYTHON)
        code = dedent(reply[opening.end() : closing.start() if closing else None]).strip()
        end = closing.end() if closing else len(reply)
        if language in _PYTHON or (not language and _calls(code)):
            yield Script(code, opening.start(), end, is_closed=bool(closing))


def _find_closing(reply: str, start: int, *, is_python: bool) -> re.Match[str] | None:
    """A fence inside a string of several lines closes nothing."""
    fences = list(islice(_CLOSING.finditer(reply, start, start + LONGEST_CODE), _MOST_INNER_FENCES if is_python else 1))
    if len(fences) > 1 and re.search("\"\"\"|'''", reply[start : fences[0].start()]):
        fences.sort(key=lambda fence: parse_python(dedent(reply[start : fence.start()])) is None)
    return fences[0] if fences else _CLOSING.search(reply, start)


def _carries_on(first: Script, words: str, second: Script, tools: Sequence[Tool]) -> bool:
    """If in doubt it does not: the first may be a draft. A second that writes may be an offer, or a repeat."""
    if not _GOES_ON.match(words) or _WITHDRAWS.search(words) or len(first.code) > LONGEST_CODE:
        return False
    if second.code in first.code or first.code in second.code or not _calls(second.code):
        return False
    if _tools_named(second.code, tools) and not re.search(r"\w", words):  # with no word between, they may be two tries
        return False
    may_write_again = names_a_write(first.code, tools) and re.search(r"\b(?:def|lambda)\b", first.code)
    return not (names_a_write(second.code, tools) or may_write_again)


def why_not_to_run(script: Script, call: ModelCall, tools: Sequence[Tool], *, writes: bool) -> str | None:
    """A script writes only if it is a whole reply's only one. Raises `EpisodeEnded` if the reply was cut off."""
    if call.reply.finish == "length" and (writes or not script.is_closed):
        raise EpisodeEnded.truncated()
    rivals = [other for other in scripts_in(call.text, tools) if other.code not in script.code]
    if writes and rivals:  # it may be a draft
        return f"The reply holds {len(rivals) + 1} scripts, so none was run. Write only one."
    return None


def names_a_write(code: str, tools: Sequence[Tool]) -> bool:
    return any(tool.may_write for tool in _tools_named(code, tools))


def _tools_named(code: str, tools: Sequence[Tool]) -> list[Tool]:
    return list(filter(None, (tool_in_python(name, tools) for name in set(re.findall(r"\w+", code)))))


def fenced(code: str) -> str:
    return f"```python\n{code}\n```"


def script_messages(episode: Episode, *, solver: bool) -> list[Message]:
    """The request for one script that does the whole task."""
    system = episode.render("script.system", tools=episode.tools, instructions=episode.instructions, solver=solver)
    messages = [say("system", instructions=system)]
    for example in episode.examples:
        question = episode.render("script.question", question=example.question)
        only_replies = episode.in_conversation and example.needs_no_tool
        messages += example_turns(
            question, example.answer if only_replies else fenced(script_of(example, episode.tools))
        )
    return [*messages, episode.question_message("script.question")]


def _calls(code: str) -> bool:
    tree = parse_python(code)
    return tree is not None and any(isinstance(node, ast.Call) for node in ast.walk(tree))


def _prints(text: str) -> bool:
    """An answer such as `Mercury (planet)` is valid Python too."""
    return "print(" in text and _calls(text)
