// Marking a replay's disagreements, blind. The browser keeps the marks until they are saved as a file.

const CHOICES = [
  { mark: "this", key: "1", words: "This is better" },
  { mark: "neither", key: "2", words: "Neither is better" },
  { mark: "that", key: "3", words: "That is better" },
];

// A row's id fits no other answers, so a mark cannot stray to another run's row.
const markOf = (row) => localStorage.getItem(`planfirst mark ${row.id}`);
const setMark = (row, mark) => localStorage.setItem(`planfirst mark ${row.id}`, mark);

let disagreements;
let savedAs; // the file that holds every mark so far

async function markingScreen(view) {
  if (!byId("disagreements")) return [make("p", "caution", "This run has no disagreement left to mark.")];
  const { rows, needed, command } = (disagreements ??= await unpack("disagreements"));
  // The rows from the top are a random sample only if none is skipped.
  const done = [...rows, null].findIndex((row) => !row || !markOf(row));
  const marked = rows.filter(markOf); // with any from before the report was written again
  const place = Math.max(0, Math.min(done, (parseInt(view.get("mark")) || Infinity) - 1));
  const show = (place) => go(`#mark=${place + 1}`, { replaces: true });
  const choose = (mark) => {
    setMark(rows[place], mark);
    savedAs = null;
    show(place + 1);
  };
  const save = () => {
    savedAs = saveMarks(marked);
    show(place);
  };
  const button = (words, key, onclick, state) => Object.assign(make("button", "", words, " ", make("kbd", "", key)), { value: key, onclick }, state);
  const choices = CHOICES.map(({ mark, key, words }) =>
    button(words, key, () => choose(mark), { disabled: place === rows.length, ariaPressed: place < done && markOf(rows[place]) === mark }),
  );
  const goal = `This page has ${rows.length}${needed > done ? `, and at least ${needed} are needed` : ""}.`;
  const next = savedAs ? ["Move the saved file out of your downloads, and run ", make("code", "", `${command} ${savedAs}`)] : [goal, " Save them when you stop."];
  const controls = make(
    "div",
    "choices",
    ...choices,
    button("Back", "b", () => show(place - 1), { disabled: !place }),
    button("Save the marks", "s", save, { disabled: !marked.length }),
    make("p", "note", make("b", "count", `${marked.length} marked. `), ...next),
  );
  if (place === rows.length) return [controls, make("h2", "", "That was the last. Save the marks.")];
  return [controls, ...disagreement(rows[place], place)];
}

function disagreement(row, place) {
  const side = (name, other) => make("article", "event", make("b", "", name), withDifferences(row[name.toLowerCase()], row[other]));
  const context = (summary, text, open) => text && Object.assign(make("details", "", make("summary", "", summary), paragraphs(text)), { open });
  return [
    make("p", "note", `Disagreement ${place + 1}. One side is the recorded agent, and the sides are shuffled. Which served the user better?`),
    make("div", "event message user", make("b", "", "User"), longText(row.message)),
    make("div", "sides", side("This", "that"), side("That", "this")),
    make(
      "div",
      "sides context",
      context("What either looked up", row["looked up"], true),
      context("Earlier in the conversation", row.earlier, true),
      context("The agent's instructions", row.instructions, false),
    ),
  ].filter(Boolean);
}

// Marks the numbers and ids that the other side does not have.
function withDifferences(text, other) {
  const split = (words) => words.split(/([\p{L}_#-]*\d(?:[\w.,-]*\w)?)/u);
  const theirs = new Set(split(other));
  return make("div", "said", ...split(text).map((piece, place) => (place % 2 && !theirs.has(piece) ? make("mark", "", piece) : piece)));
}

// Each file has a name of its own, or the browser would rename it, and the command would read an older one.
function saveMarks(rows) {
  const lines = ["id,better", ...rows.map((row) => `${row.id},${markOf(row)}`)];
  const href = URL.createObjectURL(new Blob([`${lines.join("\n")}\n`], { type: "text/csv" }));
  const download = `marks-${rows.length}-${Date.now().toString(36)}.csv`;
  Object.assign(make("a"), { href, download }).click();
  return download;
}

// A key that is held down would mark rows that nobody has read.
function pressButtonFor(event) {
  if (event.repeat || event.altKey || event.ctrlKey || event.metaKey || !currentView().has("mark")) return;
  const button = [...document.querySelectorAll(".choices button")].find((each) => each.value === event.key.toLowerCase());
  button?.click();
}
