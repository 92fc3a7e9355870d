"""Read the steps out of a planner's text: `#E1 = Tool[input]` as in the paper, or `#E1 = ` and Python."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from planfirst.arguments import OPENING, TOOL_NAME, bracketed
from planfirst.planners.expressions import LONGEST_EXPRESSION, logical_line_end, read_expression
from planfirst.planners.plan import MOST_STEPS, Step
from planfirst.toolspec import Tool, tool_in_python
from planfirst.util.text import unquote

_MARKUP = r"[ \t*`]{0,8}"
_START = re.compile(rf"(?:[#＃]|(?<!\w))E(\d{{1,9}}){_MARKUP}(?P<sign>[=＝:：])\s{{0,8}}{_MARKUP}")
_CALL = re.compile(rf"({TOOL_NAME})[*`]{{0,4}}(?:(?={OPENING})| (?=\[))")
_PAPER_STEP = re.compile(_START.pattern + _CALL.pattern)
_HEADING = re.compile(r"(?im)^[\s#*>\d.-]{0,12}(?:plan|step)\b[ \d*]{0,8}[:：]?\**")
_MEANT_AS_PYTHON = re.compile(
    r"[\[({]\s{0,80}(?:[#＃]E\d|\w{1,80}[.(\[]|\w{1,80} for\b)|[#＃]E\d|(?:sum|len|min|max|sorted)\("
)
_STEP_LINE = re.compile(rf"(?m)^[ \t*`>-]{{0,8}}[#＃]E(\d{{1,9}}){_MARKUP}[=＝](.*)")
_CALLED = re.compile(r"(?<![\w-])([\w-]{1,64})[(\[](?!s\))")  # but not a plural, as in "refund(s)"
_MOST_EXPRESSIONS = 2 * MOST_STEPS  # that are tried


def parse_steps(text: str, tools: Sequence[Tool] = ()) -> list[Step]:
    """Every whole step, in written order. One that is cut off is left out."""
    found = list(steps_and_ends(text, tools))
    if not found:
        return []
    below = [*(step.words_above for step, _ in found[1:]), text[found[-1][1] :]]
    return [replace(step, words_below=words) for (step, _), words in zip(found, below, strict=True)]


def unread_steps(text: str, steps: Sequence[Step]) -> list[Step]:
    """The lines that start like a step, and are not among these."""
    labels = {step.label for step in steps}
    lines = ((f"E{int(number)}", written.strip()) for number, written in _STEP_LINE.findall(text))
    return [
        Step(label, "", written, problem=f"#{label} is neither a call nor a Python expression.")
        for label, written in lines
        if label not in labels
    ]


def steps_and_ends(text: str, tools: Sequence[Tool] = ()) -> Iterator[tuple[Step, int]]:
    reader, position, last_end = _Reader(text, tools), 0, 0
    while start := _START.search(text, position):
        position = start.end()
        if found := reader.step_at(start):
            above = text[last_end : start.start()]
            thought = " ".join(_HEADING.split(above)[-1].split()).removesuffix("```python").strip("#*`- ")
            step, position = found
            last_end = position
            yield replace(step, thought=thought, words_above=above), position


class _Reader:
    def __init__(self, text: str, tools: Sequence[Tool]) -> None:
        self._text = text
        self._tools = tools
        self._has_broken_step = False
        self._expressions_tried = 0

    def step_at(self, start: re.Match[str]) -> tuple[Step, int] | None:
        """The step, and where it ends."""
        label, call = f"E{int(start[1])}", _CALL.match(self._text, start.end())
        written, end = self._logical_line(start)
        expression = read_expression(written, self._tools) if written else None
        if expression and not (expression.undefined or expression.is_paper_notation):
            return Step(label, "", written, expression=expression), end
        if _MEANT_AS_PYTHON.match(written) and not (call and tool_in_python(call[1], self._tools)):
            unknown = (
                f"it uses {expression.undefined[0]}, which is no label or tool" if expression else "it is not valid"
            )
            return Step(label, "", written, problem=f"#{label} cannot run as Python: {unknown}."), end
        return self._paper_step(label, call) if call else None

    def _logical_line(self, start: re.Match[str]) -> tuple[str, int]:
        """Empty if it cannot be an expression, or may not be whole yet."""
        text, self._expressions_tried = self._text, self._expressions_tried + 1
        if start["sign"] not in "=＝" or self._expressions_tried > _MOST_EXPRESSIONS:
            return "", 0
        if (end := logical_line_end(text, start.end())) is None:
            # An unclosed bracket must not swallow the steps on the lines below.
            next_line = text.find("\n", start.end(), start.end() + LONGEST_EXPRESSION)
            if next_line < 0 or not _START.search(text, next_line, next_line + LONGEST_EXPRESSION):
                return "", 0
            end = next_line
        return text[start.end() : end].rstrip("*`; \t\r"), end

    def _paper_step(self, label: str, call: re.Match[str]) -> tuple[Step, int] | None:
        text, opening = self._text, call.end()
        following = _PAPER_STEP.search(text, opening)
        next_start = following.start() if following else len(text)
        may_hold_a_label = not self._has_broken_step and text.find("\n", opening, next_start) < 0
        found = bracketed(text, opening) if may_hold_a_label else None
        self._has_broken_step |= may_hold_a_label and found is None
        if (found := found or bracketed(text, opening, next_start)) is None:
            return None
        tool = tool_in_python(call[1], self._tools)
        name = tool.name if tool and tool.python_name != tool.name else call[1]
        return Step(label, name, unquote(found[0])), found[1]


def holds_a_call(text: str, find_tool: Callable[[str], Tool | None]) -> bool:
    """If a model's text holds a call to one of the tools, it is no message for the user."""
    return any(find_tool(name) for name in _CALLED.findall(text))
