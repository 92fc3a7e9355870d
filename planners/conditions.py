"""Find a write that the planner made conditional only in words. To run it regardless could write what it ruled out."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from planfirst.planners.plan import Step
from planfirst.toolspec import Tool, words_of

_CONDITION = re.compile(
    r"(?i)\b(?:if|iff|unless|when|whenever|otherwise|assuming|conditional(?:ly)?|contingent|depending"
    r"|provid(?:ed|ing) (?:that|it|the|this|#E\d+)|(?:as|so) long as|in (?:that |which |the )?(?:case|event)"
    r"|on (?:the )?condition|only (?:for|on|in|after|once|where|should)|except (?:for|where)"
    r"|(?:once|after) [^,]{0,60}(?:confirm|verif)\w*)\b|^\W*(?:should|else)\b|如果|仅当|只有|除非"
)
_LOOP = re.compile(r"(?i)[ \t*`,;(#—-]{0,8}for (?:each|every|all|\w{1,40} in)\b")
# In these, "if" means "whether".
_QUESTION = re.compile(
    r"(?i)\b(?:check|see|determine|verify|find|look|know|ask|confirm|test|learn|tell|say|record)(?:s|ed|ing)?"
    r"(?: (?:out|up|them|him|her|me|us|the \w+))? (?:if|when)\b"
)
# Wordy planners close with these, which are about what follows the plan.
_AFTERTHOUGHT = re.compile(
    r"(?i)\b(?:if|when|should) (?:you|there are any)\b|\b(?:if|when)\b[^,]{0,60}(?:fail|succe|error)"
)
_QUOTED = re.compile(r"""["“][^"“”\n]*["”]|(?<!\w)'[^'\n]*'(?!\w)""")
_COMMENT = re.compile(r"#(?!E\d).*")
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s|[。！？]")
_NEXT_PART = re.compile(r"(?im)\n\s*\n|^[ \t#*>\d.-]{0,12}(?:plan|step)\b")


def reject_worded_conditions(steps: Sequence[Step], find_tool: Callable[[str], Tool | None]) -> list[Step]:
    """Give each such step its problem."""
    remarks = [sentence for step in steps for sentence in _conditions_in(f"{step.words_above}\n{step.words_below}")]
    remarks = [sentence for sentence in dict.fromkeys(remarks) if not _AFTERTHOUGHT.search(sentence)]
    checked: list[Step] = []
    conditional: set[str] = set()  # the steps that have a condition in their code, or use one that has
    thought = ""
    for step in steps:
        thought = step.thought or thought  # several steps may stand under one
        if step.expression and step.expression.has_condition(conditional):
            conditional.add(step.label)
        elif (writes := step.writes(find_tool)) and _is_worded(step, thought, remarks, writes):
            problem = (
                f"#{step.label} has a condition or a loop in words, which nothing would check. "
                "Write it in Python, as Tool(x) if ... else None."
            )
            step = replace(step, problem=step.problem or problem)
        checked.append(step)
    return checked


def _is_worded(step: Step, thought: str, remarks: Sequence[str], writes: Sequence[Tool]) -> bool:
    name_words = [word for tool in writes for word in words_of(tool.name) if len(word) > 3]
    mention = "|".join([rf"{step.label}\b", rf"step {step.label[1:]}\b", *name_words])
    below = _NEXT_PART.split(step.words_below, maxsplit=1)[0]
    return bool(
        _LOOP.match(below)
        or _conditions_in(thought)
        or (step.expression and _conditions_in(" ".join(_COMMENT.findall(_QUOTED.sub("", step.input)))))
        or any(not _AFTERTHOUGHT.search(sentence) for sentence in _conditions_in(below))
        or any(re.search(rf"(?i)\b(?:{mention})", sentence) for sentence in remarks)
        or re.search(rf"{_QUESTION.pattern}.{{0,200}}\b(?:and|then) (?:{mention})", thought)
    )


def _conditions_in(text: str) -> list[str]:
    sentences = _SENTENCE_END.split(_QUOTED.sub("", text))
    return [sentence for sentence in sentences if _CONDITION.search(_QUESTION.sub("", sentence))]
