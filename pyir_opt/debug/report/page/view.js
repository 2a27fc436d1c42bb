// What the reader has chosen to see. The URL holds all of it, and everything is drawn from it.

// Each field of the view, with the function that reads it from the URL. Undefined means unreadable.
const readNumber = (text) => (/^\d+$/.test(text) ? Number(text) : undefined);
const readSwitch = (text) => (/^[01]$/.test(text) ? text === "1" : undefined);
const FIELDS = {
  chunk: readNumber,
  columns: (text) => text.split(",").map(readNumber),
  filter: (text) => text,
  compact: readSwitch,
  changes: readSwitch,
  declined: readSwitch,
  remarks: readSwitch,
  figures: readSwitch,
  arena: readSwitch,
  drawing: readNumber, // The function whose arenas are drawn, among those that have any.
  zoom: readNumber, // How many times the drawing's width has been doubled.
  value: readNumber, // The value that is being followed.
  stop: readNumber, // Counted from 1, among the places that "next" goes to.
  row: readNumber, // The cursor.
};

let view = null;

const currentRun = () => runs[view.chunk];
const allColumns = () => columnsOf(currentRun())[view.compact ? "compact" : "full"];
const shownColumns = () => view.columns.map((index) => allColumns()[index]);
const besideItsInput = (stage) => (stage ? [stage - 1, stage] : [0]);

// The pass that failed, or else the one that changed the most lines, or else declined the most.
function foremostStage(run) {
  const [first] = talliesOf(run).toSorted(
    (a, b) => b.failed - a.failed || b.changedRows - a.changedRows || b.declined - a.declined,
  );
  return talliesOf(run).indexOf(first);
}

function defaultView(chunk = Math.max(runs.findIndex(hasFailed), 0)) {
  return {
    chunk,
    columns: besideItsInput(foremostStage(runs[chunk])),
    filter: "",
    compact: runs[chunk].opensCompact,
    changes: false,
    declined: false,
    remarks: true,
    figures: false,
    arena: true,
    drawing: 0,
    zoom: 0,
    value: null,
    stop: null,
    row: null,
  };
}

function hasFailed(run) {
  return run.stages.at(-1).notes.some((note) => note.kind === "error");
}

// The URL may be from an earlier run, so whatever no longer fits gets its default.
function viewFromUrl() {
  const given = {};
  for (const [field, text] of new URLSearchParams(location.hash.slice(1))) {
    const value = Object.hasOwn(FIELDS, field) ? FIELDS[field](text) : undefined;
    if (value !== undefined) given[field] = value;
  }
  const usual = defaultView(given.chunk in runs ? given.chunk : undefined);
  const columns = [...runs[usual.chunk].stages.keys()].filter((at) => given.columns?.includes(at));
  return {
    ...usual,
    ...given,
    chunk: usual.chunk,
    columns: columns.length ? columns : usual.columns,
  };
}

function urlOfView() {
  const usual = { ...defaultView(view.chunk), chunk: defaultView().chunk };
  const differing = Object.keys(FIELDS).filter((field) => `${view[field]}` !== `${usual[field]}`);
  const spell = (value) => (typeof value === "boolean" ? Number(value) : value);
  const query = new URLSearchParams(differing.map((field) => [field, spell(view[field])]));
  return `#${query}`.replaceAll("%2C", ",");
}
