// Draws what grid.py lays out. The user's text only ever goes into text nodes.
"use strict";

const CONTEXT_ROWS = 2;
const ROWS_PER_BATCH = 50; // a batch is drawn when it comes near the screen
const USUAL_ROW_HEIGHT = 30;
const NARROWEST_COLUMN = 410;

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const runs = JSON.parse(byId("data").textContent);
const view = { run: null, rows: [], batches: [], position: -1, value: null };

const nearScreen = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && drawBatch(entry.target)),
  { root: main, rootMargin: "100%" },
);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Questions about the data.

const openColumns = () => view.run.columns.filter((column) => column.open);
const cellAt = (column, row) => view.run.cells[column?.cells[row]];
const piecesAt = (column, row) => cellAt(column, row)?.[1] ?? [];
const textAt = (column, row) => piecesAt(column, row).map(([text]) => text).join("");
const remarksAt = (column, row) => (byId("show-remarks").checked && column.remarks[row]) || [];
const isRemoved = (column, row) => !cellAt(column, row) && !!cellAt(column.previous, row);
const changeAt = (column, row) => (isRemoved(column, row) ? "removed" : cellAt(column, row)?.[0]) ?? "";
const isNotable = (column, row) => changeAt(column, row) || remarksAt(column, row).length > 0;
const isLit = (column, row) => piecesAt(column, row).some(([, , value]) => value === view.value);
const inAnyColumn = (test) => (row) => openColumns().some((column) => test(column, row));

// The rows to show, with null where some are left out.
function chosenRows() {
  const present = inAnyColumn((column, row) => cellAt(column, row) || isNotable(column, row));
  const rows = [...view.run.columns[0].cells.keys()].filter(present);
  const sought = byId("filter").value;
  const matches = inAnyColumn((column, row) =>
    [textAt(column, row), ...remarksAt(column, row)].some((text) => text.includes(sought)),
  );
  const notable = byId("only-changes").checked && rows.map(inAnyColumn(isNotable));
  const isNear = (at) => notable.slice(Math.max(at - CONTEXT_ROWS, 0), at + CONTEXT_ROWS + 1).includes(true);
  const kept = rows.map((row, at) => ((!notable || isNear(at)) && (!sought || matches(row)) ? row : null));
  return kept.filter((row, at) => row !== null || kept[at - 1] !== null);
}

// Drawing.

function drawChart() {
  const { columns } = view.run;
  const names = [...new Set(columns.flatMap((column) => Object.keys(column.measures)))];
  const bar = (column, name) => {
    const amount = column.measures[name];
    const most = Math.max(...columns.map((other) => other.measures[name] ?? 0));
    const cell = element("td", "", amount?.toLocaleString("en") ?? "");
    cell.style.setProperty("--share", `${most && (100 * (amount ?? 0)) / most}%`);
    cell.title = "Show just this pass, beside its input";
    cell.onclick = () => choose((other) => other === column || other === column.previous);
    return cell;
  };
  const rows = columns.map((column) => {
    const box = Object.assign(element("input", ""), { type: "checkbox", checked: column.open });
    box.onchange = () => toggle(column);
    const label = element("label", column.failed ? "failed" : "", box, ` ${column.label}`);
    return element("tr", "", element("th", "", label), ...names.map((name) => bar(column, name)));
  });
  const headings = ["show", ...names].map((name) => element("th", "", name));
  byId("chart").replaceChildren(
    element("thead", "", element("tr", "", ...headings)),
    element("tbody", "", ...rows),
  );
}

function drawHeading(column) {
  const heading = element("button", "heading", element("b", column.failed ? "failed" : "", column.label));
  heading.title = "Hide this column";
  heading.onclick = () => toggle(column);
  return heading;
}

function drawPiece([text, classes, value]) {
  if (!classes && value === null) return text;
  const piece = element("span", classes, text);
  if (value !== null) piece.dataset.value = value;
  return piece;
}

function drawCell(column, row) {
  const line = element("div", "line", ...piecesAt(column, row).map(drawPiece));
  line.style.setProperty("--indent", `${Math.max(textAt(column, row).search(/\S/), 0)}ch`);
  const remarks = remarksAt(column, row).map((text) => element("div", "remark", text));
  return element("div", changeAt(column, row), line, ...remarks);
}

function drawBatch(batch) {
  if (batch.firstChild) return;
  const start = view.batches.indexOf(batch) * ROWS_PER_BATCH;
  for (const row of view.rows.slice(start, start + ROWS_PER_BATCH)) {
    const cells = row !== null && openColumns().map((column) => drawCell(column, row));
    batch.append(cells ? element("div", "row", ...cells) : element("div", "gap", "⋯"));
  }
  batch.style.height = "";
}

function drawGrid() {
  const top = view.rows.slice(firstOnScreen()).find((row) => row !== null);
  const count = openColumns().length;
  main.style.setProperty("--columns", `repeat(${count}, 1fr)`);
  main.style.setProperty("--width", `${count * NARROWEST_COLUMN}px`);
  nearScreen.disconnect();
  view.rows = chosenRows();
  view.position = -1;
  view.batches = Array.from({ length: Math.ceil(view.rows.length / ROWS_PER_BATCH) }, () => {
    const batch = element("div", "batch");
    batch.style.height = `${ROWS_PER_BATCH * USUAL_ROW_HEIGHT}px`;
    nearScreen.observe(batch);
    return batch;
  });
  main.replaceChildren(element("div", "row headings", ...openColumns().map(drawHeading)), ...view.batches);
  scrollToRow(view.rows.findIndex((row) => row !== null && row >= top));
}

// Moving about.

function rowAt(position) {
  const batch = view.batches[Math.floor(position / ROWS_PER_BATCH)];
  drawBatch(batch);
  return batch.children[position % ROWS_PER_BATCH];
}

function scrollToRow(position, margin = 0) {
  main.scrollTop = position > 0 ? rowAt(position).offsetTop - view.batches[0].offsetTop - margin : 0;
}

function positionOf(row) {
  const batch = row.parentElement;
  return view.batches.indexOf(batch) * ROWS_PER_BATCH + [...batch.children].indexOf(row);
}

function firstOnScreen() {
  const top = main.firstChild?.getBoundingClientRect().bottom;
  const isOnScreen = (row) => row.getBoundingClientRect().bottom > top + 1;
  const first = [...main.querySelectorAll(".batch > *")].find(isOnScreen);
  return first ? positionOf(first) : 0;
}

// To the next mention of the chosen value, or else the next change.
function step(direction) {
  const wanted = inAnyColumn(view.value === null ? isNotable : isLit);
  let position = view.position < 0 ? firstOnScreen() : view.position;
  do position += direction;
  while (position in view.rows && !wanted(view.rows[position]));
  if (!(position in view.rows)) return;
  view.position = position;
  main.querySelector(".current")?.classList.remove("current");
  rowAt(position).classList.add("current");
  scrollToRow(position, main.clientHeight / 3);
  for (const piece of rowAt(position).querySelectorAll(`[data-value="${view.value}"]`)) {
    piece.parentElement.scrollTop = piece.offsetTop;
  }
}

function light(piece) {
  view.value = piece ? Number(piece.dataset.value) : null;
  view.position = piece ? positionOf(piece.closest(".row")) : -1;
  const lit = `[data-value="${view.value}"]`;
  byId("lighting").textContent = `${lit} { background: #ffe066; color: #000; }
    ${lit}.definition { background: #ff9f43; font-weight: bold; }`;
  const rows = piece ? view.rows.filter(inAnyColumn(isLit)).length : 0;
  byId("status").value = piece
    ? `${piece.textContent} is on ${rows} of these rows`
    : "Click a value to light its definition and uses.";
}

function choose(isWanted) {
  view.run.columns.forEach((column) => (column.open = isWanted(column)));
  drawChart();
  drawGrid();
}

const toggle = (column) => choose((other) => (other === column) !== other.open);

function show(run) {
  Object.assign(view, { run, rows: [] });
  run.columns.forEach((column, index) => {
    column.previous = run.columns[index - 1];
    const changed = !index || column.cells.some((_, row) => changeAt(column, row));
    column.label = column.title + (column.failed ? " (failed)" : changed ? "" : " (no change)");
    column.eventful = changed || column.failed || Object.keys(column.remarks).length > 0;
  });
  document.title = byId("title").textContent = run.title;
  light(null);
  choose((column) => column.eventful);
  // A model starts with a screenful of aliases.
  scrollToRow(view.rows.findIndex((row) => /^[^#!]/.test(textAt(run.columns[0], row))));
}

byId("chunk").append(...runs.map((run) => element("option", "", run.title)));
byId("chunk").hidden = runs.length < 2;
byId("chunk").onchange = (event) => show(runs[event.target.selectedIndex]);
for (const id of ["filter", "only-changes", "show-remarks"]) byId(id).oninput = drawGrid;
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
main.onclick = (event) => light(event.target.closest("[data-value]"));
main.onwheel = () => (view.position = -1);
document.onkeydown = ({ key, target, ctrlKey, metaKey }) => {
  const direction = { n: 1, p: -1 }[key];
  if (direction && target !== byId("filter") && !ctrlKey && !metaKey) step(direction);
};
if (runs.length) show(runs[0]);
