from planfirst.episode import Episode
from planfirst.executors.dag import OnFailure, execute
from planfirst.planners.notation import choose_notation
from planfirst.planners.rewoo import mend_plan, write_plan
from planfirst.solvers.evidence import solve
from planfirst.task_input import Notation


async def rewoo(
    episode: Episode,
    notes: str = "",
    *,
    planner: str | None = None,
    worker: str | None = None,
    solver: str | None = None,
    serial: bool = False,
    json: bool = False,
    on_failure: OnFailure = "skip",
    notation: Notation | None = None,
) -> str:
    """Plan every step first, run them in parallel, then solve (Xu et al., 2023).

    - `planner`, `worker`, `solver`: another model for that role, priced at its own rates.
    - `serial=true`: run one step at a time, as in the paper.
    - `json=true`: ask for the plan through structured output.
    - `on_failure`: steps that need a failed one are skipped, run on "No evidence found.", or run on its error.
    - `notation`: what the planner is taught. It is Python if any tool is known to give a structured result.
    """
    notation = "paper" if json else choose_notation(episode, notation)
    plan = await write_plan(episode.with_model(planner), notes, notation=notation, as_json=json)
    evidence = await execute(episode.with_model(worker), plan, serial=serial, on_failure=on_failure)
    mistakes = [f"#{item.label}: {item.mistake}" for item in evidence if item.mistake]
    if mistakes and not any(call.may_have_written for item in evidence for call in item.calls):
        mended = await mend_plan(episode.with_model(planner), plan, mistakes, notes, notation, as_json=json)
        if mended is not plan:
            evidence = await execute(episode.with_model(worker), mended, serial=serial, on_failure=on_failure)
    return await solve(episode.with_model(solver), evidence, notation)
