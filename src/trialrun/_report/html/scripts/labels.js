// People's labels: kept in the browser as they are made, and written out as the file that `calibrate` reads.
//
// A label is {passed, note, saved, run}. `passed` is the person's own answer to the criterion, or null, so it stays true
// when a later run's judge says otherwise. `saved` is the [passed, note] that last went into a file, and `run` names the
// report in which it was last changed. Each label has a storage key of its own, so that two tabs cannot overwrite each
// other's work.

const LABEL_PREFIX = "trialrun.label.";
const LABELS_FILE = "labels.jsonl";
const NO_LABEL = { passed: null, note: "", saved: [null, ""] };
const storedLabels = new Map();
// Those that the browser refused to keep. They last only as long as the page.
const unstoredLabels = new Map();
let isStorageRefused = false;

const labelOf = (card) => unstoredLabels.get(card.key) ?? storedLabels.get(card.key) ?? NO_LABEL;
const isBlankLabel = ({ passed, note }) => passed === null && !note.trim();
const isUnsaved = ({ passed, note, saved }) => passed !== saved[0] || note.trim() !== saved[1];

function readLabel(key) {
  try {
    const label = JSON.parse(localStorage.getItem(LABEL_PREFIX + key));
    const isWhole = [true, false, null].includes(label?.passed) && typeof label.note === "string" && label.saved?.length;
    if (isWhole) storedLabels.set(key, label);
    else storedLabels.delete(key);
  } catch {
    // It is damaged, or storage is refused, which readLabels() reports.
  }
}

function readLabels() {
  storedLabels.clear();
  try {
    for (const name of Object.keys(localStorage)) if (name.startsWith(LABEL_PREFIX)) readLabel(name.slice(LABEL_PREFIX.length));
  } catch {
    isStorageRefused = true;
  }
}

function changeLabel(card, changes) {
  // Another tab may have changed its other field a moment ago.
  readLabel(card.key);
  const label = { ...labelOf(card), ...changes };
  try {
    if (isBlankLabel(label) && !isUnsaved(label) && !label.note) localStorage.removeItem(LABEL_PREFIX + card.key);
    else localStorage.setItem(LABEL_PREFIX + card.key, JSON.stringify(label));
    storedLabels.set(card.key, label);
    unstoredLabels.delete(card.key);
  } catch {
    unstoredLabels.set(card.key, label);
  }
}

/** `onChange` is called when another tab changes a label. */
function watchLabels(onChange) {
  readLabels();
  addEventListener("storage", ({ key }) => {
    if (key === null) readLabels();
    else if (key.startsWith(LABEL_PREFIX)) readLabel(key.slice(LABEL_PREFIX.length));
    else return;
    onChange();
  });
  addEventListener("beforeunload", (event) => [...unstoredLabels.values()].some(isUnsaved) && event.preventDefault());
}

/** Fields that are undefined are left out. docs/reference/judges.md describes each. */
function labelRow(card, topic, run) {
  const { passed, note } = labelOf(card);
  const { text = null, other, context, expected } = { ...card, ...JSON.parse(card.exact ?? "{}") };
  return {
    criterion: JSON.parse(topic.criterion),
    text,
    passed,
    context,
    expected,
    other_text: other,
    note: note.trim(),
    cannot_calibrate: card.cannot ?? (passed === null ? "It has a note, but was not marked." : undefined),
    question: card.question,
    judge_passed: topic.check ? card.passed : undefined,
    judge_reason: card.reason,
    test: card.test,
    trial: card.trial,
    run,
  };
}

/** Some readers would end a line at U+2028, and an editor would reorder what follows a bidi control. */
function jsonLine(row) {
  return `${JSON.stringify(row).replace(/[\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, jsonEscape)}\n`;
}

/** The file holds every label of this report, so a later one replaces an earlier. */
function saveLabels({ cards, topics, run }) {
  readLabels();
  const saved = cards.filter((card) => !isBlankLabel(labelOf(card)));
  if (!saved.length) return { saved };
  const file = saved.map((card) => jsonLine(labelRow(card, topics[card.topic], run))).join("");
  const href = URL.createObjectURL(new Blob([file], { type: "application/jsonl" }));
  element("a", { href, download: LABELS_FILE }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  for (const card of cards) {
    const label = labelOf(card);
    if (isUnsaved(label)) changeLabel(card, { saved: [label.passed, label.note.trim()] });
  }
  return { saved, file };
}
