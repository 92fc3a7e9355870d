// A plan or a script as it ran. Each call waits for those joined to it above.

// A result that a fault changed is never shown as good evidence.
const stateOf = (event) => (event.fault ? "faulted" : event.failed ? "failed" : event.supports ? "supports" : "");

const MOST_ALIKE = 3; // calls that are drawn one by one

// `calls` are those of one plan. `cardOf` gives the element that a click leads to.
function planGraph(calls, cardOf) {
  const steps = calls.filter((event) => event.step);
  if (!steps.length) return null;
  const events = new Map(calls.map((event) => [event.id, event]));
  // An LLM step waits for its worker's call, which waits for the step's real inputs.
  const inputsOf = (event) =>
    event.after.map((id) => events.get(id)).flatMap((input) => (input?.step ? [input] : input?.name === "worker" ? inputsOf(input) : []));
  const levels = levelsOf(steps, inputsOf).map(grouped);
  const [width, height, gapX, gapY] = [176, 24, 8, 20];
  const widest = Math.max(...levels.map((level) => level.length));
  const centres = new Map();
  const nodes = levels.flatMap((level, depth) =>
    level.map((group, place) => {
      const centre = [(place + (widest - level.length + 1) / 2) * (width + gapX), depth * (height + gapY) + height / 2 + 1];
      for (const step of group) centres.set(step, centre);
      const [first] = group;
      const label = group.length > 1 ? `${group.length} × ${first.name}` : labelOf(first);
      const node = shape(
        "g",
        { class: stateOf(first), transform: `translate(${centre})` },
        shape("title", {}, clip(group.map((step) => step.written).join("\n"), 2000)),
        shape("rect", { x: -width / 2, y: -height / 2, width, height, rx: 5 }),
        shape("text", { y: 4 }, clip(label, 26)),
      );
      node.addEventListener("click", () => jumpTo(cardOf(first)));
      return node;
    }),
  );
  const edges = new Set(steps.flatMap((step) => inputsOf(step).map((input) => `M${centres.get(input)}L${centres.get(step)}`)));
  const [across, down] = [widest * (width + gapX), levels.length * (height + gapY) - gapY + 2];
  const paths = [...edges].map((d) => shape("path", { d }));
  return shape("svg", { class: "graph", width: across, viewBox: `0 0 ${across} ${down}` }, ...paths, ...nodes);
}

// A box has room for the arguments' values, but not for their names.
const labelOf = (call) => `${call.step === "script" ? "" : `${call.step} `}${call.written.replace(/(?<=\(|, )\w+=/g, "")}`;

function levelsOf(steps, inputsOf) {
  const [levels, depths] = [[], new Map()];
  for (const step of steps) {
    depths.set(step, Math.max(-1, ...inputsOf(step).map((input) => depths.get(input) ?? -1)) + 1);
    (levels[depths.get(step)] ??= []).push(step);
  }
  return levels;
}

// Many calls to one tool are one box, but those that fared otherwise have their own.
function grouped(level) {
  const alike = Map.groupBy(level, (step) => `${step.name} ${stateOf(step)}`);
  return [...alike.values()].flatMap((group) => (group.length > MOST_ALIKE ? [group] : group.map((step) => [step])));
}
