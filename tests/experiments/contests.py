"""Agents whose scores and costs are set beforehand."""

from tests.scripted import completion, error, last, tokens


def priced_by_prompt(body):
    return error(500, "down") if last(body) == "fail" else completion("ok", usage=tokens(int(last(body)), 1))


def agent(name, right, cost=100, lost=(), needs_tool=False):
    """Right on the tasks whose numbers are in `right`."""

    async def run(episode):
        number = int(episode.question)
        await episode.ask("fail" if number in lost else str(cost + number % 3))
        found = (await episode.call("Calculator", "1")).text == "1"
        return "x" if number in right and (found or not needs_tool) else "y"

    run.__name__ = name
    return run


def notices(run, severity=None):
    """By their codes."""
    return {notice.code: notice for notice in run.conclusion().notices if severity in (None, notice.severity)}
