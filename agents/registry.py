"""The built-in architectures, by name."""

from planfirst.agents.architecture import Architecture, Options
from planfirst.agents.code_plan import code_plan
from planfirst.agents.codeact import codeact
from planfirst.agents.cot import cot, cot_sc
from planfirst.agents.direct import direct
from planfirst.agents.hybrids import cot_sc_react, react_cot_sc
from planfirst.agents.llmcompiler import llmcompiler
from planfirst.agents.rag import rag
from planfirst.agents.react import act, react
from planfirst.agents.reflexion import reflexion
from planfirst.agents.revise import revise
from planfirst.agents.rewoo import rewoo
from planfirst.agents.rewoo_react import rewoo_react
from planfirst.agents.self_correct import self_correct
from planfirst.agents.tool_calling import tool_calling
from planfirst.agents.toolformer import toolformer

_REACT = ("react", "guards", "review")


def _react_calls(steps: int, options: Options) -> tuple[int, int]:
    most = steps + 1
    if options["verify"]:
        most += steps
    if options["summarise_every"]:
        most += steps // options["summarise_every"]
    if options["hand_off_below"]:
        most += 1
    return 1, most


AGENTS = {
    "direct": Architecture(direct, lambda steps, _: (1, 1), reads_evidence=False, prompts=("direct",)),
    "cot": Architecture(cot, lambda steps, _: (1, 1), reads_evidence=False, prompts=("cot",)),
    "cot-sc": Architecture(
        cot_sc, lambda steps, o: (o["samples"], o["samples"]), reads_evidence=False, prompts=("cot",)
    ),
    "self-correct": Architecture(
        self_correct, lambda steps, o: (1 + 2 * o["rounds"],) * 2, redrafts=True, prompts=("cot", "review", "memory")
    ),
    "rag": Architecture(rag, lambda steps, _: (1, 1), prompts=("solver",)),
    "react": Architecture(react, _react_calls, prompts=_REACT),
    "act": Architecture(act, prompts=_REACT),
    "react-cot-sc": Architecture(react_cot_sc, lambda steps, o: (1, steps + o["samples"]), prompts=(*_REACT, "cot")),
    "cot-sc-react": Architecture(
        cot_sc_react, lambda steps, o: (o["samples"], o["samples"] + steps + 1), prompts=(*_REACT, "cot")
    ),
    "tool-calling": Architecture(tool_calling, native_calls=True, prompts=("functions", "guards")),
    "toolformer": Architecture(toolformer, caveat="prompted", prompts=("inline", "guards")),
    "rewoo": Architecture(
        rewoo,
        lambda steps, _: (2, steps + 4),
        plans=True,
        model_options=("planner", "worker", "solver"),
        prompts=("planner", "solver"),
    ),
    "llmcompiler": Architecture(
        llmcompiler,
        lambda steps, o: (2, o["rounds"] * (steps + 2)),
        plans=True,
        prompts=("planner", "solver", "joiner"),
    ),
    "rewoo-react": Architecture(
        rewoo_react,
        lambda steps, _: (2, 2 * steps + 4),
        plans=True,
        model_options=("fallback",),
        prompts=("planner", "solver", "joiner", *_REACT),
    ),
    "code-plan": Architecture(
        code_plan,
        lambda steps, _: (1, steps + 3),
        writes_scripts=True,
        plans=True,
        prompts=("script", "solver", "memory"),
    ),
    "codeact": Architecture(codeact, writes_scripts=True, plans=True, prompts=("codeact", "guards", "memory")),
    "revise": Architecture(revise, lambda steps, o: (2, 4 * (1 + o["rounds"])), redrafts=True, prompts=("revise",)),
    "reflexion": Architecture(
        reflexion,
        lambda steps, o: (1, o["trials"] * (steps + 5)),
        redrafts=True,
        is_oracle=lambda o: o["evaluator"] == "gold",
        prompts=(*_REACT, "cot", "direct", "planner", "solver", "memory", "tests"),
    ),
}
