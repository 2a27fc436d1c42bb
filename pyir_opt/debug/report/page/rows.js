// Decides which rows the view shows, and where "next" and "previous" stop. It draws nothing.

const CONTEXT_ROWS = 2;

const noteText = (note) => [note.rule, note.outcome, note.text].join(" ");
const isSearching = () => view.filter !== "" || view.declined;
const matchesFilter = (text) => text.toLowerCase().includes(view.filter.toLowerCase());

// The first of several columns is there to be compared with, so its own pass is not told.
const tellsItsPass = (column) => view.columns.length === 1 || column.index !== view.columns[0];

function isNoteWanted(note) {
  if (view.declined) return note.kind === "declined";
  return view.remarks || note.kind === "error";
}

const shownNotesAt = (column, row) =>
  tellsItsPass(column) ? column.notesAt(row).filter(isNoteWanted) : [];

function isNoteFound(note) {
  const isOpFound = view.declined && matchesFilter(note.column.textAt(note.row));
  return isNoteWanted(note) && (isOpFound || matchesFilter(noteText(note)));
}

const isLineFound = (column, row) =>
  !view.declined && column.has(row) && matchesFilter(column.textAt(row));

const isChangedRow = (columns, row) =>
  columns.some((column, at) => at > 0 && changeAt(columns[at - 1], column, row));

// Returns the rows to show, in order. A string among them says how many were left out there.
function chooseRows() {
  const columns = shownColumns();
  const hasNotes = (row) => columns.some((column) => shownNotesAt(column, row).length);
  const rows = [...columns[0].lines.keys()].filter(
    (row) => columns.some((column) => column.has(row)) || hasNotes(row),
  );
  const isNotable = view.changes && rows.map((row) => isChangedRow(columns, row) || hasNotes(row));
  const isNearChange = (at) =>
    isNotable.slice(Math.max(at - CONTEXT_ROWS, 0), at + CONTEXT_ROWS + 1).includes(true);
  const isKept = (row, at) =>
    (!view.changes || isNearChange(at)) && (!isSearching() || matchesAt(columns, row).length > 0);
  return isSearching() ? rows.filter(isKept) : withGaps(rows, isKept);
}

function withGaps(rows, isKept) {
  const kept = [];
  let skipped = 0;
  const endGap = () => {
    if (skipped) kept.push(`⋯ ${counted(skipped, "unchanged row")}`);
    skipped = 0;
  };
  rows.forEach((row, at) => {
    if (isKept(row, at)) {
      endGap();
      kept.push(row);
    } else {
      skipped++;
    }
  });
  endGap();
  return kept;
}

function counted(count, noun, plural = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
}

// A stop is a note, or else a line: {column, row}.

// A line that matches is one stop, however many columns have it.
function matchesAt(columns, row) {
  const notes = columns.flatMap((column) => shownNotesAt(column, row).filter(isNoteFound));
  const column = columns.findLast((one) => isLineFound(one, row));
  return notes.length || !column ? notes : [{ column, row }];
}

function mentionsAt(columns, row) {
  const column = columns.findLast((one) =>
    one.valuesAt(row).includes(standIn(currentRun(), view.value, one.index)),
  );
  return column ? [{ column, row }] : [];
}

// A pass that recorded no rewrites gets a stop at the start of each run of changed rows.
function rewritesAt(columns, row, rowAbove) {
  const tallies = talliesOf(currentRun());
  return columns.filter(tellsItsPass).flatMap((column) => {
    const notes = column.notesAt(row).filter(({ rule, kind }) => rule || kind === "error");
    const before = columns[columns.indexOf(column) - 1];
    const isChanged = (one) => typeof one === "number" && changeAt(before, column, one);
    const { rewrites, changedRows } = tallies[column.index];
    const startsRun = before && changedRows && !rewrites && isChanged(row) && !isChanged(rowAbove);
    return startsRun && !notes.length ? [{ column, row }] : notes;
  });
}

// Returns the stops on these rows, from top to bottom, and the singular and plural of what they are.
function chooseStops(rows) {
  const columns = shownColumns();
  const all = (stopsAt) =>
    rows.flatMap((row, at) => (typeof row === "number" ? stopsAt(columns, row, rows[at - 1]) : []));
  if (view.value !== null) return { stops: all(mentionsAt), nouns: ["mention"] };
  if (view.declined) return { stops: all(matchesAt), nouns: ["declined", "declined"] };
  if (view.filter) return { stops: all(matchesAt), nouns: ["match", "matches"] };
  const stops = all(rewritesAt);
  const areAll = (kind) => stops.every((stop) => stop.kind === kind);
  return { stops, nouns: [["rewrite", "error"].find(areAll) ?? "change"] };
}

// Returns how many matches there would be in a column that is not shown, or whose notes are not.
function hiddenMatches(column) {
  const isShown = view.columns.includes(column.index);
  const notes = isShown && tellsItsPass(column) ? [] : column.notes.filter(isNoteFound);
  const before = allColumns()[column.index - 1];
  const isNew = (row) => column.lines[row] !== before?.lines[row];
  const isHidden = (row) => !shownColumns().some((one) => isLineFound(one, row));
  const lines = column.lines.filter(
    (_, row) => isNew(row) && isLineFound(column, row) && isHidden(row),
  );
  return notes.length + lines.length;
}
