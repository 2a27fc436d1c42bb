// The count beside "next", and the line at the bottom that tells of the value, search or stop.

const HINT = "Click a value to follow it through the passes. Press ? for the keys.";
const MOST_LINKS = 8;

function drawStatus() {
  const total = counted(grid.stops.length, ...grid.nouns);
  byId("count").value = currentStop() ? `${view.stop} of ${total}` : total;
  const told =
    view.value !== null ? tellValue(view.value) : isSearching() ? tellSearch() : tellStop();
  byId("status").replaceChildren(...told);
}

const joined = (items, separator) =>
  items.flatMap((item, at) => [at ? separator : "", item]).flat();

function tellStop() {
  const stop = currentStop() ?? grid.stops.find(({ kind }) => kind === "error");
  if (stop?.kind === "error") return [element("span", "failed", stop.text)];
  if (!stop?.rule) return [element("span", "faint", HINT)];
  const earlier = talliesOf(currentRun()).slice(0, stop.column.index);
  const number = earlier.reduce((sum, { rewrites }) => sum + rewrites, stop.number + 1);
  const when = stop.kind === "repair" ? "A repair after" : `Rewrite ${number} of the pipeline, in`;
  return [`${when} ${stop.column.stage.title}: `, ...describeNote(stop)];
}

function tellSearch() {
  const elsewhere = allColumns().flatMap((column) => {
    const count = hiddenMatches(column);
    const text = `${count.toLocaleString("en")} in ${column.stage.title}`;
    return count ? [link(text, () => showPass(column.index))] : [];
  });
  const { length } = grid.stops;
  const nothing = view.filter ? `Nothing matches “${view.filter}”` : "Nothing was declined";
  const found = length ? counted(length, ...grid.nouns) : nothing;
  const lead = `${found} in these columns, ${length ? "and" : "but"} `;
  if (elsewhere.length) return [lead, ...joined(elsewhere, ", "), "."];
  return [`${found}.`];
}

// Tells a value's life: one clause for each pass that did something to it.
function tellValue(value) {
  const columns = columnsOf(currentRun()).full;
  const name = nameOf(value);
  if (!name) return ["This run has no such value."];
  const clauses = columns.flatMap((column) => {
    const events = eventsOf(value, columns[column.index - 1], column);
    const pass = link(column.stage.title, () => showPass(column.index, value));
    return events.length ? [[pass, ": ", ...joined(events, ", ")]] : [];
  });
  if (columns.at(-1).hasValue(value)) clauses.push("still there at the end");
  return [element("b", "chosen", name), " ", ...joined(clauses, "  ·  ")];
}

function nameOf(value) {
  const columns = columnsOf(currentRun()).full;
  const candidates = [...view.columns.map((index) => columns[index]), ...columns];
  return candidates.find((column) => column.hasValue(value))?.nameOf(value);
}

function eventsOf(value, before, after) {
  const fates = fatesOf(currentRun());
  if (fates.get(value)?.stage === after.index) return [tellFate(fates.get(value), after)];
  if (!after.hasValue(value)) return [];
  const events = [];
  if (!before?.hasValue(value)) {
    events.push(before ? "made" : "defined");
  } else {
    const row = after.rowOfValue(value);
    const change = before.rowOfValue(value) === row ? changeAt(before, after, row) : "moved";
    if (change) events.push(change);
    if (before.nameOf(value) !== after.nameOf(value))
      events.push(`renamed to ${after.nameOf(value)}`);
  }
  const removed = after.stage.fates.map(([one]) => fates.get(one));
  const replaced = removed.filter((fate) => fate.replacement === value).map((fate) => fate.value);
  const absorbed = removed.filter((fate) => fate.hosts.includes(value)).map((fate) => fate.value);
  if (replaced.length) events.push(["took the place of ", ...linksTo(replaced, before)]);
  if (absorbed.length) events.push(["absorbed ", ...linksTo(absorbed, before)]);
  return events;
}

function tellFate({ rewrite, replacement, hosts }, column) {
  const note = column.notes[rewrite];
  const rule = note
    ? [" by ", link(note.rule, () => goToNote(note.column.index, note.number))]
    : [];
  if (replacement !== null) return ["replaced with ", ...linksTo([replacement], column), ...rule];
  if (hosts.length) return ["fused into ", ...linksTo(hosts, column), ...rule];
  return ["removed", ...rule, note?.outcome.includes("→") ? ` (${note.outcome})` : ""];
}

function linksTo(values, column) {
  // An op's syntax may leave out its body, and then no line names the values in it.
  const linkTo = (value) =>
    column.hasValue(value)
      ? link(column.nameOf(value), () => goToValue(value, column.index))
      : "an unprinted value";
  const links = values.slice(0, MOST_LINKS).map(linkTo);
  const rest = values.length - links.length;
  return [...joined(links, " "), rest ? ` and ${rest} more` : ""];
}
