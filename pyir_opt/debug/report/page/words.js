// Finds the words in which an edited line differs from its other version, in linear time.

const WORD = /\w+<[^<>]*>|[\w.$#-]+| +|./gsu; // A simple type is one word.
const PUNCTUATION = /^[\s,:()[\]{}"]+$/;

// Returns each word of a line as {text}, or as {text, value} if it is a name.
function wordsAt(column, row) {
  const values = column.valuesAt(row);
  return column
    .partsAt(row)
    .flatMap((part, at) =>
      at % 2
        ? [{ text: part, value: values[(at - 1) / 2] }]
        : (part.match(WORD) ?? []).map((text) => ({ text })),
    );
}

// Between the common start and the common end, each of the other line's words excuses one of ours.
function differingWords(words, others) {
  const shortest = Math.min(words.length, others.length);
  let [head, tail] = [0, 0];
  while (head < shortest && words[head].text === others[head].text) head++;
  while (head + tail < shortest && words.at(-1 - tail).text === others.at(-1 - tail).text) tail++;
  const middle = (all) =>
    all.slice(head, all.length - tail).filter(({ text }) => !PUNCTUATION.test(text));
  const key = ({ text, value }) => `${text} ${value}`;
  const unclaimed = Map.groupBy(middle(others), key);
  const differing = middle(words).filter((word) => !unclaimed.get(key(word))?.pop());
  return withPunctuation(words, new Set(differing));
}

// Adds the punctuation between two marked words, so that they read as one change.
function withPunctuation(words, marked) {
  let between = null;
  for (const word of words) {
    if (PUNCTUATION.test(word.text)) {
      between?.push(word);
    } else if (marked.has(word)) {
      between?.forEach((one) => marked.add(one));
      between = [];
    } else {
      between = null;
    }
  }
  return marked;
}
