"""Episodes run together on tools with a reset, and none sees another's writes."""

import asyncio
import time
from random import Random

import pytest

import planfirst
from planfirst.experiments.storage.database import reading
from tests.conftest import traces


class Notebook:
    """Each note names the episode that wrote it."""

    def __init__(self):
        self.notes = ["left over"]
        self.resets = 0

    def tools(self):
        def reset():
            self.resets += 1
            time.sleep(0.002)
            self.notes.clear()

        @planfirst.tool(read_only=True)
        def read_shared(key: int, pause: float) -> list[str]:
            time.sleep(pause)
            return list(self.notes)

        async def get_notes(pause: float) -> list[str]:
            await asyncio.sleep(pause)
            return list(self.notes)

        @planfirst.tool(reset=reset, state=lambda: {"notes": self.notes})
        def write(name: str, pause: float) -> list[str]:
            time.sleep(pause)
            self.notes.append(name)
            return list(self.notes)

        return [read_shared, get_notes, write]


def tasks(count):
    return [(f"episode {number}", "done") for number in range(count)]


@pytest.mark.parametrize("seed", range(4))
def test_no_episode_sees_anothers_write_in_any_interleaving(compare, seed):
    notebook, running, most_at_once, scored = Notebook(), set(), [0], {}

    async def agent(episode):
        name, random = episode.question, Random(f"{seed}{episode.question}")
        running.add(name)
        most_at_once[0] = max(most_at_once[0], len(running))

        def any_call():
            pause = random.choice([0, 0.001, 0.004])
            read = ("read_shared", {"key": random.randrange(6), "pause": pause})
            choices = [read, read, ("get_notes", {"pause": pause}), ("write", {"name": name, "pause": pause})]
            return asyncio.ensure_future(episode.call(*random.choice(choices)))

        for _ in range(random.randrange(4)):
            calls = [any_call() for _ in range(random.randrange(1, 3))]
            await asyncio.sleep(random.choice([0, 0.002]))
            if random.random() < 0.3:
                calls[0].cancel()
            if random.random() < 0.9:  # or it is left running, perhaps beyond the episode's end
                await asyncio.wait(calls)
            if random.random() < 0.15:
                await asyncio.wait(calls)
                await episode.restart()
        running.remove(name)
        return 1 / 0 if random.random() < 0.1 else name

    def scorer(answer):
        scored[answer] = list(notebook.notes)
        return True

    given = {"scorer": scorer} if seed % 2 else {}
    run = compare(agents=[agent], tools=notebook.tools(), tasks=tasks(60), read_only=None, **given)
    with reading(run.folder) as store:
        names = {task.id: task.question for task in store.tasks()}
        records = list(store.records())
    for record in records:
        name, done = names[record.cell.task_id], [call for call in record.trace.tool_calls if call.ok]
        seen = [*(call.data for call in done), record.trace.end_state["notes"], scored.get(name, [])]
        assert {note for notes in seen for note in notes} <= {name}
    assert len(records) == 60 and most_at_once[0] > 4
    assert sum(bool(record.trace.end_state["notes"]) for record in records) > 10
    assert bool(scored) == bool(given)


def test_waiting_is_neither_latency_nor_a_time_out_and_only_writers_are_reset(compare):
    notebook = Notebook()

    async def agent(episode):
        if episode.question == "episode 0":
            await episode.call("write", {"name": "a", "pause": 0})
            await asyncio.sleep(1)
            return (await episode.call("get_notes", {"pause": 0})).text
        await asyncio.sleep(0.1)
        return (await episode.call("get_notes", {"pause": 0})).text

    limits = {"timeout": 0.7, "tool_timeout": 0.7}
    run = compare(agents=[agent], tools=notebook.tools(), tasks=tasks(4), read_only=None, **limits)
    assert sorted(trace.answer for trace in traces(run)) == ['["a"]', "[]", "[]", "[]"]
    assert notebook.resets == 2


def test_a_read_does_not_overtake_its_own_episodes_write_while_that_waits(compare):
    notes = []

    @planfirst.tool(reset=notes.clear)
    async def write() -> None:
        notes.append("written")

    async def get_notes() -> list[str]:
        return notes

    async def agent(episode):
        return (await asyncio.gather(episode.call("write"), episode.call("get_notes")))[1]

    run = compare(agents=[agent], tools=[write, get_notes], tasks=tasks(6), read_only=None)
    assert {trace.answer for trace in traces(run)} == {'["written"]'}


def test_an_agents_own_time_out_is_not_lost_to_the_wait(compare):
    async def agent(episode):
        await asyncio.wait_for(episode.call("write", {"name": "a", "pause": 0}), 0.5)
        await asyncio.sleep(0.3)
        return "done"

    run = compare(agents=[agent], tools=Notebook().tools(), tasks=tasks(4), read_only=None)
    assert list(run.episodes()["score"]) == [1] * 4


def test_a_reset_that_fails_stops_the_run_before_any_episode_sees_the_write(compare):
    notes, seen = [], []

    def reset():
        if notes:
            raise OSError("locked")

    @planfirst.tool(reset=reset)
    def write(name: str) -> str:
        seen.extend(notes)
        notes.append(name)
        return "done"

    async def agent(episode):
        return await episode.call("write", episode.question)

    run = compare(agents=[agent], tools=[write], tasks=tasks(4), read_only=None)
    assert "reset failed" in run.stopped and (len(notes), seen) == (1, [])
