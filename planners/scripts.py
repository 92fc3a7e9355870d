"""Ask a model for Python scripts, and find them in its replies."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import dedent

from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.messages import Message, example_turns, say
from planfirst.planners.python_examples import script_of
from planfirst.toolspec import Tool, tool_in_python
from planfirst.trace import ModelCall
from planfirst.util.syntax import parse_python

_BLOCK = re.compile(
    r"^[ \t]{0,8}```[ \t]*+(?P<language>[\w+#-]*+)[^\n]*+\n(?P<code>.*?)(?:(?P<closed>```)[ \t\r]*$|\Z)", re.S | re.M
)
_PYTHON = ("python", "python3", "py", "tool_code")


@dataclass(frozen=True)
class Script:
    code: str
    end: int  # in the reply
    is_closed: bool


def scripts_in(reply: str) -> list[Script]:
    """Its blocks of Python. With no fence, or no language named, text is a script only if it calls something."""
    blocks = list(_BLOCK.finditer(reply))
    if not blocks:
        return [Script(reply, len(reply), is_closed=False)] if _prints(reply) else []
    return [
        Script(dedent(block["code"]).strip(), block.end(), bool(block["closed"]))
        for block in blocks
        if block["language"].lower() in _PYTHON or (not block["language"] and _calls(dedent(block["code"])))
    ]


def why_not_to_run(script: Script, call: ModelCall, may_write: Callable[[str], bool]) -> str | None:
    """A script writes only if it is a whole reply's only one. Raises `EpisodeEnded` if the reply was cut off."""
    writes = may_write(script.code)
    if call.reply.finish == "length" and (writes or not script.is_closed):
        raise EpisodeEnded.truncated()
    rivals = [other for other in scripts_in(call.text) if other.code not in script.code]
    if writes and rivals:  # it may be a draft
        return f"The reply holds {len(rivals) + 1} scripts, so none was run. Write only one."
    return None


def names_a_write(code: str, tools: Sequence[Tool]) -> bool:
    named = (tool_in_python(name, tools) for name in set(re.findall(r"\w+", code)))
    return any(tool and tool.may_write for tool in named)


def fenced(code: str) -> str:
    return f"```python\n{code}\n```"


def script_messages(episode: Episode, notes: str = "") -> list[Message]:
    """The request for one script that does the whole task."""
    system = episode.render("script.system", tools=episode.tools, instructions=episode.instructions)
    messages = [say("system", instructions=system)]
    for example in episode.examples:
        question = episode.render("script.question", question=example.question)
        only_replies = episode.in_conversation and example.needs_no_tool
        messages += example_turns(
            question, example.answer if only_replies else fenced(script_of(example, episode.tools))
        )
    return [*messages, episode.question_message("script.question", notes)]


def _calls(code: str) -> bool:
    tree = parse_python(code)
    return tree is not None and any(isinstance(node, ast.Call) for node in ast.walk(tree))


def _prints(text: str) -> bool:
    """An answer such as `Mercury (planet)` is valid Python too."""
    return "print(" in text and _calls(text)
