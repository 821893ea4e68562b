// The filter, the search and the open trial live in the URL's fragment, so that any view can be linked to.

const DEFAULTS = { show: "all", q: "", test: "", trial: "" };
const FILTERS = ["all", "failed", "errored", "flaky", "changed"];
let state = readFragment(location.hash);

function readFragment(fragment) {
  const given = new URLSearchParams(fragment.slice(1));
  const read = Object.fromEntries(Object.entries(DEFAULTS).map(([key, value]) => [key, given.get(key) ?? value]));
  return FILTERS.includes(read.show) ? read : { ...read, show: "all" };
}

function fragmentWith(changes) {
  const entries = Object.entries({ ...state, ...changes }).filter(([key, value]) => value !== DEFAULTS[key]);
  return `#${new URLSearchParams(entries)}`;
}

/** Only opening and closing a trial add to the history, so that Back does not retrace every keystroke. */
function go(changes) {
  const fragment = fragmentWith(changes);
  const toggles = "test" in changes && !changes.test !== !state.test;
  state = readFragment(fragment);
  try {
    history[toggles ? "pushState" : "replaceState"](null, "", fragment);
  } catch {
    // A sandboxed frame, as some CI servers use, refuses this. The page works without it.
  }
  draw();
}

const placeOf = (test, trial) => ({ test: test.key, trial: trial ? String(trial.number) : "" });
const openTest = (test) => go(placeOf(test, firstToOpen(test)));
const closeTrial = () => go({ test: "", trial: "" });
