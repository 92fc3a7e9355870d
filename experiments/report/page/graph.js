// A plan as it ran. Each step waits for those joined to it above.

// A result that a fault changed is never shown as good evidence.
const stateOf = (event) => (event.fault ? "faulted" : event.failed ? "failed" : event.supports ? "supports" : "");

function planGraph(calls) {
  const steps = calls.filter((event) => event.step);
  if (!steps.length) return null;
  const events = new Map(calls.map((event) => [event.id, event]));
  // An LLM step waits for its worker's call, which waits for the step's real inputs.
  const inputsOf = (event) =>
    event.after.map((id) => events.get(id)).flatMap((input) => (input?.step ? [input] : input?.name === "worker" ? inputsOf(input) : []));
  const [width, height, gapX, gapY] = [108, 24, 8, 20];
  const levels = [];
  const places = new Map();
  for (const step of steps) {
    const level = Math.max(-1, ...inputsOf(step).map((input) => places.get(input)?.level ?? -1)) + 1;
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
      shape("title", {}, step.written),
      shape("rect", { x: -width / 2, y: -height / 2, width, height, rx: 5 }),
      shape("text", { y: 4 }, clip(`${step.step === "script" ? "" : step.step} ${step.name}`, 16)),
    ),
  );
  const size = { width: widest * (width + gapX), height: levels.length * (height + gapY) - gapY + 2 };
  return make("div", "scroll", shape("svg", { class: "graph", ...size }, ...edges, ...nodes));
}
