// Draws the rows as they come near the screen. The user's text only ever goes into text nodes.

const ROWS_PER_BATCH = 50;

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");

// What the grid now holds: `chooseRows` and `chooseStops` of the view, and an element for each batch.
const grid = { rows: [], stops: [], nouns: [], batches: [] };

const nearScreen = new IntersectionObserver(
  (entries) =>
    entries.forEach((entry) => (entry.isIntersecting ? drawBatch : emptyBatch)(entry.target)),
  { root: main, rootMargin: "100%" },
);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// ---- Drawing

function drawGrid() {
  nearScreen.disconnect();
  grid.batches = [];
  for (let start = 0; start < grid.rows.length; start += ROWS_PER_BATCH) {
    const batch = element("div", "batch");
    batch.dataset.start = start;
    batch.style.setProperty("--rows", Math.min(ROWS_PER_BATCH, grid.rows.length - start));
    grid.batches.push(batch);
    nearScreen.observe(batch);
  }
  main.style.setProperty("--columns", view.columns.length);
  const headings = element("div", "row headings", ...shownColumns().map(drawHeading));
  main.replaceChildren(headings, ...grid.batches);
}

function drawHeading(column) {
  const tally = talliesOf(currentRun())[column.index];
  const title = element(
    "b",
    tally.failed ? "failed" : "",
    column.index ? `after ${column.stage.title}` : "input",
  );
  const summary = column.index && tellsItsPass(column) ? summarize(tally) : "";
  return element("div", "heading", title, " ", element("span", "faint", summary));
}

function summarize({ failed, changedRows, rewrites, declined }) {
  if (failed && !changedRows) return "failed, so this is its input";
  const done = rewrites
    ? counted(rewrites, "rewrite")
    : changedRows
      ? "no rewrite recorded"
      : "no change";
  return [failed && "failed", done, declined && `${declined} declined`].filter(Boolean).join(", ");
}

function drawBatch(batch) {
  if (batch.firstChild) return;
  const start = Number(batch.dataset.start);
  batch.append(...grid.rows.slice(start, start + ROWS_PER_BATCH).map(drawRow));
  batch.style.height = "";
  highlight(batch);
}

// It keeps its height, so that nothing on the screen moves.
function emptyBatch(batch) {
  if (!batch.firstChild) return;
  batch.style.height = `${batch.getBoundingClientRect().height}px`;
  batch.replaceChildren();
}

function drawRow(row) {
  if (typeof row === "string") return element("div", "gap", row);
  const cells = shownColumns().map((column, at, columns) =>
    drawCell(column, row, columns[at - 1], columns[at + 1]),
  );
  const drawn = element("div", "row", ...cells);
  drawn.dataset.row = row;
  return drawn;
}

// A cell shows how it differs from the one on its left, or else how the one on its right will.
function drawCell(column, row, left, right) {
  const cell = element("div", "cell");
  cell.dataset.column = column.index;
  if (column.has(row)) {
    const arrival = left ? changeAt(left, column, row) : "";
    const departure = right && !(left && right.has(row)) ? changeAt(column, right, row) : "";
    const change = arrival || departure;
    if (change) cell.classList.add(change);
    cell.append(...drawLines(column, row, change === "edited" ? (left ?? right) : null));
  } else {
    cell.classList.add("absent");
    if (left?.has(row)) cell.append(...linkToWhereItMoved(left, column, row));
  }
  const notes = shownNotesAt(column, row);
  cell.append(...(notes.some(isNoteFound) ? notes.filter(isNoteFound) : notes).map(drawNote));
  return cell;
}

// Of several lines that moved together, only the first gets a link.
function linkToWhereItMoved(left, column, row) {
  const hasLeft = (one) =>
    left.has(one) && !column.has(one) && changeAt(left, column, one) === "moved";
  if (!hasLeft(row) || hasLeft(row - 1)) return [];
  const destination = rowMovedTo(left, column, row);
  const made = link(`moved ${destination < row ? "up" : "down"}`, () => goToRow(destination));
  made.tabIndex = -1;
  return [made];
}

// Marks the words that differ from those on the same row of the `other` column, if there is one.
// Only a formula has several lines on one row.
function drawLines(column, row, other) {
  const words = wordsAt(column, row);
  const differing = other ? differingWords(words, wordsAt(other, row)) : new Set();
  const lines = [[]];
  for (const word of words) {
    if (word.text === "\n") lines.push([]);
    else lines.at(-1).push(drawWord(word, differing.has(word)));
  }
  return lines.map(drawLine);
}

function drawLine(words) {
  const line = element("div", "line");
  words.forEach((word) => line.append(word));
  line.normalize();
  line.style.setProperty("--indent", `${Math.max(line.textContent.search(/\S/), 0)}ch`);
  line.tabIndex = -1; // Tab skips the grid's contents, or it would never reach the links below.
  return line;
}

function drawWord({ text, value }, differs) {
  if (value === undefined && !differs) return text;
  const drawn = element("span", differs ? "word" : "", text);
  if (value !== undefined) drawn.dataset.value = value;
  return drawn;
}

function drawNote(note) {
  const drawn = element("div", `note ${note.kind}`, ...describeNote(note));
  drawn.dataset.note = note.number;
  if (note.rule) drawn.title = note.text;
  return drawn;
}

function describeNote({ rule, outcome, text }) {
  if (!rule) return [text];
  return [element("b", "", rule), ` ${outcome} `, element("span", "faint", text)];
}

function link(text, action) {
  const made = element("button", "link", text);
  made.onclick = action;
  return made;
}

// ---- Highlighting the cursor, the current stop and the chosen value, in what has been drawn

const currentStop = () => grid.stops[view.stop - 1];

function highlight(within) {
  const stop = currentStop();
  const involved = new Set(stop?.ops);
  for (const drawn of within.querySelectorAll("[data-row]")) {
    const row = Number(drawn.dataset.row);
    drawn.classList.toggle("cursor", row === view.row);
    shownColumns().forEach((column, at) => {
      const cell = drawn.children[at];
      cell.classList.toggle("involved", involved.has(column.opAt(row)));
      for (const note of cell.querySelectorAll(".note")) {
        note.classList.toggle("current", column.notes[note.dataset.note] === stop);
      }
      highlightValues(cell, column, row);
    });
  }
}

function highlightValues(cell, column, row) {
  const heir = standIn(currentRun(), view.value, column.index);
  for (const name of cell.querySelectorAll("[data-value]")) {
    const value = Number(name.dataset.value);
    name.classList.toggle("chosen", value === view.value);
    name.classList.toggle("definition", value === view.value && column.rowOfValue(value) === row);
    name.classList.toggle("stand-in", value === heir && value !== view.value);
  }
}

// ---- Scrolling

// Returns the position in `grid.rows` of a row, or of the nearest one if that is not shown.
function positionOf(row) {
  const below = grid.rows.findIndex((one) => typeof one === "number" && one >= row);
  return below >= 0 ? below : grid.rows.findLastIndex((one) => typeof one === "number");
}

// The batches around it are drawn too, or their true heights would later push it off the screen.
// Observing them anew has them emptied again if they are not near it.
function drawnRow(row) {
  const position = positionOf(row);
  const index = Math.floor(position / ROWS_PER_BATCH);
  for (const batch of grid.batches.slice(Math.max(index - 1, 0), index + 2)) {
    drawBatch(batch);
    nearScreen.unobserve(batch);
    nearScreen.observe(batch);
  }
  return grid.batches[index]?.children[position % ROWS_PER_BATCH];
}

function isOnScreen(drawn) {
  const { top, bottom } = drawn.getBoundingClientRect();
  const headings = main.firstChild.getBoundingClientRect();
  return bottom > headings.bottom + 1 && top < main.getBoundingClientRect().bottom;
}

function firstRowOnScreen() {
  const drawn = [...main.querySelectorAll("[data-row]")].find(isOnScreen);
  return drawn ? Number(drawn.dataset.row) : view.row;
}

// Scrolls to the current stop if the cursor is on it, and otherwise to the cursor.
function reveal(block) {
  const drawn = drawnRow(view.row);
  drawn?.scrollIntoView({ block });
  const stop = currentStop();
  if (!drawn || stop?.row !== view.row) return;
  const cell = drawn.children[view.columns.indexOf(stop.column.index)];
  cell.scrollIntoView({ block: "nearest", inline: "nearest" });
  cell.querySelector(".current, .chosen, .stand-in")?.scrollIntoView({ block: "nearest" });
}
