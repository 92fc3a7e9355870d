from planfirst.episode import Episode
from planfirst.executors.dag import OnFailure, execute
from planfirst.planners.rewoo import write_plan
from planfirst.solvers.evidence import solve


async def rewoo(
    episode: Episode,
    *,
    planner: str | None = None,
    worker: str | None = None,
    solver: str | None = None,
    serial: bool = False,
    json: bool = False,
    on_failure: OnFailure = "skip",
) -> str:
    """Plan every step first, run them in parallel, then solve (Xu et al., 2023)."""
    episode.models_by_role = {"planner": planner, "worker": worker, "solver": solver}

    plan = await write_plan(episode, as_json=json)
    evidence = await execute(episode, plan, serial=serial, on_failure=on_failure)
    return await solve(episode, evidence)
