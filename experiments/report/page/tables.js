// The tables of figures: sorting each section by itself, moving through them by keyboard, and fitting them in.

// A cell sorts by its first number, and one that has none comes last.
function sortKey(cell) {
  const text = cell.textContent.trim();
  if (cell.classList.contains("text")) return text;
  const number = text.replaceAll(",", "").replaceAll("−", "-").replace("·", "0").match(/-?\d+(\.\d+)?/);
  return number ? Number(number[0]) : null;
}

function compareKeys(first, second, direction) {
  if (first === null || second === null) return (first === null) - (second === null);
  return direction * (typeof first === "string" ? first.localeCompare(second, "en", { numeric: true }) : first - second);
}

function sortBy(heading) {
  const table = heading.closest("table");
  const direction = heading.ariaSort === "descending" || (!heading.ariaSort && heading.classList.contains("text")) ? 1 : -1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.ariaSort = direction === 1 ? "ascending" : "descending";
  const keyOf = (row) => sortKey(row.cells[heading.cellIndex]);
  for (const body of table.tBodies) {
    const rows = [...body.rows].filter((row) => !row.classList.contains("caption"));
    body.append(...rows.sort((first, second) => compareKeys(keyOf(first), keyOf(second), direction)));
  }
}

for (const button of document.querySelectorAll(".sortable thead button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}

// A table or a chart is one stop for the Tab key, and the arrow keys move among its figures.
function makeOneStop(group) {
  const controls = () => [...group.querySelectorAll("a, button")];
  const stopAt = (stop) => controls().forEach((control) => (control.tabIndex = control === stop ? 0 : -1));
  stopAt(controls()[0]);
  group.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    const columnOf = (control) => control.closest("td, th")?.cellIndex;
    const isVertical = /Up|Down/.test(event.key);
    const line = controls().filter((control) => !isVertical || columnOf(control) === columnOf(event.target));
    const next = line[line.indexOf(event.target) + step];
    if (!next) return;
    event.preventDefault();
    stopAt(next);
    next.focus();
  });
}

document.querySelectorAll(".sortable, figure, section > .bars").forEach(makeOneStop);

// A table that is narrow enough scrolls with the page, and keeps its headings under the page's own.
function fitTables() {
  for (const box of document.querySelectorAll(".scroll")) {
    box.dataset.fits = box.firstElementChild.getBoundingClientRect().width <= box.clientWidth + 1;
  }
}

addEventListener("resize", fitTables);
addEventListener("toggle", fitTables, { capture: true });
fitTables();
