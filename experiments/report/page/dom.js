// Building elements. Everything from a model, a tool or a user enters the page as a text node, through `append`.

const byId = (id) => document.getElementById(id);
// An emoji is two code units, and is not cut between them.
const clip = (text, length) => (text.length > length ? `${text.slice(0, length).replace(/[\ud800-\udbff]$/, "")}…` : text);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Someone else's words keep their own direction, and do not reorder ours.
const quoted = (text) => make("bdi", "", text);

// After a label such as "Thought: ", Arabic or Hebrew would be laid out from the left.
function paragraphs(text) {
  const pieces = text.split(/(?<=^\w[\w ]{0,15}: )(.*[\u0590-\u08ff].*)$/m);
  const said = make("div", "said", ...pieces.map((piece, place) => (place % 2 ? quoted(piece) : piece)));
  return Object.assign(said, { dir: "auto" });
}

// The keyboard goes on from where the reader has been taken.
function jumpTo(element) {
  element.scrollIntoView();
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

// Its content is built when it is first opened.
function folded(summary, build, className = "") {
  const element = make("details", className, make("summary", "", summary));
  element.addEventListener("toggle", () => element.append(...build()), { once: true });
  return element;
}

// `options` holds pairs of a value and its words.
function chooser(name, label, options, value, onChange) {
  const select = make("select", "", ...options.map(([value, words]) => new Option(clip(words, 70), value)));
  Object.assign(select, { name, value });
  select.addEventListener("change", () => onChange(select.value));
  return make("label", "", make("span", "note", label), select);
}

function outcome(score, answer) {
  const said = answer instanceof Node ? answer : quoted(answer);
  if (score === null) return make("div", "outcome", said);
  const mark = score === 1 ? "✓" : score === 0 ? "✗" : score.toFixed(2);
  return make("div", `outcome ${score === 1 ? "right" : "wrong"}`, make("b", "", `${mark} `), said);
}
