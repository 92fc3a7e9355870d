"""The search for all architectures: seal the tasks, share out the budget, and write each finalist's file."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from statistics import fmean

from planfirst.errors import InputError, Reason, RunStopped
from planfirst.experiments.analysis.evidence import SMALLEST_GAP_OF_INTEREST
from planfirst.experiments.report.figures import dollars
from planfirst.experiments.runner.comparison import Comparison
from planfirst.experiments.runner.registration import register_run
from planfirst.experiments.setup.experiment import Experiment
from planfirst.experiments.shipping import measured_definition, pages_as_lines
from planfirst.experiments.tuning.account import Account, Sample
from planfirst.experiments.tuning.candidates import Candidate, cheap_changes
from planfirst.experiments.tuning.finalists import PAGES_FILE, Finalist, Finalists
from planfirst.experiments.tuning.player import SessionPlayer
from planfirst.experiments.tuning.search import FEWEST_SAMPLES, FOR_THE_UNTUNED, search
from planfirst.experiments.tuning.settings import TuningSettings
from planfirst.experiments.tuning.split import Split, split_tasks
from planfirst.messages import Usage
from planfirst.models.prices import billed
from planfirst.runtime.definition_file import SUFFIX, write_definition
from planfirst.tasks.suite import Task
from planfirst.util.activity import working
from planfirst.util.text import plural

FEWEST_TRIALS = 4 * FEWEST_SAMPLES  # that a share must pay for
FINALIST_MARKUP = 2  # what is kept back for a finalist's sealed episodes, beside the untuned agent's


def find_finalists(comparison: Comparison, tuning: TuningSettings) -> Finalists:
    experiment, settings = comparison.experiment, comparison.experiment.settings
    agents = [
        label for label, agent in experiment.agents.items() if agent.config.is_built_in and not agent.config.is_oracle
    ]
    if not agents:
        raise InputError("Only built-in architectures can be tuned. Add one to --agents, such as rewoo.")
    split = _split(experiment)
    total = _check_budget(experiment, tuning, split, agents)
    skipped_at_the_end = _all_but(split.sealed, experiment)
    only_open = settings.model_copy(update={"skip_tasks": _all_but(split.open, experiment)})
    experiment = replace(experiment, settings=only_open)

    with comparison.session() as session, working("Searching") as step, session.connected() as run:
        if session.store.has_work() and {task.id for task in session.store.tasks()} != {task.id for task in split.open}:
            raise InputError("This search began with other open tasks. Put them back, or choose a new --out.")
        register_run(experiment, session.store)
        subject = "Trying the untuned agents"

        def show_progress() -> None:
            spent = "" if tuning.episodes else f", and about {dollars(player.charged)} of {dollars(total)}"
            step.text = f"{subject}: {plural(player.episodes_stored, 'episode')} so far{spent}"

        tuner = tuning.tuner or settings.model[0]
        player = SessionPlayer(experiment, session, run, split.open, tuner, bool(tuning.episodes), show_progress)
        accounts = _open_accounts(player, agents, split, total)
        learnt = {agent: player.learn(agent) for agent in agents}
        found = {}
        for agent, account in accounts.items():
            subject = f"Tuning {agent}"
            changes = list(cheap_changes(player.experiment.agents[agent], settings.model, learnt[agent]))
            found[agent] = search(account, split.open, changes, settings.seed)

    finalists = []
    for agent, name in zip(agents, _file_names(agents, experiment.agents), strict=True):
        candidate, account = found[agent], accounts[agent]
        finalist = Finalist(
            agent=agent,
            name=name,
            model=candidate.value_of("model", settings.model[0]),
            changes=[change.in_words for change in candidate.changes.values()],
            candidates=account.candidates_tried,
            spent=account.spent,
        )
        _write_files(comparison.folder, player.experiment, candidate, finalist)
        finalists.append(finalist)
    return Finalists(
        skipped_tasks=skipped_at_the_end,
        sealed_groups=split.sealed_groups,
        margin=SMALLEST_GAP_OF_INTEREST if settings.margin is None else settings.margin / 100,
        repeats=settings.repeats,
        counts_episodes=bool(tuning.episodes),
        first_model=settings.model[0],
        finalists=finalists,
    )


def _split(experiment: Experiment) -> Split:
    tasks = [task for task in experiment.draw() if task.is_scored or experiment.suite.world]
    if not tasks:
        raise InputError("These tasks have no answers to tune on. Add an `answer` column, or other conditions.")
    return split_tasks(tasks, experiment.settings.seed)


def _all_but(kept: Sequence[Task], experiment: Experiment) -> list[str]:
    ids = {task.id for task in kept}
    return [*experiment.settings.skip_tasks, *(task.id for task in experiment.draw() if task.id not in ids)]


def _check_budget(experiment: Experiment, tuning: TuningSettings, split: Split, agents: Sequence[str]) -> float:
    if not tuning.episodes:
        for model in experiment.models.values():
            if model.price is None or (model.price.is_free and model.spec in experiment.settings.model):
                raise InputError(f"{model.spec} has no price, so dollars cannot limit the search. Give --episodes N.")
        return experiment.settings.budget or 0
    trials = _sealed_trials(experiment, split) * (len(experiment.agents) + len(agents)) + FEWEST_TRIALS * len(agents)
    if tuning.episodes < (needed := trials * len(experiment.faults)):
        raise InputError(
            f"The last comparison on {plural(len(split.sealed), 'sealed task')} and the smallest search take {needed} "
            "episodes. Raise --episodes, or give fewer tasks, agents or faults."
        )
    return tuning.episodes


def _sealed_trials(experiment: Experiment, split: Split) -> int:
    """Of each agent, in the last comparison."""
    return len(split.sealed) * experiment.settings.repeats * len(experiment.settings.model)


def _open_accounts(player: SessionPlayer, agents: Sequence[str], split: Split, total: float) -> dict[str, Account]:
    """The untuned agents' first trials show what to keep back for the last comparison. The rest is shared equally."""
    experiment, samples = player.experiment, [Sample(task) for task in split.open]
    player.scout(agents, split.open[:FEWEST_SAMPLES])
    accounts = {agent: Account(player, Candidate(agent)) for agent in agents}
    for account in accounts.values():
        account.play([account.untuned], samples[:FEWEST_SAMPLES])
    prices = [account.price_of(account.untuned) for account in accounts.values()]
    markup = 1 if player.counts_episodes else FINALIST_MARKUP
    dearer = 1 if player.counts_episodes else _mean_price_beside_first(experiment)
    of_others = (len(experiment.agents) - len(agents)) * markup * max(prices)
    kept_back = dearer * _sealed_trials(experiment, split) * ((1 + markup) * sum(prices) + of_others)
    if total < (needed := kept_back + FEWEST_TRIALS * max(prices) * len(agents)):
        message = f"The last comparison and the smallest search may take {dollars(needed)}. Raise --budget."
        raise RunStopped(Reason.BUDGET, message)
    for account in accounts.values():
        account.share = (total - kept_back) / len(agents)
        account.play_within([account.untuned], samples, FOR_THE_UNTUNED * account.share - account.spent)
    return accounts


def _mean_price_beside_first(experiment: Experiment) -> float:
    """Of the models, any of which the last comparison may need."""
    usual = Usage(input=1000, output=100)
    prices = [billed(usual, experiment.models[spec].price) or 0 for spec in experiment.settings.model]
    return fmean(prices) / prices[0]


def _file_names(agents: Sequence[str], labels: Collection[str]) -> Iterator[str]:
    """Each, with its finalist's, is unlike every other file's, and that is unlike every label in the run."""
    taken: set[str] = set()
    for agent in agents:
        stem = re.sub(r"[^\w-]+", "-", Path(agent).name.removesuffix(SUFFIX)).strip("-")
        names = chain([stem], (f"{stem}-{number}" for number in count(2)))
        name = next(name for name in names if name not in taken and f"{name}-tuned" not in (*taken, *labels))
        taken |= {name, f"{name}-tuned"}
        yield name


def _write_files(folder: Path, experiment: Experiment, candidate: Candidate, finalist: Finalist) -> None:
    """The finalist's, and the untuned agent's, which is chosen if the finalist gives way."""
    pages_file = folder / PAGES_FILE
    for name, each in ((finalist.name, Candidate(finalist.agent)), (finalist.label, candidate)):
        model = each.value_of("model", experiment.settings.model[0])
        definition, corpus = measured_definition(folder, finalist.agent, model, pages_file)
        loaded = experiment.agents[finalist.agent].definition
        # A task's own step limit must hold for it too, and examples that its model is not shown may be changed.
        same = {name: getattr(loaded, name) for name in ("limits", "examples", "examples_are_optional")}
        text = write_definition(each.apply(definition.model_copy(update=same)))
        (folder / f"{name}{SUFFIX}").write_text(text, encoding="utf-8")
    if corpus:
        pages_file.write_text(pages_as_lines(corpus), encoding="utf-8")
