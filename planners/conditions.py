"""Find a write that the planner ruled out, or made conditional, only in words. Nothing would heed those."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from planfirst.planners.plan import Step
from planfirst.toolspec import Tool, words_of

_CONDITION = re.compile(
    r"(?i)\b(?:if|iff|unless|whenever|otherwise|assuming|conditional(?:ly)?|contingent|depending|optional(?:ly)?"
    r"|provid(?:ed|ing) (?:that|it|the|this|#E\d+)|(?:as|so) long as|in (?:that |which |the )?(?:case|event)"
    r"|on (?:the )?condition|only (?:for|on|in|after|once|when|where|should|those|\w+ed)|except (?:for|where)"
    r"|where (?:eligible|applicable|appropriate|possible|needed)|only(?=\))"
    r"|(?:when|once) [^,]{0,60}\b(?:is|are|has|have|equals|shows)|(?:once|after) [^,]{0,60}(?:confirm|verif)\w*)\b"
    r"|(?:^\W{0,8}|[,;(] ?)(?:when|should|else)\b|\bwhen \w+ed\b|如果|仅当|只有|除非"
)
_LOOP = re.compile(r"(?i)[ \t*`,;(#—-]{0,8}for (?:each|every|all|\w{1,40} in)\b")
# In these, "if" means "whether".
_QUESTION = re.compile(
    r"(?i)\b(?:check|see|determine|verify|find|look|know|ask|confirm|test|learn|tell|say|record)(?:s|ed|ing)?"
    r"(?: (?:out|up|them|him|her|me|us|the \w+))? (?:if|when)\b"
)
# And these make no step depend on anything.
_NO_CONDITION = re.compile(
    r"(?i)\beven (?:if|when)\b|\bin case \w+ needs?\b|\b(?:contact|call|email|reach) (?:us|support) if\b"
)
# A step that is commented out, struck out, or quoted in a sentence that rejects it.
_SET_ASIDE = re.compile(
    r"(?i)(?:(?<!#)#|//|~~|<!--)[ \t`]{0,8}$"
    r"|\b(?:not|n't|never|leav\w+ out|omit\w*|skip\w*|instead of|rather than|no need)\b[^.:\n]{0,40}$"
)
_WITHDRAWN = (
    r"(?i)\b(?:scratch|ignore|disregard|forget|drop|remove|skip|replace|instead of|not run|n't run) (?:step )?#?"
)
# Wordy planners close with these, which are about what follows the plan.
_AFTERTHOUGHT = re.compile(
    r"(?i)^(?!.*\b(?:only|unless)\b).*?"
    r"\b(?:if|when|should) (?:you\b|there are any\b|[^,]{0,60}\b(?:fails|succeeds|is successful|errors?|goes wrong)\b)"
)
_RESTRICTION = re.compile(r"(?i)\b(?:only|unless|skip)\b")
_QUOTED = re.compile(r"""["“][^"“”\n]*["”]|(?<!\w)'[^'\n]*'(?!\w)""")
_COMMENT = re.compile(r"#(?!E\d).*")
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s|[。！？]")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_NEXT_PART = re.compile(r"(?im)^[ \t#*>\d.-]{0,12}(?:plan|step)\b")


def reject_worded_conditions(steps: Sequence[Step], find_tool: Callable[[str], Tool | None]) -> list[Step]:
    """Give each such step its problem."""
    prose = "\n".join(dict.fromkeys(words for step in steps for words in (step.words_above, step.words_below)))
    remarks = "\n".join(sentence for sentence in _conditions_in(prose) if not _AFTERTHOUGHT.search(sentence))
    checked: list[Step] = []
    conditional: set[str] = set()  # the steps that have a condition in their code, or use one that has
    thought = ""
    for step in steps:
        thought = step.thought or thought  # several steps may stand under one
        writes, problem = step.writes(find_tool), ""
        if writes and (_SET_ASIDE.search(step.words_above[-80:]) or re.search(rf"{_WITHDRAWN}{step.label}\b", prose)):
            problem = f"#{step.label} is written out, and also set aside. Leave out any step that must not run."
        elif step.expression and step.expression.has_condition(conditional):
            conditional.add(step.label)
        elif writes and (words := next(_conditions_on(step, thought, remarks, writes), "")):
            problem = (
                f'#{step.label} has a condition or a loop in words, which nothing checks: "{words.strip()[:120]}". '
                "Write it in Python, as Tool(x) if ... else None. If the step must always run, leave those words out."
            )
        checked.append(replace(step, problem=step.problem or problem))
    return checked


def _conditions_on(step: Step, thought: str, remarks: str, writes: Sequence[Tool]) -> Iterator[str]:
    """The words above it, below it, in its comment, or anywhere that names it."""
    name_words = [word for tool in writes for word in words_of(tool.name) if len(word) > 3]
    mention = "|".join([rf"{step.label}\b", rf"step {step.label[1:]}\b", *name_words])
    below = _NEXT_PART.split(step.words_below, maxsplit=1)[0]
    just_below = _BLANK_LINE.split(below, maxsplit=1)[0]
    yield from _conditions_in(thought)
    if _LOOP.match(below):
        yield just_below
    yield from (sentence for sentence in _conditions_in(just_below) if not _AFTERTHOUGHT.search(sentence))
    yield from (sentence for sentence in _conditions_in(below) if _RESTRICTION.search(sentence))
    if step.expression:
        yield from _conditions_in(" ".join(_COMMENT.findall(_QUOTED.sub("", step.input))))
    yield from re.findall(rf"(?im)^.*?\b(?:{mention}).*", remarks)
    if re.search(rf"{_QUESTION.pattern}.{{0,200}}\b(?:and|then|before) (?:\w+ ){{0,2}}(?:{mention})", thought[-1000:]):
        yield thought


@lru_cache(maxsize=16)  # many steps may stand under one thought
def _conditions_in(text: str) -> list[str]:
    sentences = _SENTENCE_END.split(_QUOTED.sub("", text))
    return [sentence for sentence in sentences if _CONDITION.search(_QUESTION.sub("", _NO_CONDITION.sub("", sentence)))]
