"""Agents whose scores and costs are set beforehand."""

from tests.scripted import completion, error, last, tokens


def priced_by_prompt(body):
    return error(500, "down") if last(body) == "fail" else completion("ok", usage=tokens(int(last(body)), 1))


def agent(name, right, cost=100, lost=(), needs_tool=False, wrong=None):
    """Right on the tasks whose numbers are in `right`. It invents nothing, unless it is given a `wrong` answer."""

    async def run(episode):
        number = int(episode.question)
        await episode.ask("fail" if number in lost else str(cost + number % 3))
        found = (await episode.call("Calculator", "1")).text == "1"
        if number in right and (found or not needs_tool):
            return "x"
        return wrong or ("1" if found else "I could not find it.")

    run.__name__ = name
    return run


def notices(run, severity=None):
    """By their codes."""
    return {notice.code: notice for notice in run.conclusion().notices if severity in (None, notice.severity)}
