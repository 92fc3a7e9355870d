// The two lists: the tasks on which two agents differ, and the episodes that fit a filter.

const FIRST_ROWS = 50;
const RESULTS = {
  right: (episode) => episode.score === 1,
  wrong: (episode) => episode.score !== null && episode.score < 1,
  unscored: (episode) => episode.score === null,
  agrees: (episode) => episode.tags.includes("agrees"),
  disagrees: (episode) => episode.tags.includes("disagrees"),
};

function listScreen(run, view) {
  const isOfEpisodes = ["list", "agent", "model", "result", "only"].some((name) => view.has(name)) || run.arms.length < 2;
  const fault = view.get("fault");
  const tab = (words, changes, isOpen) => Object.assign(link(address({ ...changes, fault }), words), { ariaCurrent: isOpen ? "page" : null });
  const [a, b] = pairIn(run, view);
  const tabs = make(
    "div",
    "tabs on-screen",
    b && tab("Compare two agents", { a: a.name, b: b.name }, !isOfEpisodes),
    tab("Every episode", { list: "episodes" }, isOfEpisodes),
  );
  return [tabs, ...(isOfEpisodes ? episodeList(run, view) : pairList(run, view))];
}

function episodeList(run, view) {
  const [agent, model, fault, result] = ["agent", "model", "fault", "result"].map((name) => view.get(name) ?? "");
  const tags = view.getAll("only");
  const hasText = textFilter(view);
  const episodes = run.episodes.filter(
    (episode) =>
      (!agent || episode.arm.agent === agent) &&
      (!model || episode.arm.model === model) &&
      (!fault || episode.fault.label === fault) &&
      (!Object.hasOwn(RESULTS, result) || RESULTS[result](episode)) &&
      tags.every((tag) => episode.tags.includes(tag) || episode.task.slice === tag) &&
      hasText(episode.task, [episode]),
  );
  const columns = [
    taskColumn((episode) => ({ a: episode.arm.name, fault: episode.fault.label, repeat: episode.repeat })),
    { heading: "agent", key: (episode) => episode.arm.name },
    run.faults.length > 1 && { heading: "fault", key: (episode) => episode.fault.label },
    { heading: "answer", key: (episode) => episode.score, cell: (episode) => outcome(episode.score, episode.answer) },
    run.tasks.some((task) => task.gold) && goldColumn,
    episodes.some(RESULTS.wrong) && { heading: "why it failed", key: (episode) => tagValue(episode.tags, "cause") || null },
    { heading: "tokens", key: (episode) => episode.tokens, isFigure: true },
    { heading: "seconds", key: (episode) => episode.seconds, isFigure: true },
  ];
  const summary = `${episodes.length.toLocaleString("en")} of ${count(run.episodes.length, "episode")}`;
  const line = make("p", "", make("span", "count", summary), make("span", "note means", meansOf(episodes)));
  return [episodeFilters(run, view), line, listTable(episodes, columns.filter(Boolean), view)];
}

// So that a reader who came from a score or a cost finds it again.
function meansOf(episodes) {
  if (!episodes.length) return "";
  const [score, tokens] = [meanScore(episodes), episodes.reduce((sum, episode) => sum + episode.tokens, 0) / episodes.length];
  return `${score === null ? "" : ` · a score of ${Number((100 * score).toFixed(1))}%`} · ${count(Math.round(tokens), "token")} each`;
}

function episodeFilters(run, view) {
  const change = (changes) => changeView({ list: "episodes", ...changes });
  const any = (values) => [["", "any"], ...[...new Set(values)].filter(Boolean).map((value) => [value, value])];
  const filter = (name, label, options) => chooser(name, label, options, view.get(name) ?? "", (value) => change({ [name]: value }));
  const tags = view.getAll("only");
  const others = tags.filter((tag) => !tag.startsWith("cause: "));
  const causes = any(run.tags.map((each) => tagValue(each, "cause")).sort());
  const chip = (tag) => {
    const button = make("button", "chip", quoted(tag), " ✕");
    button.addEventListener("click", () => change({ only: tags.filter((other) => other !== tag) }));
    return button;
  };
  return make(
    "div",
    "filters",
    filter("agent", "Agent", any(run.arms.map((arm) => arm.agent))),
    filter("model", "Model", any(run.arms.map((arm) => arm.model))),
    filter("fault", "Tools", [["", "any"], ...run.faults.map(({ label, name }) => [label, name])]),
    filter("result", "Result", any(Object.keys(RESULTS).filter((result) => run.episodes.some(RESULTS[result])))),
    chooser("cause", "Why it failed", causes, tagValue(tags, "cause"), (cause) => change({ only: [...others, cause && `cause: ${cause}`] })),
    searchBox(view, { list: "episodes" }),
    ...others.map(chip),
  );
}

function pairList(run, view) {
  const [pair, fault, hasText] = [pairIn(run, view), faultIn(run, view), textFilter(view)];
  const rows = run.tasks.map((task) => pairRow(task, pair, fault)).filter((row) => row.sides.every((side) => side.length));
  const differing = rows.filter((row) => row.differs);
  const showsAll = view.has("all") || !differing.length;
  const shown = (showsAll ? rows : differing).filter((row) => hasText(row.task, row.sides.flat()));
  const names = { a: pair[0].name, b: pair[1].name };
  const columns = [
    taskColumn(() => ({ ...names, fault: fault.label })),
    run.tasks.some((task) => task.gold) && goldColumn,
    ...pair.map((arm, side) => ({
      heading: arm.name,
      key: (row) => meanScore(row.sides[side]),
      cell: (row) => make("div", "", ...row.sides[side].map((episode) => outcome(episode.score, episode.answer))),
    })),
  ];
  const better = (side) => differing.filter((row) => meanScore(row.sides[side]) > meanScore(row.sides[1 - side])).length;
  const summary = make("p", "count", `They differ on ${differing.length.toLocaleString("en")} of ${count(rows.length, "task")}. `);
  if (!differing.length) summary.append("So every task is listed.");
  if (better(0) + better(1)) summary.append(quoted(names.a), ` did better on ${better(0)}, and `, quoted(names.b), ` on ${better(1)}.`);
  const change = (name) => (value) => changeView({ ...names, [name]: value });
  const filters = make(
    "div",
    "filters",
    chooser("a", "This agent", armOptions(run), names.a, change("a")),
    chooser("b", "Against", armOptions(run), names.b, change("b")),
    chooser("fault", "Tools", faultOptions(run), fault.label, change("fault")),
    chooser("all", "Show", [["", "where they differ"], ["1", "every task"]], view.get("all") ?? "", change("all")),
    searchBox(view, names),
  );
  return [filters, summary, listTable(shown, columns.filter(Boolean), view)];
}

// An episode that the server lost says nothing of the agent.
function pairRow(task, pair, fault) {
  const finished = task.episodes.filter((episode) => episode.fault === fault && !episode.tags.includes("ended: server failed"));
  const sides = pair.map((arm) => finished.filter((episode) => episode.arm === arm));
  const [first, second] = sides.map(meanScore);
  const answers = sides.map((side) => side.map((episode) => episode.answer).sort().join("\n"));
  const differs = first === null || second === null ? answers[0] !== answers[1] : Math.abs(first - second) > 1e-6;
  return { task, sides, differs };
}

function meanScore(episodes) {
  const scores = episodes.map((episode) => episode.score).filter((score) => score !== null);
  return scores.length ? scores.reduce((sum, score) => sum + score) / scores.length : null;
}

const armOptions = (run) => run.arms.map(({ name }) => [name, name]);
const faultOptions = (run) => run.faults.map(({ label, name }) => [label, name]);
const goldColumn = { heading: "right answer", key: (row) => row.task.gold };

const taskColumn = (viewOf) => ({
  heading: "task",
  key: (row) => row.task.id,
  cell: (row) =>
    make(
      "div",
      "",
      link(address({ task: row.task.id, ...viewOf(row) }), quoted(clip(row.task.question, 140))),
      make("div", "note", quoted(clip(row.task.id, 40)), !row.task.hasTraces && " · its traces are not in this page"),
    ),
});

function textFilter(view) {
  const wanted = (view.get("q") ?? "").toLowerCase();
  const textsOf = (task, episodes) => [task.id, task.question, task.gold, ...episodes.flatMap((episode) => episode.texts ?? episode.answer)];
  return (task, episodes) => !wanted || textsOf(task, episodes).some((text) => text.toLowerCase().includes(wanted));
}

// Redrawing would break off a word that an input method is still composing.
function searchBox(view, kept) {
  const input = Object.assign(make("input"), { type: "search", name: "q", value: view.get("q") ?? "" });
  const search = () => changeView({ ...kept, q: input.value }, { replaces: true });
  input.addEventListener("input", (event) => event.isComposing || search());
  input.addEventListener("compositionend", search);
  return make("label", "", make("span", "note", "Containing"), input);
}

function listTable(rows, columns, view) {
  const sort = view.get("sort") ?? "";
  const direction = sort.startsWith("-") ? -1 : 1;
  const sorted = named(columns, sort.replace(/^-/, ""), "heading");
  if (sorted) rows.sort((first, second) => compareKeys(sorted.key(first), sorted.key(second), direction));
  const heading = (column) => {
    const button = make("button", "", quoted(column.heading));
    button.addEventListener("click", () => changeView({ sort: sort === column.heading ? `-${column.heading}` : column.heading }));
    const order = direction === 1 ? "ascending" : "descending";
    return Object.assign(make("th", column.isFigure ? "" : "text", button), { ariaSort: column === sorted ? order : null });
  };
  const cell = (column, row) => {
    if (column.isFigure) return make("td", "", column.key(row).toLocaleString("en"));
    return make("td", "text", column.cell ? column.cell(row) : quoted(column.key(row) ?? ""));
  };
  const shown = Number(view.get("rows")) || FIRST_ROWS;
  const body = make("tbody", "", ...rows.slice(0, shown).map((row) => make("tr", "", ...columns.map((column) => cell(column, row)))));
  const more = make("button", "", `Show more: these are the first ${shown.toLocaleString("en")}`);
  more.addEventListener("click", () => changeView({ rows: shown + 4 * FIRST_ROWS }, { replaces: true }));
  const table = make("table", "", make("thead", "", make("tr", "", ...columns.map(heading))), body);
  return make("div", "", make("div", "scroll", table), rows.length > shown && more);
}
