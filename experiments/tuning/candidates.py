"""A candidate is an agent with some changes. These are the cheap changes that often matter most."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from planfirst.prompts import WORDINGS, Prompts
from planfirst.runtime.definition import AgentDefinition
from planfirst.runtime.loaded import LoadedAgent
from planfirst.spec import split_spec
from planfirst.task_input import Example
from planfirst.util.text import digest, plural

# The values worth trying, for any architecture that has the option.
_OPTIONS: dict[str, tuple[Any, ...]] = {
    "notation": ("python", "paper"),
    "on_repeat": ("notice",),
    "on_failure": ("continue",),
    "verify": (True,),
    "keep_last": (3,),
}


@dataclass(frozen=True)
class Change:
    """It replaces any other change to the same part."""

    part: str  # "model", "examples", "wording", "rules", or the name of an option
    value: Any
    in_words: str


@dataclass(frozen=True, eq=False)
class Candidate:
    agent: str  # the label of the untuned one
    changes: Mapping[str, Change] = field(default_factory=dict)

    @cached_property
    def label(self) -> str:
        """Its episodes are stored under this."""
        changes = sorted((part, repr(change.value)) for part, change in self.changes.items())
        return f"{self.agent}~{digest(changes)[:10]}" if changes else self.agent

    def with_change(self, change: Change) -> "Candidate":
        return Candidate(self.agent, {**self.changes, change.part: change})

    def value_of(self, part: str, usual: Any) -> Any:
        return self.changes[part].value if part in self.changes else usual

    @property
    def learnt_questions(self) -> set[str]:
        return {example.question for example in self.value_of("examples", ()) if example.learnt}

    def load(self, untuned: LoadedAgent) -> LoadedAgent:
        definition = self.apply(untuned.definition)
        config = replace(untuned.config, label=self.label, options=definition.options)
        return replace(untuned, config=config, definition=definition)

    def apply(self, definition: AgentDefinition) -> AgentDefinition:
        options = {name: self.value_of(name, usual) for name, usual in definition.options.items()}
        changed: dict[str, Any] = {"options": options}
        if "model" in self.changes:
            changed["server"] = definition.server.model_copy(update={"model": [self.changes["model"].value]})
        if "examples" in self.changes:
            changed |= {"examples": self.changes["examples"].value, "examples_are_optional": False}
        if "wording" in self.changes:
            own = {name: definition.prompts[name] for name in definition.own_prompts if name in definition.prompts}
            reworded = Prompts(own, stored=definition.prompts, wording=self.changes["wording"].value).templates
            changed["prompts"] = {name: reworded[name] for name in definition.prompts}
        if "rules" in self.changes:  # below the user's own instructions, which no model may rewrite
            changed["instructions"] = f"{definition.instructions}\n{self.changes['rules'].value}".strip()
        return definition.model_copy(update=changed)


def rules_change(rules: str) -> Change:
    return Change("rules", rules, f"added instructions:\n{rules}")


def cheap_changes(
    untuned: LoadedAgent, models: Sequence[str], learnt: Mapping[str, Sequence[Example]]
) -> Iterator[Change]:
    """The likeliest first, since a small budget reaches only those. `learnt` is by whose episodes they came from."""
    definition, config = untuned.definition, untuned.config
    shown = untuned.task_input("").examples_for(models[0])
    for model in models[1:]:
        yield Change("model", model, f"the model {model}")
    kept = () if definition.examples_are_optional else tuple(shown)  # ours only teach the format
    for source, examples in learnt.items():
        if examples:
            yield Change("examples", (*kept, *examples), f"{plural(len(examples), 'example')} learnt from {source}")
    if shown:
        yield Change("examples", (), "no worked examples")
    elif definition.examples:
        yield Change("examples", definition.examples, "our worked examples")
    for wording in WORDINGS[1:] if untuned.kind == "question" else ():
        yield Change("wording", wording, f"wording {wording} of the prompts")
    for name, values in _OPTIONS.items():
        is_free = name in config.options and name not in split_spec(config.spec)[1]
        for value in values if is_free and not (name == "notation" and config.options.get("json")) else ():
            if value != config.options[name]:
                yield Change(name, value, f"{name}={str(value).lower()}")
