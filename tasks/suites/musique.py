"""MuSiQue (Trivedi et al., 2022)."""

from pathlib import Path
from typing import Any

from planfirst.tasks.examples import built_in_examples
from planfirst.tasks.suite import Draw, Suite, Task
from planfirst.tasks.suites.published import checked, on_hub, pooled, read_each
from planfirst.tools.corpus import Page, split_sentences


def musique(draw: Draw, *, path: Path | None = None) -> Suite:
    """Questions of two to four hops (answerable dev set). All their paragraphs are pooled as the corpus."""
    path = path or on_hub("musique", "dgslibisey/MuSiQue", "musique_ans_v1.0_dev.jsonl")
    read = read_each(path, "MuSiQue", lambda _, record: (_task(record), _paragraphs(record)))
    paragraphs = dict.fromkeys(paragraph for _, each in read for paragraph in each)
    corpus = pooled(Page(title, split_sentences(text)) for title, text in paragraphs)
    return Suite(
        [task for task, _ in read if task], "em", built_in_examples("multihop"), shots=4, max_steps=10, corpus=corpus
    )


def _task(record: Any) -> Task | None:
    if not record.get("answerable", True):
        return None
    answers = (record["answer"], *record.get("answer_aliases", ()))
    return checked(
        Task(record["id"], record["question"], answers, {"hops": str(len(record["question_decomposition"]))})
    )


def _paragraphs(record: Any) -> list[tuple[str, str]]:
    return [(paragraph["title"], paragraph["paragraph_text"]) for paragraph in record["paragraphs"]]
