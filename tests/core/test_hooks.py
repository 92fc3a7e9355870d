from planfirst.experiments.runner.comparison import comparing
from planfirst.experiments.runner.grid import missing_cells, play_episode
from planfirst.experiments.setup.settings import read_settings
from planfirst.hooks import Hooks
from tests.scripted import by_role


class Watcher(Hooks):
    def __init__(self):
        self.seen = []

    def on_start(self, start):
        self.seen.append(f"{start.name} starts" + (f" in {start.parent.name}" if start.parent else ""))

    def on_event(self, event, start):
        self.seen.append(f"{start.name} gives {event.text}")


def test_hooks_see_each_call_start_and_end_and_know_its_parent(server):
    server.script, watcher = by_role(planner="#E1 = LLM[Why?]", worker="So.", solver="Done."), Watcher()
    given = {"tasks": ["Why?"], "agents": "rewoo", "model": "m", "base_url": server.url, "out": "run"}
    with comparing(read_settings(given)) as comparison, comparison.session() as session:
        experiment = comparison.experiment
        (task,) = experiment.draw()
        cell = missing_cells(experiment, [task], {})[0]
        session.run(lambda: play_episode(experiment, task, cell, session, watcher))
    assert watcher.seen[1:] == [
        "planner gives #E1 = LLM[Why?]",
        "LLM starts",
        "worker starts in LLM",
        "worker gives So.",
        "LLM gives So.",
        "solver starts",
        "solver gives Done.",
    ]
