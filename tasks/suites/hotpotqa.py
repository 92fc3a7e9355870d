"""HotpotQA (Yang et al., 2018), in the official layout or the hub's."""

import html
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from planfirst.tasks.examples import built_in_examples
from planfirst.tasks.suite import Draw, Suite, Task
from planfirst.tasks.suites.published import checked, on_hub, pooled, read_each
from planfirst.tools.corpus import Page


def hotpotqa(draw: Draw, *, path: Path | None = None) -> Suite:
    """Two-hop Wikipedia questions (distractor dev set). All their paragraphs are pooled as the corpus."""
    path = path or on_hub("hotpotqa", "hotpotqa/hotpot_qa", "distractor/validation-00000-of-00001.parquet")
    read = read_each(path, "HotpotQA", lambda _, record: (_task(record), list(context_pages(record))))
    corpus = pooled(page for _, pages in read for page in pages)
    return Suite([task for task, _ in read], "em", built_in_examples("multihop"), shots=4, corpus=corpus)


def _task(record: dict[str, Any]) -> Task:
    return checked(Task(record.get("_id") or record["id"], record["question"], (record["answer"],), _columns(record)))


def context_pages(record: dict[str, Any]) -> Iterator[Page]:
    context = record["context"]
    context = json.loads(context) if isinstance(context, str) else context  # some Parquet copies keep it as JSON
    pairs = zip(context["title"], context["sentences"], strict=True) if isinstance(context, dict) else context
    return (Page(html.unescape(title), tuple(sentences)) for title, sentences in pairs)


def _columns(record: dict[str, Any]) -> dict[str, str]:
    return {name: record[name] for name in ("type", "level") if name in record}
