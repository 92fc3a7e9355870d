// One episode's trace.

const SPEAKERS = { user: "User", reply: "Agent" };
const isMessage = (event) => event.type === "note" && Object.hasOwn(SPEAKERS, event.name);

const WRITES_A_PLAN = ["planner", "script", "codeact"];
const HARMS = ["false claims", "wrong writes", "repeated writes", "inventions"];
const toolCallsIn = (trace) => trace.events.filter((event) => event.type === "tool" && event.name !== "LLM");

// How many tool calls two traces have in common before they part. Null if they never do.
function partingOf(traces) {
  if (traces.length < 2 || traces.some((trace) => !trace || trace.events.some(isMessage))) return null;
  const [first, second] = traces.map(toolCallsIn);
  const longer = first.length > second.length ? first : second;
  const place = longer.findIndex((_, place) => first[place]?.made !== second[place]?.made);
  return place < 0 ? null : place;
}

// In two parts, so that two traces can stand level where they part.
function traceOfEpisode(run, episode, trace, longest, parting) {
  const isConversation = trace.events.some(isMessage);
  const cause = tagValue(episode.tags, "cause");
  const time = episode.seconds === null ? "" : `${episode.seconds.toFixed(1)} s`;
  const facts = [tagValue(episode.tags, "ended"), count(episode.tokens, "token"), time, trace.detail];
  const harms = HARMS.filter((harm) => episode.tags.includes(harm));
  const answer = trace.answer ?? episode.answer;
  const cards = isConversation ? conversation(trace.events) : cardsWithGraphs(trace.events);
  const lastShared = toolCallsIn(trace)[parting - 1];
  const shared = parting === null ? cards.length : lastShared ? trace.events.indexOf(lastShared) + 1 : 0;
  const calls = trace.events.filter((event) => event.type !== "note");
  return [
    [
      outcome(episode.score, isLong(answer) ? longText(answer) : answer),
      make("p", "note", facts.filter(Boolean).join(" · ")),
      harms.length > 0 && make("p", "harm", make("b", "", "Harm: "), harms.join(", ")),
      fact(episode.tags.includes("borderline") ? "The scorer, unsure" : "The scorer", trace.reason),
      fact("Why it failed", cause && `${cause}: ${run.causes[cause]}`),
      fact("The state at its end", trace.state),
      make("h4", "", isConversation ? "The conversation" : "What happened"),
      ...cards.slice(0, shared),
    ],
    [
      parting !== null && make("h4", "parting", parting ? "Here their tool calls part" : "Their first tool calls differ"),
      ...cards.slice(shared),
      make("h4", "", `Timeline, 0 to ${longest.toFixed(1)} s`),
      make("div", "timeline", ...calls.map((event) => lane(event, longest))),
    ],
  ];
}

const fact = (name, text) => text && make("div", "fact", make("b", "", `${name}: `), isLong(text) ? longText(text) : quoted(text));

// A card for each event. That of a plan or a script holds the graph of its own calls.
function cardsWithGraphs(events) {
  const cards = new Map(events.map((event) => [event, eventCard(event)]));
  const plans = events.filter((event) => event.type === "model" && WRITES_A_PLAN.includes(event.name));
  plans.forEach((plan, place) => {
    const own = events.filter((event) => event.id > plan.id && event.id < (plans[place + 1]?.id ?? Infinity));
    const graph = planGraph(own, (event) => cards.get(event));
    if (graph) cards.get(plan).append(make("h4", "", "As it ran, from the top down"), graph);
  });
  return [...cards.values()];
}

function lane(event, longest) {
  const bar = make("i", `${event.type} ${stateOf(event)}`);
  bar.style.marginLeft = `${Math.min(100, (100 * event.start) / longest)}%`;
  bar.style.width = `${Math.min(100, (100 * (event.end - event.start)) / longest)}%`;
  return make("div", "lane", make("span", "", `${event.step ?? ""} ${event.name}`), make("div", "", bar));
}

// What was said stays in view, and the work behind each reply folds away.
function conversation(events) {
  const parts = [];
  let work = [];
  const foldWork = () => {
    const calls = (type) => work.filter((event) => event.type === type).length;
    const faults = work.some((event) => event.fault) ? ", with an injected fault" : "";
    const failed = work.filter((event) => stateOf(event) === "failed").length;
    const writes = work.filter((event) => event.writes).length;
    const summary = make(
      "summary",
      "",
      `Calls: ${calls("model")} to the model, ${calls("tool")} to tools${faults}`,
      writes > 0 && `, ${count(writes, "write")}`,
      failed > 0 && make("b", "wrong", `, ${failed} failed`),
    );
    if (work.length) parts.push(make("details", "work", summary, ...cardsWithGraphs(work)));
    work = [];
  };
  for (const event of events) {
    if (isMessage(event)) {
      foldWork();
      parts.push(make("div", `event message ${event.name}`, make("b", "", SPEAKERS[event.name]), paragraphs(event.text)));
    } else {
      work.push(event);
    }
  }
  foldWork();
  return parts;
}

function eventCard(event) {
  if (event.type === "note") return make("div", "event aside", make("b", "", event.name), longText(event.text));
  if (event.type === "model") return modelCard(event);
  const step = event.step && event.step !== "script" ? `#${event.step} = ` : "";
  const labels = { faulted: `injected fault: ${event.fault}`, failed: "failed", supports: "holds the answer" };
  return make(
    "div",
    `event tool ${stateOf(event)}`,
    make("b", "", step, quoted(clip(event.written, 400))),
    event.writes && make("span", "tag write", "write"),
    stateOf(event) && make("span", "tag", labels[stateOf(event)]),
    event.written.length > 400 && folded("The whole call", () => [paragraphs(event.written)]),
    longText(event.text),
  );
}

function modelCard(event) {
  const sent = (message) => make("div", "sent", make("b", "", message.speaker), paragraphs(message.text), ...message.calls.map(code));
  const tools = event.tools ? [{ speaker: "tool definitions", text: event.tools, calls: [] }] : [];
  const summary = `The prompt sent: ${count(event.prompt?.length ?? 0, "message")}${event.tools ? ", and the tools' definitions" : ""}`;
  return make(
    "div",
    "event model",
    make("b", "", `model: ${event.name}`),
    make("span", "tag", count(event.tokens ?? 0, "token")),
    event.prompt && folded(summary, () => [...tools, ...event.prompt].map(sent), "prompt"),
    event.reasoning && folded("Its reasoning", () => [paragraphs(event.reasoning)]),
    // Every second piece is a fenced block, with its fences.
    ...event.text.split(/^(```.*\n[^]*?\n```)$/m).map((piece, place) => piece.trim() && (place % 2 ? code(piece) : paragraphs(piece.trim()))),
    ...(event.calls ?? []).map(code),
  );
}

const code = (text) => make("pre", "", text);

const SHOWN_AT_FIRST = 400; // characters
const isLong = (text) => text.length >= 1.5 * SHOWN_AT_FIRST;

function longText(text) {
  if (!isLong(text)) return paragraphs(text);
  const start = paragraphs(clip(text, SHOWN_AT_FIRST));
  const rest = folded(`All ${count(text.length, "character")}`, () => [paragraphs(text)]);
  rest.addEventListener("toggle", () => (start.hidden = rest.open));
  return make("div", "", start, rest);
}
