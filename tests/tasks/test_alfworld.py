from collections import Counter

import pytest

import planfirst
from benchmarks.references import alfworld_scores
from planfirst.tasks.catalogue import load_suite
from planfirst.tasks.suite import Draw
from planfirst.util import extras


@pytest.fixture
def games(data):
    pytest.importorskip("alfworld")
    return data / "alfworld/valid_unseen_134.tar.gz"


def test_all_134_games_load(games):
    types = Counter(task.columns["type"] for task in load_suite(f"alfworld:path={games}", Draw()).tasks)
    assert types == {"pick": 24, "clean": 31, "heat": 23, "cool": 21, "look": 18, "pick two": 17}


def test_the_engines_own_expert_wins_through_our_tool(games):
    assert list(alfworld_scores(games, limit=2)) == [1, 1]


def test_a_missing_extra_is_explained(compare, monkeypatch):
    monkeypatch.setattr(extras.metadata, "requires", lambda name: ['not-installed; extra == "alfworld"'])
    with pytest.raises(planfirst.InputError, match=r'pip install "\.\[alfworld\]"'):
        compare(tasks="alfworld")
