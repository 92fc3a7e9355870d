// The address holds the view, so that it can be sent to someone, and so that Back works. views.py writes some too.
//
//   #results                        a section
//   #a=ARM&b=ARM&fault=             the tasks on which two agents differ, or with all=1 every task
//   #agent=&model=&fault=&result=   episodes. Each only=TAG narrows them
//   #task=ID&a=&b=&fault=&repeat=   two traces side by side
//
// A list also takes q=TEXT, and sort=HEADING or sort=-HEADING.

const currentView = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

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

// Each entry of the history keeps its scroll position. With none, the view is scrolled to.
function go(href, { scroll, replaces = false } = {}) {
  history.replaceState({ scroll: scrollY }, "");
  history[replaces ? "replaceState" : "pushState"]({ scroll }, "", href);
  dispatchEvent(new PopStateEvent("popstate"));
}

// A control changes the view where the reader stands.
const changeView = (changes, options) => go(address(changes, currentView()), { scroll: scrollY, ...options });

function followLink(click) {
  const href = click.target.closest("a")?.getAttribute("href");
  if (!href || click.ctrlKey || click.metaKey || click.shiftKey) return;
  click.preventDefault();
  go(href);
}

const named = (items, name, key = "name") => items.find((item) => item[key] === name);

function pairIn(run, view) {
  const [first, second] = run.firstPair;
  const a = named(run.arms, view.get("a")) ?? named(run.arms, first) ?? run.arms[0];
  const others = [second, first].map((name) => named(run.arms, name)).filter((arm) => arm !== a);
  return [a, named(run.arms, view.get("b")) ?? others[0]];
}

const faultIn = (run, view) => named(run.faults, view.get("fault"), "label") ?? run.faults[0];
