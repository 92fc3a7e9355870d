// The address holds the view, so that it can be sent to someone, and so that Back works. views.py writes some too.
//
//   #results                        a section
//   #a=ARM&b=ARM&fault=             the tasks on which two agents differ, or with all=1 every task
//   #agent=&model=&fault=&result=   episodes. Each only=TAG narrows them
//   #task=ID&a=&b=&fault=&repeat=   two traces side by side
//   #mark=next, or #mark=3          a replay's disagreement, to be marked
//
// A list also takes q=TEXT, and sort=HEADING or sort=-HEADING.

const currentView = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

let lastList = new URLSearchParams(); // it stays as it was while the reader looks at a task or a section

// An empty value removes its name.
function address(changes, view = new URLSearchParams()) {
  const changed = new URLSearchParams(view);
  for (const [name, values] of Object.entries(changes)) {
    changed.delete(name);
    for (const value of [values].flat()) if (value !== "" && value != null) changed.append(name, value);
  }
  return `#${changed.toString() || "list=episodes"}`;
}

const link = (href, ...children) => Object.assign(make("a", "", ...children), { href });

// Each entry of the history keeps its list and its scroll position. With none, the view is scrolled to.
function go(href, { scroll, replaces = false } = {}) {
  history.replaceState({ scroll: scrollY, list: String(lastList) }, "");
  history[replaces ? "replaceState" : "pushState"]({ scroll }, "", href);
  dispatchEvent(new PopStateEvent("popstate"));
}

// A control changes the view where the reader stands.
function changeView(changes, options) {
  const shown = currentView().has("task") ? currentView() : lastList;
  go(address(changes, shown), { scroll: scrollY, ...options });
}

function followLink(click) {
  const href = click.target.closest("a")?.getAttribute("href");
  if (!href || click.ctrlKey || click.metaKey || click.shiftKey) return;
  click.preventDefault();
  go(href);
}

const named = (items, name, key = "name") => items.find((item) => item[key] === name);

// With several models, an agent's name alone means the first of them.
const armCalled = (run, name) => named(run.arms, name) ?? named(run.arms, name, "agent");

function pairIn(run, view) {
  const [first, second] = run.firstPair.map((name) => named(run.arms, name));
  const a = armCalled(run, view.get("a")) ?? first ?? run.arms[0];
  const counterparts = !view.get("b") && run.counterparts.find((names) => names.includes(a.name));
  if (counterparts) return counterparts.map((name) => named(run.arms, name));
  return [a, armCalled(run, view.get("b")) ?? [second, first].find((arm) => arm !== a)];
}

const faultIn = (run, view) => named(run.faults, view.get("fault"), "label") ?? run.faults[0];

// What the address asks for and the run does not have.
function unknownIn(run, view) {
  const agents = ["a", "b"].map((side) => view.get(side)).filter((name) => name && !armCalled(run, name));
  const faults = view.getAll("fault").filter((label) => !named(run.faults, label, "label"));
  return [...agents, ...faults].map((name) => make("p", "caution", "This run has no ", quoted(name), ", so it is not shown."));
}
