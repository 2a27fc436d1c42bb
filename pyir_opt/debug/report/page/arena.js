// Draws a function's arenas, one below the other, with a box for each buffer.
// The chosen box is that of the value that is being followed, so the grid and the drawing agree.

const MOST_ZOOM = 8;

// What is drawn now: the stage's column, its drawing, the boxes by time, and the element of each.
const arena = { column: null, drawing: null, boxes: [], elements: new Map() };

const inBytes = (count) => counted(count, "byte");
const percent = (part, whole) => `${(100 * part) / (whole || 1)}%`;

// The last column on the screen that has an arena, or else the first stage that has one.
function columnWithArena() {
  const hasArena = (column) => column.drawings.length > 0;
  const columns = columnsOf(currentRun()).full;
  return view.columns.map((index) => columns[index]).findLast(hasArena) ?? columns.find(hasArena);
}

function showArena(revealsChosen) {
  const column = columnWithArena();
  byId("arena").parentElement.hidden = !column;
  byId("memory").hidden = !(column && view.arena);
  if (byId("memory").hidden) return;
  // Following a buffer of another function brings up that function's drawing.
  const holdsValue = (drawing) => layoutOf(drawing).byValue.has(view.value);
  const { drawings } = column;
  const drawing = drawings.find(holdsValue) ?? drawings[view.drawing] ?? drawings[0];
  view.drawing = drawings.indexOf(drawing);
  if (drawing !== arena.drawing || column !== arena.column) drawArena(column, drawing);
  byId("drawing").selectedIndex = view.drawing;
  view.zoom = Math.min(view.zoom, MOST_ZOOM);
  byId("boxes").firstChild.style.width = `${100 * 2 ** view.zoom}%`;
  markChosenBox(revealsChosen);
}

// Stacks the rooms. A box's `top` is its offset from the top of the first room.
const layoutOf = memoized((drawing) => {
  const [rooms, boxes] = [[], []];
  let height = 0;
  for (const room of drawing.rooms) {
    rooms.push({ ...room, top: height });
    for (const [value, offset, size, start, stop] of room.boxes)
      boxes.push({ value, offset, size, start, stop, room, top: height + offset });
    height += room.size;
  }
  boxes.sort((a, b) => a.start - b.start || a.top - b.top);
  const changes = new Array(drawing.steps + 1).fill(0);
  for (const { size, start, stop } of boxes) {
    changes[start] += size;
    changes[stop] -= size;
  }
  let [live, peak] = [0, 0];
  for (const change of changes) peak = Math.max(peak, (live += change));
  return { rooms, boxes, height, peak, byValue: new Map(boxes.map((box) => [box.value, box])) };
});

function drawArena(column, drawing) {
  const { rooms, boxes, height } = layoutOf(drawing);
  Object.assign(arena, { column, drawing, boxes, elements: new Map() });
  const placed = (drawn, { top, size }) => {
    Object.assign(drawn.style, { top: percent(top, height), height: percent(size, height) });
    return drawn;
  };
  const plot = element("div", "plot");
  for (const room of rooms)
    plot.append(placed(element("div", room.returned ? "room returned" : "room"), room));
  // The small boxes are drawn larger than they are, so they come last and lie on top.
  for (const box of boxes.toSorted((a, b) => b.size - a.size)) {
    const drawn = placed(element("div", "box", element("span", "", nameInArena(box))), box);
    drawn.style.left = percent(box.start, drawing.steps);
    drawn.style.width = percent(box.stop - box.start, drawing.steps);
    Object.assign(drawn, { id: `box-${box.value}`, role: "option", title: describeBox(box) });
    drawn.dataset.value = box.value;
    arena.elements.set(box.value, drawn);
    plot.append(drawn);
  }
  byId("boxes").replaceChildren(plot);
  const options = column.drawings.map((one) => element("option", "", one.function));
  byId("drawing").replaceChildren(...options);
  byId("drawing").hidden = options.length < 2;
}

const nameInArena = ({ value }) => (arena.column.hasValue(value) ? arena.column.nameOf(value) : "");

function describeBox(box) {
  const where = `offset ${box.offset.toLocaleString("en")} of ${nameInArena(box.room)}`;
  return `${nameInArena(box)}: ${inBytes(box.size)} at ${where}`;
}

function describeDrawing() {
  const { rooms, boxes, peak } = layoutOf(arena.drawing);
  const sizeOf = (returned) =>
    rooms.reduce((sum, room) => sum + (room.returned === returned ? room.size : 0), 0);
  const results = sizeOf(true) ? ` and ${inBytes(sizeOf(true))} of results` : "";
  const memory = `${inBytes(sizeOf(false))} of arena${results}`;
  return `${counted(boxes.length, "buffer")} in ${memory}. At most ${inBytes(peak)} are live.`;
}

const chosenBox = () => layoutOf(arena.drawing).byValue.get(view.value);

function markChosenBox(reveals) {
  const [before, drawn] = [byId("boxes").querySelector(".chosen"), arena.elements.get(view.value)];
  for (const one of [before, drawn].filter(Boolean)) {
    one.classList.toggle("chosen", one === drawn);
    one.ariaSelected = one === drawn;
  }
  byId("boxes").setAttribute("aria-activedescendant", drawn?.id ?? "");
  if (reveals) drawn?.scrollIntoView({ block: "nearest", inline: "nearest" });
  const { column, drawing } = arena;
  const when = column.index ? `after ${column.stage.title.split("{")[0]}` : "in the input";
  byId("caption").replaceChildren(
    element("b", "", `${drawing.function} ${when}`),
    ` ${drawn ? describeBox(chosenBox()) : describeDrawing()} `,
    element("span", "faint", drawn ? "" : "Time runs across, and offsets down."),
  );
}

// ---- The mouse and the keys

function goToBox(box, options) {
  if (!box) return;
  const { index } = arena.column;
  const columns = view.columns.includes(index) ? view.columns : besideItsInput(index);
  const row = allColumns()[index].rowOfValue(box.value) ?? view.row;
  goToRow(row, { value: box.value, columns }, options);
}

function clickInArena({ target }) {
  goToBox(layoutOf(arena.drawing).byValue.get(readNumber(target.dataset.value)));
}

function stepInTime(direction) {
  const index = arena.boxes.indexOf(chosenBox());
  goToBox(arena.boxes[index < 0 ? 0 : index + direction], { slight: index >= 0 });
}

// Goes to the nearest box above or below, among those that live at some time when this one does.
function stepInOffset(direction) {
  const from = chosenBox();
  if (!from) return stepInTime(1);
  const distance = (box) => direction * (box.top - from.top);
  const isBeside = (box) => box.start < from.stop && from.start < box.stop && distance(box) > 0;
  const [nearest] = arena.boxes.filter(isBeside).sort((a, b) => distance(a) - distance(b));
  goToBox(nearest, { slight: true });
}

// The time in the middle of the drawing stays there.
function zoomArena(direction) {
  const boxes = byId("boxes");
  if (byId("memory").hidden) return;
  const middle = (boxes.scrollLeft + boxes.clientWidth / 2) / boxes.scrollWidth;
  update({ zoom: Math.max(view.zoom + direction, 0), stop: view.stop }, { slight: true });
  if (!chosenBox()) boxes.scrollLeft = middle * boxes.scrollWidth - boxes.clientWidth / 2;
}

const KEYS_IN_ARENA = {
  l: () => stepInTime(1),
  h: () => stepInTime(-1),
  j: () => stepInOffset(1),
  k: () => stepInOffset(-1),
  Home: () => goToBox(arena.boxes[0]),
  End: () => goToBox(arena.boxes.at(-1)),
  Enter: () => main.focus({ preventScroll: true }),
};
