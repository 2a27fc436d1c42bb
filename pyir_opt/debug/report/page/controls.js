// The chart, the switches, the mouse and the keys. Each one only changes the view, with `update`.

const SWITCHES = {
  c: "compact",
  o: "changes",
  d: "declined",
  r: "remarks",
  f: "figures",
  a: "arena",
};
const FIELDS_OF_ROWS = ["chunk", "columns", "filter", "compact", "changes", "declined", "remarks"];
const REST_MILLISECONDS = 150;
const LEADING_FIGURES = ["rewrites", "ops"];

// ---- From the view to the page

// Makes the page show a view. It does again only what depends on the fields that differ.
function show(next) {
  const previous = view;
  const differs = (field) => `${previous?.[field]}` !== `${next[field]}`;
  const hasOtherRows = FIELDS_OF_ROWS.some(differs);
  view = next;
  if (differs("chunk")) drawChart();
  if (hasOtherRows) grid.rows = chooseRows();
  if (hasOtherRows || differs("value")) Object.assign(grid, chooseStops(grid.rows));
  view.row = grid.rows[positionOf(view.row ?? startingRow())] ?? view.row;
  if (hasOtherRows) drawGrid();
  showArena(differs("value") || differs("zoom"));
  highlight(main);
  if (hasOtherRows) reveal("center");
  showControls();
  drawStatus();
  // A link that had the focus may have been drawn over.
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
}

// With no stop to start at, it is the first op, since a model begins with a screenful of aliases.
function startingRow() {
  const stop = grid.stops.find(({ kind }) => kind === "error") ?? grid.stops[0];
  return stop?.row ?? shownColumns()[0].rowOfOp(MODULE + 1) ?? 0;
}

// A change is a step in the browser's history, unless it is as slight as a move of the cursor.
function update(changes, { slight = false } = {}) {
  show({ ...view, stop: null, ...changes });
  history[slight ? "replaceState" : "pushState"](null, "", urlOfView());
}

function showControls() {
  for (const field of Object.values(SWITCHES)) byId(field).checked = view[field];
  byId("filter").value = view.filter;
  byId("chunk").selectedIndex = view.chunk;
  byId("chart").classList.toggle("all-figures", view.figures);
  byId("chart")
    .querySelectorAll("input")
    .forEach((box, index) => {
      box.checked = view.columns.includes(index);
    });
}

function drawChart() {
  const { title, stages } = currentRun();
  const tallies = talliesOf(currentRun());
  const figures = stages.map(({ measures }, index) => {
    const { rewrites, declined, failed } = tallies[index];
    return { ...(index && !failed ? { rewrites, declined } : {}), ...measures };
  });
  const headings = stages.map((stage, index) => {
    const box = element("input", "");
    Object.assign(box, { type: "checkbox", onchange: () => toggleColumn(index) });
    box.ariaLabel = `Show the column of ${stage.title}`;
    // With their options, the passes of a pipeline would not fit side by side.
    const name = link(stage.title.split("{")[0], () => showPass(index));
    name.title = `Show ${stage.title} beside its input`;
    return element(
      "th",
      "",
      box,
      name,
      tallies[index].failed ? element("b", "failed", " failed") : "",
    );
  });
  const names = new Set([...LEADING_FIGURES, ...figures.flatMap(Object.keys)]);
  const rows = [...names].map((name) =>
    drawBars(
      name,
      figures.map((one) => one[name]),
    ),
  );
  byId("chart").replaceChildren(element("tr", "", element("th", ""), ...headings), ...rows);
  document.title = byId("title").title = title;
  byId("title").textContent = title.split("/").at(-1);
}

function drawBars(name, amounts) {
  const most = Math.max(1, ...amounts.map((amount) => amount ?? 0));
  const bars = amounts.map((amount) => {
    const bar = element("td", "", amount?.toLocaleString("en") ?? "");
    bar.style.setProperty("--share", `${(100 * (amount ?? 0)) / most}%`);
    return bar;
  });
  return element(
    "tr",
    LEADING_FIGURES.includes(name) ? "" : "further",
    element("th", "faint", name),
    ...bars,
  );
}

// ---- Choosing columns

// Shows a pass beside its input, at the place of a value or else at its first stop.
function showPass(stage, value = null) {
  const columns = besideItsInput(stage);
  const rows = columns.map((index) => allColumns()[index].rowOfValue(value));
  update({ columns, value, row: rows.findLast((row) => row !== undefined) ?? null });
  reveal("center");
}

function showAnotherPass(direction) {
  const didSomething = (tally) => tally.changedRows || tally.declined || tally.failed;
  const stages = talliesOf(currentRun()).flatMap((tally, index) =>
    didSomething(tally) ? [index] : [],
  );
  const last = view.columns.at(-1);
  const stage =
    direction > 0 ? stages.find((one) => one > last) : stages.findLast((one) => one < last);
  if (stage !== undefined) showPass(stage, view.value);
}

function toggleColumn(index) {
  const isWanted = (one) => (one === index) !== view.columns.includes(one);
  const columns = [...currentRun().stages.keys()].filter(isWanted);
  if (columns.length) update({ columns });
  else showControls(); // The last column stays.
}

function flip(field) {
  const stop = currentStop();
  const changes = { [field]: !view[field] };
  if (field === "compact") Object.assign(changes, placeInOtherGrid());
  if (field === "declined" && changes.declined) Object.assign(changes, allThatWasDeclined());
  if (field === "figures" || field === "arena") changes.stop = view.stop;
  update(changes);
  // The other grid has its own copy of each note.
  if (stop && stopAt(allColumns()[stop.column.index].notes[stop.number])) reveal("center");
}

function allThatWasDeclined() {
  const stages = talliesOf(currentRun()).flatMap(({ declined }, index) =>
    declined ? [index] : [],
  );
  const columns = stages.length > 1 ? [stages[0] - 1, ...stages] : stages;
  return { columns: columns.length ? columns : view.columns, value: null, row: null };
}

// The two grids have different rows. The cursor stays on its op, or the nearest above that is shown.
function placeInOtherGrid() {
  const others = columnsOf(currentRun())[view.compact ? "full" : "compact"];
  for (let row = view.row; row >= 0; row--) {
    for (const column of shownColumns()) {
      const found = others[column.index].rowOfOp(column.opAt(row));
      if (found !== undefined) return { row: found };
    }
  }
  return { row: null };
}

// ---- Moving about

// Goes on from the current stop, or else from the cursor. Past the last stop comes the first.
function step(direction) {
  const { stops } = grid;
  if (!stops.length) return;
  const isAtCursor = (stop) => stop.row === view.row && view.value === null;
  let index = view.stop - 1 + direction;
  if (!currentStop() && direction > 0) {
    index = Math.max(
      stops.findIndex((stop) => stop.row > view.row || isAtCursor(stop)),
      0,
    );
  } else if (!currentStop()) {
    index = stops.findLastIndex((stop) => stop.row < view.row);
  }
  index = (index + stops.length) % stops.length;
  update({ stop: index + 1, row: stops[index].row }, { slight: true });
  reveal("center");
}

// Makes a note the current stop, if it is one of the stops. Returns whether it is.
function stopAt(note) {
  const index = grid.stops.indexOf(note);
  if (index >= 0) update({ stop: index + 1, row: note.row }, { slight: true });
  return index >= 0;
}

function stepRow(direction) {
  main.focus({ preventScroll: true });
  const rows = grid.rows.filter((row) => typeof row === "number");
  update({ row: rows[rows.indexOf(view.row) + direction] ?? view.row }, { slight: true });
  reveal("nearest");
}

function stepValue(direction) {
  const values = [...new Set(shownColumns().flatMap((column) => column.valuesAt(view.row)))];
  if (!values.length) return;
  const from = values.includes(view.value) ? values.indexOf(view.value) : Math.min(-direction, 0);
  update({ value: values.at((from + direction) % values.length) }, { slight: view.value !== null });
  drawnRow(view.row)?.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
}

// If the view leaves the row out, whatever does so is turned off.
function goToRow(row, changes = {}, options = {}) {
  const allRows = grid.rows.includes(row) ? {} : { filter: "", declined: false, changes: false };
  update({ row, ...allRows, ...changes }, options);
  reveal("center");
}

// Goes from where an op was to where it is, or the other way.
function followMove() {
  const holder = shownColumns().find((column) => column.has(view.row));
  const others = shownColumns().filter((column) => holder && !column.has(view.row));
  const rows = others.map((other) => rowMovedTo(holder, other, view.row));
  goToRow(rows.find((row) => row !== undefined) ?? view.row);
}

// Follows a value to its definition. If no column that is shown has it, shows that of this stage.
function goToValue(value, stage) {
  const holder = shownColumns().findLast((column) => column.hasValue(value));
  const columns = holder
    ? view.columns
    : [...new Set([...view.columns, stage])].sort((a, b) => a - b);
  goToRow((holder ?? allColumns()[stage]).rowOfValue(value) ?? view.row, { value, columns });
}

function goToNote(stage, number) {
  const note = allColumns()[stage].notes[number];
  const columns = besideItsInput(stage);
  update({ columns, filter: "", declined: false, value: null, row: note.row });
  stopAt(note);
  reveal("center");
}

function clickInGrid({ target }) {
  const drawn = target.closest("[data-row]");
  if (!drawn || target.closest("button") || !getSelection().isCollapsed) return;
  const row = Number(drawn.dataset.row);
  const value = readNumber(target.dataset.value) ?? null;
  update({ row, value }, { slight: value === view.value });
  const column = allColumns()[target.closest(".cell")?.dataset.column];
  stopAt(column?.notes[target.closest(".note")?.dataset.note]);
}

// The cursor stays on the screen, so that the URL leads back to what the reader sees.
function followScrolling() {
  const cursor = main.querySelector(".cursor");
  if (cursor && isOnScreen(cursor)) return;
  update({ row: firstRowOnScreen(), stop: view.stop }, { slight: true });
}

// Returns a handler that calls `action` when its events have stopped coming.
function onceAtRest(action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, REST_MILLISECONDS);
  };
}

// ---- The keys

function dropChoice() {
  if (view.value !== null) update({ value: null });
  else if (view.filter) update({ filter: "" });
}

const KEYS = {
  n: () => step(1),
  p: () => step(-1),
  "]": () => showAnotherPass(1),
  "[": () => showAnotherPass(-1),
  j: () => stepRow(1),
  k: () => stepRow(-1),
  l: () => stepValue(1),
  h: () => stepValue(-1),
  ">": () => main.scrollBy({ left: main.scrollWidth / view.columns.length }),
  "<": () => main.scrollBy({ left: -main.scrollWidth / view.columns.length }),
  m: followMove,
  b: () => byId("boxes").focus(),
  "+": () => zoomArena(1),
  "-": () => zoomArena(-1),
  "/": () => byId("filter").select(),
  "?": () => byId("help").togglePopover(),
  Escape: dropChoice,
  ...Object.fromEntries(Object.entries(SWITCHES).map(([key, field]) => [key, () => flip(field)])),
};
const ARROWS = { ArrowDown: "j", ArrowUp: "k", ArrowRight: "l", ArrowLeft: "h" };

function pressInFilter(key) {
  if (key !== "Enter" && key !== "Escape") return;
  main.focus({ preventScroll: true });
  if (key === "Enter") step(1);
  else update({ filter: "" });
}

function press(event) {
  const { key, target } = event;
  if (target === byId("filter")) return pressInFilter(key);
  // Some keyboards need Alt for a bracket, but with an arrow it is the browser's.
  const isBrowsers =
    event.metaKey || (event.ctrlKey && !event.altKey) || (event.altKey && !"[]".includes(key));
  const closesHelp = key === "Escape" && byId("help").matches(":popover-open");
  const command = ARROWS[key] ?? key;
  const action = (target === byId("boxes") && KEYS_IN_ARENA[command]) || KEYS[command];
  if (!action || isBrowsers || closesHelp || (target.matches("select") && key in ARROWS)) return;
  event.preventDefault();
  action();
}

// ---- Starting

function showUrl() {
  show(viewFromUrl());
  reveal("center");
}

function showChunk(chunk) {
  update({ ...defaultView(chunk), compact: view.compact });
}

// Starting a filter and clearing it are steps in the history, and each further letter is not.
function setFilter(filter) {
  const slight = filter !== "" && view.filter !== "";
  update({ filter, value: null, row: filter ? null : view.row }, { slight });
}

function start() {
  const titles = runs.map((run) => run.title + (hasFailed(run) ? " (failed)" : ""));
  byId("chunk").append(...titles.map((title) => element("option", "", title)));
  byId("chunk").hidden = runs.length < 2;
  byId("title").hidden = runs.length > 1;
  byId("chunk").onchange = ({ target }) => showChunk(target.selectedIndex);
  byId("filter").oninput = ({ target }) => setFilter(target.value);
  for (const field of Object.values(SWITCHES)) byId(field).onchange = () => flip(field);
  byId("previous").onclick = () => step(-1);
  byId("next").onclick = () => step(1);
  byId("drawing").onchange = ({ target }) => update({ drawing: target.selectedIndex, value: null });
  byId("wider").onclick = () => zoomArena(1);
  byId("narrower").onclick = () => zoomArena(-1);
  byId("boxes").onclick = clickInArena;
  main.onclick = clickInGrid;
  main.onscroll = onceAtRest(followScrolling);
  document.onkeydown = press;
  window.onpopstate = showUrl;
  showUrl();
}

if (runs.length) start();
