"""One sentence: what to ship, or what to run next."""

from dataclasses import dataclass, replace

from planfirst.experiments.analysis.differences import Comparisons, ratio_of, verdict_comparisons
from planfirst.experiments.analysis.followed_pair import FollowedPair
from planfirst.experiments.analysis.recommendation import cheapest
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.statistics import FEWEST_TASKS
from planfirst.experiments.analysis.variants import rivals_in_verdict
from planfirst.experiments.report.money import needs_a_price
from planfirst.experiments.report.recommendation import recommendation
from planfirst.experiments.report.verdict import (
    SMALLEST_GAP_OF_INTEREST,
    closest_rival,
    is_ranked_on_accuracy,
    tasks_to_settle,
)
from planfirst.experiments.storage.manifest import Requirements
from planfirst.experiments.storage.records import Arm
from planfirst.faults.spec import read_fault
from planfirst.util.text import plural

SMALLEST_SAVING_OF_INTEREST = 0.2  # a smaller one is not worth more tasks


@dataclass(frozen=True)
class Decision:
    sentence: str
    favourite: Arm | None = None  # the choice, or the one in front
    is_made: bool = False

    @property
    def choice(self) -> Arm | None:
        return self.favourite if self.is_made else None


def decide(results: Results, requirements: Requirements) -> Decision:
    results = rivals_in_verdict(results)
    if not results.groups:
        return Decision("Resume the run: there is nothing to compare yet.")
    if not (made := verdict_comparisons(results)).ranked:
        return Decision("Add an agent that asks no oracle: none of these could be shipped.")
    if not is_ranked_on_accuracy(results):
        return Decision("Give the tasks answers or a rubric before you choose: only cost and latency are known.")
    if not any(_got_any_right(results, arm) for arm in made.ranked):
        return Decision("Read some traces before you choose: no agent got any task right.")
    decision = _by_the_evidence(results, made, requirements)
    if decision.choice and not _got_any_right(results, decision.choice):
        return Decision(f"Loosen your requirements: {results.name(decision.choice)} meets them, but got no task right.")
    if decision.choice and not read_fault(results.baseline).is_baseline:
        name = results.name(decision.choice)
        return Decision(
            f"Add --faults none before you choose: {name} wins, but only {results.baseline} was run.", decision.choice
        )
    return decision


def _got_any_right(results: Results, arm: Arm) -> bool:
    return bool(results.by_task[results.baseline, arm]["score"].any())


def _by_the_evidence(results: Results, made: Comparisons, requirements: Requirements) -> Decision:
    has_limits = replace(requirements, margin=None).are_set
    if followed := results.followed_pair(requirements.margin):
        if has_limits:
            return Decision("Run again without --until-decided: it tests only a gap in accuracy, and not your limits.")
        return _of_pair(results, followed)
    is_alone = len(made.ranked) == 1
    if has_limits or (requirements.are_set and (results.dropped or not is_alone)):
        choice, sentence = recommendation(results, made.ranked, requirements)
        return Decision(sentence.replace("Recommendation:", "Ship", 1), choice, is_made=choice is not None)
    if not is_alone:
        return _of_rivals(results, made)
    if results.dropped:
        return _ship(results, made.ranked[0], "it is the only agent left in the race")
    return Decision(
        f"Run another agent beside {results.name(made.ranked[0])}: there is nothing to compare it with yet."
    )


def _ship(results: Results, arm: Arm, reason: str) -> Decision:
    if arm.agent in results.not_recommendable:
        return Decision(f"Measure {results.name(arm)} fully before you choose: {reason}, but see the cautions.", arm)
    return Decision(f"Ship {results.name(arm)}: {reason}.", arm, is_made=True)


def _of_pair(results: Results, followed: FollowedPair) -> Decision:
    pair, sequence = [Arm(agent, followed.rule.model) for agent in followed.rule.agents], followed.sequence
    if sequence.leader is not None:
        choice, reason = pair[sequence.leader], "it is the more accurate of the two"
    elif sequence.is_inside_margin and (cheaper := cheapest(results, pair)):
        choice, reason = cheaper, "the two are within your margin, and it costs no more"
    else:
        return Decision(f"Run more tasks before you choose between {' and '.join(followed.rule.agents)}.")
    if len(results.arms) > 2:
        return Decision(f"Run {results.name(choice)} against the other agents before you ship: {reason}.", choice)
    return _ship(results, choice, reason)


def _of_rivals(results: Results, made: Comparisons) -> Decision:
    """With no margin from the user, a gap of under SMALLEST_GAP_OF_INTEREST is not worth paying for."""
    leader, rival = made.ranked[0], closest_rival(results, made)
    if rival.is_clear:
        return _ship(results, leader, "it is the most accurate")
    if leader.agent in results.not_recommendable:
        return _ship(results, leader, "no agent scored higher")
    contenders = [leader, *(lead.behind for lead in made.leads if not lead.is_clear)]
    measured = [arm for arm in contenders if arm.agent not in results.not_recommendable]
    if (favourite := cheapest(results, measured)) is None:
        return Decision(f"No choice yet among the most accurate agents: {needs_a_price(results, measured)}.")
    if len(rival.gaps) < FEWEST_TASKS:
        too_few = f"{results.name(leader)} is in front, but on only {plural(len(rival.gaps), 'task')}"
        return Decision(f"Run more tasks before you ship: {too_few}.", leader)
    if rival.reversible and rival.is_significant:
        return Decision("Resume the run before you choose: the episodes that the server lost could decide it.", leader)
    none = "none" if measured == contenders else "no fully measured one"
    best_bet = f"no agent scored higher, and {none} that might be as accurate costs"
    if favourite == leader:
        return _ship(results, leader, f"{best_bet} less")
    cost = results.cost_column_for([leader, favourite])
    if cost and ratio_of(results, results.baseline, favourite, leader, cost).value > 1 - SMALLEST_SAVING_OF_INTEREST:
        return _ship(results, leader, f"{best_bet} much less")
    lead = next(lead for lead in made.leads if lead.behind == favourite)
    if lead.gap.high < SMALLEST_GAP_OF_INTEREST:
        within = f"within {100 * SMALLEST_GAP_OF_INTEREST:.0f} points of {results.name(leader)}"
        return _ship(results, favourite, f"it is {within}, and costs less")
    return Decision(
        f"Run about {tasks_to_settle(lead, made):,} tasks before you choose: {results.name(favourite)} costs less than "
        f"{results.name(leader)}, but may be up to {100 * lead.gap.high:.0f} points less accurate.",
        leader,
    )
