"""Keep the recorded agent or switch, as docs/choosing.md states the rule."""

from dataclasses import replace

import numpy as np

from planfirst.experiments.analysis import statistics
from planfirst.experiments.analysis.evidence import SMALLEST_GAP_OF_INTEREST, Evidence, margin_of
from planfirst.experiments.analysis.replay import Versus
from planfirst.experiments.analysis.rule import Decision, is_much_cheaper
from planfirst.experiments.storage.manifest import Requirements


def decide_on_replay(evidence: Evidence, requirements: Requirements) -> Decision:
    current, margin = evidence.current, margin_of(requirements)
    if current is None or not evidence.versus:
        return Decision("resume", "nothing_finished")
    if not evidence.is_recorded_whole:
        return Decision("change_setup", "prompt_not_recorded")
    passed_over = next((found for found in evidence.harmful if found.arm != current), None)
    allowed = [each for each in evidence.versus if not evidence.is_ruled_out(each.arm)]
    allowed = [each for each in allowed if evidence.standings[each.arm].is_measured and each.gap.high > -margin]
    # It must go if it is outside the limits or does more harm, and then any agent that is as good is a gain.
    gains = [each for each in allowed if evidence.is_ruled_out(current) or is_much_cheaper(evidence, each.arm, current)]
    proven = [each for each in allowed if each.is_better or (each in gains and each.gap.low > -margin)]
    if proven and evidence.lacks_recorded_cost and not proven[0].is_better:
        return Decision("change_setup", "recorded_cost_unknown", proven[0].arm)
    if proven:
        return Decision("switch", "switch_after_replay", proven[0].arm, passed_over=passed_over)
    if gains:
        front = next((each for each in gains if each.marks_needed), gains[0])
        return replace(_ask_for_evidence(front, margin), passed_over=passed_over)
    for each in allowed:
        if each.marks_for_estimate and each.gap.high > SMALLEST_GAP_OF_INTEREST and each.arm != evidence.rerun:
            return Decision("mark", "unmarked_may_be_better", each.arm, data={"marks": each.marks_for_estimate})
    if unpriced := [each.arm for each in allowed if evidence.choose_cost_column([each.arm, current]) is None]:
        return Decision(
            "change_setup", "replay_unpriced", data={"model": evidence.keep_unpriced([current, *unpriced])[0].model}
        )
    if evidence.is_ruled_out(current):
        return Decision("change_requirements", "none_left_in_replay", passed_over=passed_over)
    return Decision("keep", "keep", current, "nothing_to_gain", passed_over=passed_over)


def _ask_for_evidence(front: Versus, margin: float) -> Decision:
    if front.marks_needed:
        return Decision("mark", "unmarked", front.arm, data={"marks": front.marks_needed})
    if front.unfinished > front.cut_off + front.refused:
        return Decision("resume", "unfinished", front.arm)
    if front.unfinished:
        return Decision("change_setup", "cut_off" if front.cut_off else "refused", front.arm)
    if front.missed * front.turns >= margin * front.conversations / 2:
        return Decision("change_setup", "too_many_misses", front.arm, data={"missed": front.missed})
    if front.marks_for_estimate:  # they may show that it is worse, before more is spent on it
        return Decision("mark", "unmarked", front.arm, data={"marks": front.marks_for_estimate})
    alike = statistics.tasks_to_show_within(np.zeros(front.conversations), margin or SMALLEST_GAP_OF_INTEREST)
    return Decision("run_more_tasks", "too_few_conversations", front.arm, data={"needed": alike})
