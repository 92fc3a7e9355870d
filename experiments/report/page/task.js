// One task: two agents' traces side by side.

const COLOUR_KEY = {
  model: "a call to the model",
  tool: "a tool's result",
  "tool supports": "holds the answer",
  "tool faulted": "changed by an injected fault",
  "tool failed": "really failed",
  aside: "a note from planfirst",
};

async function taskScreen(run, view, listAddress) {
  const task = named(run.tasks, view.get("task"), "id");
  const [pair, fault] = [pairIn(run, view).filter(Boolean), faultIn(run, view)];
  const names = { a: pair[0].name, b: pair[1]?.name, fault: fault.label };
  const toList = make("p", "on-screen", link(listAddress || address(pair.length > 1 ? names : {}), "← The list of tasks"));
  if (!task) return [toList, make("p", "caution", "This run has no task called ", quoted(view.get("task")), ".")];

  const loaded = task.hasTraces ? await loadTraces(run, task) : { question: task.question, gold: [task.gold].filter(Boolean) };
  const episodes = task.episodes.filter((episode) => episode.fault === fault);
  const repeats = [...new Set(episodes.map((episode) => episode.repeat))];
  const shownFor = (repeat) => pair.map((arm) => episodes.find((episode) => episode.arm === arm && episode.repeat === repeat));
  const differs = (repeat) => new Set(shownFor(repeat).map((episode) => episode?.score)).size > 1;
  const repeat = view.has("repeat") ? Number(view.get("repeat")) : (repeats.find(differs) ?? repeats[0]);
  const shown = shownFor(repeat);
  const traces = shown.map((episode) => episode && loaded.traceOf?.(episode));
  const longest = Math.max(...shown.map((episode) => episode?.seconds ?? 0), 0.01);
  const change = (name) => (value) => changeView({ ...names, [name]: value });

  const column = (arm, side) => {
    const episode = shown[side];
    const options = run.arms.map((each) => [each.name, `${marks(episodes, each)} ${each.name}`]);
    const choice = chooser("ab"[side], side ? "Against" : "This agent", options, arm.name, change("ab"[side]));
    if (!episode) return make("article", "", make("div", "", choice, make("p", "note", "It has no episode here.")));
    if (!loaded.traceOf) return make("article", "", make("div", "", choice, outcome(episode.score, episode.answer)));
    const [before, after] = traceOfEpisode(run, episode, traces[side], longest, partingOf(traces));
    return make("article", "", make("div", "", choice, ...before), make("div", "", ...after));
  };
  return [
    toList,
    make("p", "note", "Task ", quoted(task.id)),
    make("h2", "", longText(loaded.question)),
    fact("Right answer", loaded.gold.join(" | ")),
    fact("Expected state", loaded.expected),
    fact("Rubric", loaded.rubric),
    !task.hasTraces && make("p", "caution", "This page had no room for this task's traces. ", make("code", "", "planfirst show DIR TASK_ID"), " prints them."),
    make(
      "div",
      "filters",
      chooser("fault", "Tools", faultOptions(run), fault.label, change("fault")),
      repeats.length > 1 && chooser("repeat", "Try", repeats.map((each) => [each, `${each + 1} of ${repeats.length}`]), repeat, change("repeat")),
      make("div", "key", ...Object.entries(COLOUR_KEY).map(([kind, words]) => make("span", `event ${kind}`, words))),
    ),
    make("div", "traces", ...pair.map(column)),
  ].filter(Boolean);
}

function marks(episodes, arm) {
  const scored = episodes.filter((episode) => episode.arm === arm && episode.score !== null);
  return scored.map((episode) => (episode.score === 1 ? "✓" : "✗")).join("");
}
