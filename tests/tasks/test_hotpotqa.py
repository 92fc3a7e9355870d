import json
from pathlib import Path

import pandas as pd
import pytest

from planfirst.errors import InputError
from planfirst.language.matching import official_em, official_f1
from planfirst.tasks.catalogue import load_suite
from planfirst.tasks.suite import Draw

QUESTION = {"question": "Who runs Q&A?", "answer": "Ida", "type": "bridge"}


@pytest.mark.parametrize(
    ("answer", "gold", "em", "f1"),
    [
        ("Yes.", "yes", 1, 1),
        ("Yes, it is", "yes", 0, 0),
        ("New York City", "New York", 0, 0.8),
        ("Jean-Luc", "Jean Luc", 0, 0),
        ("1,000", "1000", 1, 1),
        ("3.5", "35", 1, 1),
        ("The Who", "who", 1, 1),
        ("北京市。", "北京", 0, 0.8),
        ("서울！", "서울", 1, 1),
    ],
)
def test_the_official_scores(answer, gold, em, f1):
    assert (official_em(answer, gold), official_f1(answer, gold)) == (em, pytest.approx(f1))


def test_the_official_layout_and_the_hubs_give_the_same_suite():
    Path("official.json").write_text(json.dumps([{"_id": "a", **QUESTION, "context": [["Q&amp;A", ["Ida runs it."]]]}]))
    hub_row = {"id": "a", **QUESTION, "context": {"title": ["Q&amp;A"], "sentences": [["Ida runs it."]]}}
    pd.DataFrame([hub_row]).to_parquet("hub.parquet")
    official, hub = (load_suite(f"hotpotqa:path={name}", Draw()) for name in ("official.json", "hub.parquet"))
    assert official.tasks == hub.tasks
    assert [page.title for page in official.corpus.pages()] == [page.title for page in hub.corpus.pages()] == ["Q&A"]


def test_another_layout_and_a_forbidden_download_are_explained():
    Path("other.json").write_text(json.dumps([QUESTION]))
    with pytest.raises(InputError, match="not laid out like HotpotQA"):
        load_suite("hotpotqa:path=other.json", Draw())
    with pytest.raises(InputError, match=r"PLANFIRST_OFFLINE.*hotpotqa:path=FILE"):
        load_suite("hotpotqa", Draw())
