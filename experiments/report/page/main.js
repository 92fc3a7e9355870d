// Draw the view that the address holds, now and whenever it changes.

async function draw(run) {
  const [hash, view, focused] = [location.hash, currentView(), document.activeElement];
  const isApart = view.has("task") || view.has("mark"); // it takes the overview's place
  if (!isApart && (view.size || !hash)) lastList = view;
  else if (history.state?.list !== undefined) lastList = new URLSearchParams(history.state.list);
  const parts = await screenFor(run, view);
  if (hash !== location.hash) return; // the reader has moved on
  const place = byId(isApart ? "task" : "list");
  place.replaceChildren(...unknownIn(run, view), ...parts);
  [byId("task").hidden, byId("overview").hidden] = [!isApart, isApart];
  fitTables();
  if (focused.name) refocus(place.querySelector(`[name="${focused.name}"]`), focused);

  const section = view.size ? byId("episodes") : byId(hash.slice(1));
  if (history.state?.scroll !== undefined) scrollTo(0, history.state.scroll);
  else if (isApart || section) jumpTo(isApart ? place : section);
  else scrollTo(0, 0);
}

async function screenFor(run, view) {
  if (view.has("mark")) return markingScreen(view);
  if (view.has("task")) return taskScreen(run, view, lastList.size ? `#${lastList}` : "");
  if (lastList.get("q")) await loadTexts(run);
  return listScreen(run, lastList);
}

function refocus(control, old) {
  control?.focus({ preventScroll: true });
  if (control?.type === "search") control.setSelectionRange(old.selectionStart, old.selectionEnd);
}

history.scrollRestoration = "manual";
addEventListener("click", followLink);
addEventListener("keydown", pressButtonFor);
loadRun().then((run) => {
  addEventListener("popstate", () => draw(run));
  return draw(run);
});
