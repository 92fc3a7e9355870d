"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const PAGE_ROWS = 50;
let rowsShown = PAGE_ROWS;

// Everything from a model, a tool or a user enters the page as a text node, through `append`.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const clip = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
const episodesOf = (task) => task.episodes.filter((episode) => episode.fault === byId("fault").value);
const stateOf = (event) => (event.fault || event.failed ? "struck" : "") + (event.supports ? " supports" : "");

function outcome({ score, answer, status }, length) {
  const said = answer === null ? `(${status.replace("_", " ")})` : clip(answer, length);
  if (score === null) return make("div", "", said);
  const mark = score === 1 ? "✓" : score === 0 ? "✗" : score.toFixed(2);
  return make("div", score === 1 ? "right" : "wrong", `${mark} ${said}`);
}

function disagree(task) {
  const finished = episodesOf(task).filter((episode) => episode.status !== "model_error");
  const results = data.arms.map((name) =>
    finished.filter((episode) => episode.arm === name).map((episode) => episode.score ?? episode.answer).sort().join(),
  );
  return new Set(results.filter(Boolean)).size > 1;
}

function drawGrid() {
  const wanted = byId("search").value.toLowerCase();
  const onlyDisagreements = byId("disagree").getAttribute("aria-pressed") === "true";
  const textOf = (task) => [task.id, task.question, ...task.gold, ...episodesOf(task).flatMap((e) => [e.answer, e.status])];
  const all = data.tasks.filter((task) => episodesOf(task).length);
  const tasks = all.filter((task) => (!onlyDisagreements || disagree(task)) && textOf(task).join("\n").toLowerCase().includes(wanted));
  byId("count").textContent = `${tasks.length} of ${all.length} tasks`;
  byId("more").hidden = tasks.length <= rowsShown;
  byId("grid").tBodies[0].replaceChildren(...tasks.slice(0, rowsShown).map(gridRow));
}

function gridRow(task) {
  const cells = data.arms.map((name) =>
    make("td", "", ...episodesOf(task).filter((episode) => episode.arm === name).map((episode) => outcome(episode, 40))),
  );
  const question = make("td", "", make("button", "", clip(task.question, 140)));
  const row = make("tr", "", question, make("td", "", clip(task.gold[0] ?? "", 40)), ...cells);
  row.addEventListener("click", () => openTask(task));
  return row;
}

function openTask(task) {
  const order = (episode) => data.arms.indexOf(episode.arm);
  const episodes = episodesOf(task).sort((a, b) => a.repeat - b.repeat || order(a) - order(b));
  const longest = Math.max(...episodes.map((episode) => episode.latency), 0.001);
  const title = make("h3", "", `${task.id}: ${task.question}`);
  title.id = "trace-title";
  const gold = task.gold.length ? ` · right answer: ${task.gold.join(" | ")}` : "";
  byId("trace-body").replaceChildren(
    title,
    make("p", "note", `${task.id} · ${byId("fault").selectedOptions[0].textContent}${gold}`),
    make("div", "traces", ...episodes.map((episode) => traceColumn(episode, longest))),
  );
  byId("trace").showModal();
}

function traceColumn(episode, longest) {
  const calls = episode.events.filter((event) => event.type !== "note");
  const tokens = calls.reduce((sum, event) => sum + (event.tokens ?? 0), 0);
  const facts = [episode.status.replace("_", " "), `${tokens.toLocaleString("en")} tokens`, `${episode.latency.toFixed(1)} s`];
  const isConversation = episode.events.some(isMessage);
  const graph = !isConversation && planGraph(calls);
  return make(
    "article",
    "",
    make("h4", "", episode.arm + (episode.repeat ? `, repeat ${episode.repeat}` : "")),
    outcome(episode, 400),
    episode.reason && make("p", "note", episode.reason),
    make("p", "note", [...facts, episode.detail].filter(Boolean).join(" · ")),
    graph && make("h5", "", "The plan as it ran: each step waits for those joined to it above"),
    graph,
    ...(isConversation ? [make("h5", "", "The conversation"), ...conversation(episode.events)] : []),
    make("h5", "", `Timeline, 0 to ${longest.toFixed(1)} s`),
    make("div", "timeline", ...calls.map((event) => lane(event, longest))),
    ...(isConversation ? [] : [make("h5", "", "What happened"), ...episode.events.map(eventCard)]),
  );
}

function lane(event, longest) {
  const bar = make("i", `${event.type} ${stateOf(event)}`);
  bar.style.marginLeft = `${(100 * event.start) / longest}%`;
  bar.style.width = `${(100 * (event.end - event.start)) / longest}%`;
  return make("div", "lane", make("span", "", `${event.step ?? ""} ${event.name}`), make("div", "", bar));
}

const SPEAKERS = { user: "User", reply: "Agent" };
const isMessage = (event) => event.type === "note" && event.name in SPEAKERS;

// What was said stays in view, and the work behind each reply folds away.
function conversation(events) {
  const parts = [];
  let work = [];
  const foldWork = () => {
    const count = (type) => work.filter((event) => event.type === type).length;
    const faults = work.some((event) => event.fault) ? ", with an injected fault" : "";
    const summary = make("summary", "", `Calls: ${count("model")} to the model, ${count("tool")} to tools${faults}`);
    if (work.length) parts.push(make("details", "work", summary, ...work.map(eventCard)));
    work = [];
  };
  for (const event of events) {
    if (isMessage(event)) {
      foldWork();
      parts.push(make("div", `event message ${event.name}`, make("b", "", SPEAKERS[event.name]), make("div", "", event.text)));
    } else {
      work.push(event);
    }
  }
  foldWork();
  return parts;
}

function eventCard(event) {
  const step = event.step ? `#${event.step} = ` : "";
  const title = { model: `model: ${event.name}`, tool: `${step}${event.name}[${event.input ?? ""}]`, note: event.name };
  return make(
    "div",
    `event ${event.type === "note" ? "aside" : event.type} ${stateOf(event)}`,
    make("b", "", title[event.type]),
    event.fault && make("span", "tag wrong", `injected fault: ${event.fault}`),
    event.supports && make("span", "tag right", "supports the answer"),
    event.reasoning && make("div", "note", event.reasoning),
    make("div", "", event.text),
  );
}

function planGraph(calls) {
  const steps = calls.filter((event) => event.step);
  if (!steps.length) return null;
  const events = new Map(calls.map((event) => [event.id, event]));
  // An LLM step waits for its worker's call, which waits for the step's real inputs.
  const inputsOf = (event) =>
    event.after.map((id) => events.get(id)).flatMap((input) => (input?.step ? [input] : input?.name === "worker" ? inputsOf(input) : []));
  const [width, height, gapX, gapY] = [92, 24, 8, 20];
  const levels = [];
  const places = new Map();
  for (const step of steps) {
    const level = Math.max(-1, ...inputsOf(step).map((input) => places.get(input).level)) + 1;
    places.set(step, { level, index: (levels[level] ??= []).push(step) - 1 });
  }
  const widest = Math.max(...levels.map((level) => level.length));
  const centre = (step) => {
    const { level, index } = places.get(step);
    return [(index + (widest - levels[level].length + 1) / 2) * (width + gapX), level * (height + gapY) + height / 2 + 1];
  };
  const edges = steps.flatMap((step) => inputsOf(step).map((input) => shape("path", { d: `M${centre(input)}L${centre(step)}` })));
  const nodes = steps.map((step) =>
    shape(
      "g",
      { class: stateOf(step), transform: `translate(${centre(step)})` },
      shape("title", {}, step.input ?? ""),
      shape("rect", { x: -width / 2, y: -height / 2, width, height, rx: 5 }),
      shape("text", { y: 4 }, clip(`${step.step} ${step.name}`, 14)),
    ),
  );
  const size = { width: widest * (width + gapX), height: levels.length * (height + gapY) - gapY + 2 };
  return make("div", "scroll", shape("svg", { class: "graph", ...size }, ...edges, ...nodes));
}

byId("fault").append(...data.faults.map(({ label, name }) => new Option(name, label)));
byId("grid").tHead.append(make("tr", "", ...["task", "right answer", ...data.arms].map((name) => make("th", "", name))));
byId("fault").addEventListener("change", drawGrid);
byId("search").addEventListener("input", drawGrid);
byId("disagree").addEventListener("click", ({ target }) => {
  target.setAttribute("aria-pressed", target.getAttribute("aria-pressed") === "false");
  drawGrid();
});
byId("more").addEventListener("click", () => {
  rowsShown += 4 * PAGE_ROWS;
  drawGrid();
});
drawGrid();
