"""Questions on the 2023 State of the Union address (Xu et al., 2023)."""

from dataclasses import replace
from pathlib import Path

from planfirst.tasks.examples import built_in_examples
from planfirst.tasks.loaders.own import own_file
from planfirst.tasks.suite import Draw, Suite
from planfirst.tasks.suites.published import on_web
from planfirst.tools.documents import documents

_URL = "https://raw.githubusercontent.com/billxbf/ReWOO/main/data/"
_QUESTIONS, _SPEECH = "SOTU_QA.csv", "state_of_the_union.txt"


def sotu(draw: Draw, *, path: Path | None = None) -> Suite:
    """Questions on one speech. path= is the folder of SOTU_QA.csv and state_of_the_union.txt."""
    if path is None:
        questions, speech = on_web("sotu", f"{_URL}SOTU/{_QUESTIONS}"), on_web("sotu", f"{_URL}docs/{_SPEECH}")
    else:
        questions = path / _QUESTIONS if path.is_dir() else path
        speech = questions.with_name(_SPEECH)
    # The gold answers are whole sentences, which exact match would never reward.
    return replace(
        own_file(questions),
        scorer="f1",
        examples=built_in_examples("speech"),
        instructions="Answer in one sentence.",
        corpus=documents(speech),
        tools=("calculator",),
    )
