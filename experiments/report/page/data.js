// The run's data, which episodes.py and traces.py packed.

async function unpack(id) {
  const bytes = Uint8Array.from(atob(byId(id).textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function loadRun() {
  const index = await unpack("index");
  const arms = index.arms.map(([name, agent, model]) => ({ name, agent, model }));
  const tasks = index.tasks.map((task, place) => ({ ...task, place, episodes: [], hasTraces: Boolean(byId(`traces-${place}`)) }));
  const { columns } = index;
  const episodes = columns.task.map((place, row) => ({
    task: tasks[place],
    arm: arms[columns.arm[row]],
    fault: index.faults[columns.fault[row]],
    repeat: columns.repeat[row],
    score: columns.score[row] < 0 ? null : columns.score[row],
    tokens: columns.tokens[row],
    seconds: columns.seconds[row] < 0 ? null : columns.seconds[row],
    answer: index.answers[columns.answer[row]],
    tags: index.tags[columns.tags[row]],
  }));
  for (const episode of episodes) episode.task.episodes.push(episode);
  return { ...index, arms, tasks, episodes };
}

// A tag such as "cause: looped" has a name and a value.
const tagValue = (tags, name) => tags.find((tag) => tag.startsWith(`${name}: `))?.slice(name.length + 2) ?? "";

let fixedTexts;

async function loadTraces(run, task) {
  fixedTexts ??= await unpack("fixed-texts");
  const data = await unpack(`traces-${task.place}`);
  const piece = (number) => (number < 0 ? fixedTexts[-1 - number] : data.pieces[number]);
  const messages = data.messages.map((message) => ({ ...message, text: message.text.map(piece).join("") }));
  const withText = (event) => ({
    ...event,
    text: piece(event.text),
    tools: event.tools && piece(event.tools),
    prompt: event.prompt?.map((number) => messages[number]),
  });
  const traceOf = (episode) => {
    const trace = data.traces.find(
      ({ arm, fault, repeat }) => run.arms[arm] === episode.arm && run.faults[fault] === episode.fault && repeat === episode.repeat,
    );
    return { ...trace, events: trace.events.map(withText) };
  };
  return { question: data.question, gold: data.gold, rubric: data.rubric, expected: data.expected, traceOf };
}

let textsLoaded;

// Gives each episode the `texts` of its replies, results and answer. That unpacks every trace, so only a search does it.
function loadTexts(run) {
  const loadTask = async (task) => {
    const { question, traceOf } = await loadTraces(run, task);
    for (const episode of task.episodes) {
      const { events, answer } = traceOf(episode);
      episode.texts = [question, answer ?? "", ...events.flatMap((event) => [event.text, event.written ?? "", ...(event.calls ?? [])])];
    }
  };
  return (textsLoaded ??= Promise.all(run.tasks.filter((task) => task.hasTraces).map(loadTask)));
}
