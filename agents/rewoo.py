from planfirst.episode import Episode
from planfirst.executors.dag import execute
from planfirst.planners.rewoo import write_plan
from planfirst.solvers.evidence import solve


async def rewoo(episode: Episode) -> str:
    """Plan every step first, run them in parallel, then solve (Xu et al., 2023)."""
    plan = await write_plan(episode)
    evidence = await execute(episode, plan)
    return await solve(episode, evidence)
