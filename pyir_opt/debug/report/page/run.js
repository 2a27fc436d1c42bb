// The data that recorder.py gives, and the questions that the rest of the page asks of it.
//
// A run is one chunk of the input, and has:
//   stages   The input, and then one for each pass: {title, listing, measures, notes, fates}.
//            Each fate is [value, rewrite, replacement, hosts], as in lineage.py.
//   drawings For each listing, those of its arenas, as in arenas.py.
//   grids    The full and the compact one, each with:
//     texts      Each is [text, name, text, name, ..., text].
//     lines      Each is [text, op, ...values], with a value for each name.
//     listings   Each has the line on every row, or NO_LINE.
//     noteRows   For each stage, the row of each of its notes.
// A note is {kind, text, rule, outcome, ops}, as in notes.py.
// Ops and values are numbers, which are the same in all the listings of both grids.
"use strict";

const NO_LINE = -1;
const MODULE = 0; // The first op. The lines that define aliases count as its own.

const runs = JSON.parse(document.getElementById("data").textContent);

// Returns a function that computes `make(key)` only once for each key.
function memoized(make) {
  const made = new Map();
  return (key) => made.get(key) ?? made.set(key, make(key)).get(key);
}

// The IR of one stage in one grid. It is a column of the page, when it is shown.
class Column {
  constructor(run, grid, index) {
    this.grid = grid;
    this.index = index;
    this.stage = run.stages[index];
    this.drawings = run.drawings[this.stage.listing];
    this.lines = grid.listings[this.stage.listing];
    this.notes = this.stage.notes.map((note, number) => ({
      ...note,
      number,
      column: this,
      row: grid.noteRows[index][number],
    }));
    this.notesByRow = Map.groupBy(this.notes, (note) => note.row);
  }

  has(row) {
    return this.lines[row] !== NO_LINE;
  }
  opAt(row) {
    return this.grid.lines[this.lines[row]]?.[1];
  }
  valuesAt(row) {
    return this.grid.lines[this.lines[row]]?.slice(2) ?? [];
  }
  partsAt(row) {
    return this.grid.texts[this.grid.lines[this.lines[row]]?.[0]] ?? [];
  }
  textAt(row) {
    return this.partsAt(row).join("");
  }
  notesAt(row) {
    return this.notesByRow.get(row) ?? [];
  }

  // The first row of an op, and the first row that names a value, which is where it is defined.
  rowOfOp(op) {
    return this.#firstRows.ops.get(op);
  }
  rowOfValue(value) {
    return this.#firstRows.values.get(value);
  }
  hasValue(value) {
    return this.#firstRows.values.has(value);
  }

  nameOf(value) {
    const row = this.rowOfValue(value);
    return this.partsAt(row)[2 * this.valuesAt(row).indexOf(value) + 1];
  }

  #found;
  get #firstRows() {
    if (this.#found) return this.#found;
    const ops = new Map();
    const values = new Map();
    for (let row = this.lines.length - 1; row >= 0; row--) {
      if (this.has(row)) ops.set(this.opAt(row), row);
      for (const value of this.valuesAt(row)) values.set(value, row);
    }
    return (this.#found = { ops, values });
  }
}

const columnsOf = memoized((run) => ({
  full: run.stages.map((_, index) => new Column(run, run.grids.full, index)),
  compact: run.stages.map((_, index) => new Column(run, run.grids.compact, index)),
}));

const unindented = (text) => text.replace(/^ +/gm, "");

// Returns what happened on a row between two columns: added, removed, moved, edited, or "".
function changeAt(before, after, row) {
  if (before.lines[row] === after.lines[row]) return "";
  if (before.has(row) && after.has(row)) {
    const [old, now] = [before.textAt(row), after.textAt(row)];
    return old === now ? "" : unindented(old) === unindented(now) ? "moved" : "edited";
  }
  const [holder, other] = after.has(row) ? [after, before] : [before, after];
  if (rowMovedTo(holder, other, row) !== undefined) return "moved";
  return holder === after ? "added" : "removed";
}

// Returns where the other column has the op on this row, if that is somewhere else.
// An op also counts as moved if its result has become one of another op's results.
function rowMovedTo(holder, other, row) {
  const op = holder.opAt(row);
  const start = holder.rowOfOp(op);
  const hasResult = holder.partsAt(start)[0].trim() === "";
  const result = hasResult ? holder.valuesAt(start)[0] : undefined;
  const elsewhere = other.rowOfOp(op) ?? other.rowOfValue(result);
  return op === MODULE || elsewhere === start ? undefined : elsewhere;
}

// Returns, for each stage, how much its pass did.
const talliesOf = memoized((run) =>
  columnsOf(run).full.map((column, index, columns) => {
    const before = columns[Math.max(index - 1, 0)];
    const count = (kind) => column.notes.filter((note) => note.kind === kind).length;
    return {
      changedRows: column.lines.filter((_, row) => changeAt(before, column, row)).length,
      rewrites: count("rewrite"),
      declined: count("declined"),
      failed: count("error") > 0,
    };
  }),
);

// Returns a map from each value that a pass removed to what became of it.
const fatesOf = memoized((run) => {
  const fates = new Map();
  run.stages.forEach(({ fates: ofStage }, stage) => {
    for (const [value, rewrite, replacement, hosts] of ofStage) {
      fates.set(value, { value, stage, rewrite, replacement, hosts });
    }
  });
  return fates;
});

// Returns the value that stands for this one at a stage: itself, its replacement, or null.
function standIn(run, value, stage) {
  const fate = fatesOf(run).get(value);
  return fate && fate.stage <= stage ? standIn(run, fate.replacement, stage) : value;
}
