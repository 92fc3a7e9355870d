// Sorting the tables of figures, each section by itself.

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

// A table that is narrow enough scrolls with the page, and keeps its headings under the page's own.
function fitTables() {
  for (const box of document.querySelectorAll(".scroll")) {
    box.classList.toggle("fits", box.firstElementChild.getBoundingClientRect().width <= box.clientWidth + 1);
  }
}

addEventListener("resize", fitTables);
addEventListener("toggle", fitTables, { capture: true });
fitTables();
