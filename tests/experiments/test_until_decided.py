import pytest

import planfirst
from benchmarks.calibration import race
from planfirst.experiments.analysis.sequential import ConfidenceSequence, FollowedPair
from planfirst.experiments.storage.manifest import Grid, StoppingRule
from planfirst.experiments.storage.records import Cell
from tests.experiments.contests import notices

TASKS = [(str(number), "right") for number in range(400)]


async def good(episode):
    return "right"


async def twin(episode):
    return "right"


async def poor(episode):
    return "right" if int(episode.question) % 2 else "wrong"


def test_looking_after_every_task_seldom_names_a_false_winner_and_finds_a_real_one():
    assert race(0, 150, experiments=80)["false winner"] <= 0.05
    assert race(0.2, 300, experiments=40)["median tasks"] <= 200


def test_a_run_stops_once_decided_stays_paired_and_does_not_go_on_when_resumed(compare):
    given = {"tasks": TASKS, "agents": [good, poor], "until_decided": "poor,good", "out": "run"}
    run = compare(**given)
    rows = run.episodes()
    assert 20 <= len(rows) <= 120
    assert rows["paired"].all()
    assert "good is shown to be more accurate than poor" in run.verdict()
    assert "confidence sequence just over 0 to +100" in run.verdict()
    assert "stopped_early" in notices(run, "caution")
    assert len(compare(**given).episodes()) == len(rows)
    with pytest.raises(planfirst.InputError, match="--until-decided was"):
        compare(**given | {"until_decided": None})


def test_it_stops_inside_the_margin_too(compare):
    run = compare(tasks=TASKS, agents=[good, twin], until_decided="good,twin", margin=10)
    assert len(run.episodes()) < 250
    assert "within the margin" in run.verdict()
    assert "To settle it: `planfirst compare" in run.decision(margin=1), "its own tasks are not used up"


def test_only_the_finished_prefix_counts():
    rule, grid = StoppingRule(("a", "b"), "m"), Grid(["a", "b"], ["m"], ["none"], repeats=1)
    scores = {Cell(str(n), agent, "m", "none", 0): float(agent == "a") for n in range(1, 50) for agent in "ab"}
    pair = FollowedPair(rule, grid, None, [str(n) for n in range(50)], scores)
    assert pair.sequence.tasks == 0
    for agent in "ab":
        pair.add(Cell("0", agent, "m", "none", 0), 1.0)
    assert (pair.sequence.tasks, pair.sequence.leader) == (50, 0)


def test_episodes_lost_to_the_endpoint_cannot_make_a_winner():
    sequence = ConfidenceSequence()
    for _ in range(100):
        sequence.add([1.0], [0.0])
        sequence.add([None], [1.0])
    assert not sequence.is_decided


@pytest.mark.parametrize(("pair", "message"), [("react,rewo", "Did you mean 'rewoo'"), ("react", "two agents")])
def test_a_wrong_pair_is_explained(compare, pair, message):
    with pytest.raises(planfirst.InputError, match=message):
        compare(until_decided=pair)
