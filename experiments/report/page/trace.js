// One episode's trace.

const SPEAKERS = { user: "User", reply: "Agent" };
const isMessage = (event) => event.type === "note" && Object.hasOwn(SPEAKERS, event.name);

function traceOfEpisode(run, episode, trace, longest) {
  const calls = trace.events.filter((event) => event.type !== "note");
  const isConversation = trace.events.some(isMessage);
  const graph = !isConversation && planGraph(calls);
  const cause = tagValue(episode.tags, "cause");
  const time = episode.seconds === null ? "" : `${episode.seconds.toFixed(1)} s`;
  const facts = [tagValue(episode.tags, "ended"), count(episode.tokens, "token"), time, trace.detail];
  const fact = (name, text) => text && make("p", "fact", make("b", "", `${name}: `), quoted(text));
  return [
    outcome(episode.score, trace.answer === null ? episode.answer : clip(trace.answer, 600)),
    make("p", "note", facts.filter(Boolean).join(" · ")),
    fact(episode.tags.includes("borderline") ? "The scorer, unsure" : "The scorer", trace.reason),
    fact("Why it failed", cause && `${cause}: ${run.causes[cause]}`),
    graph && make("h4", "", "The plan as it ran, from the top down"),
    graph,
    make("h4", "", isConversation ? "The conversation" : "What happened"),
    ...(isConversation ? conversation(trace.events) : trace.events.map(eventCard)),
    make("h4", "", `Timeline, 0 to ${longest.toFixed(1)} s`),
    make("div", "timeline", ...calls.map((event) => lane(event, longest))),
  ];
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
    const summary = make("summary", "", `Calls: ${calls("model")} to the model, ${calls("tool")} to tools${faults}`);
    if (work.length) parts.push(make("details", "work", summary, ...work.map(eventCard)));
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
    stateOf(event) && make("span", "tag", labels[stateOf(event)]),
    longText(event.text),
  );
}

function modelCard(event) {
  const sent = (message) => make("div", "sent", make("b", "", message.speaker), paragraphs(message.text), ...message.calls.map(code));
  return make(
    "div",
    "event model",
    make("b", "", `model: ${event.name}`),
    make("span", "tag", count(event.tokens ?? 0, "token")),
    event.prompt && folded(`The prompt sent: ${count(event.prompt.length, "message")}`, () => event.prompt.map(sent), "prompt"),
    event.reasoning && folded("Its reasoning", () => [paragraphs(event.reasoning)]),
    // Every second piece stands inside a fence.
    ...event.text.split(/```\w*\n?/).map((piece, place) => piece.trim() && (place % 2 ? code(piece.trimEnd()) : paragraphs(piece.trim()))),
    ...(event.calls ?? []).map(code),
  );
}

const code = (text) => make("pre", "", text);

function longText(text) {
  const shown = 400;
  if (text.length < 1.5 * shown) return paragraphs(text);
  const start = paragraphs(clip(text, shown));
  const rest = folded(`All ${count(text.length, "character")}`, () => [paragraphs(text)]);
  rest.addEventListener("toggle", () => (start.hidden = rest.open));
  return make("div", "", start, rest);
}
