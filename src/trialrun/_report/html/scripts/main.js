// Wiring: every change of state goes through draw().

let drawn = {};

function draw() {
  const before = drawn;
  drawn = state;
  if (state.show !== before.show || state.q !== before.q) drawGrid();
  drawTrial();
  // After stepping through tests in the panel, the keyboard carries on from the last one.
  if (before.test && !state.test && document.activeElement.closest(".cell")) {
    const cell = [...byId("grid").querySelectorAll(".cell")].find((each) => each.dataset.test === before.test);
    if (!cell?.contains(document.activeElement)) focusCell(cell);
  }
}

/** A link in the page changes only its own part of the state, so the filter survives opening a trial. */
function followLink(event) {
  const fragment = event.target.closest("a")?.getAttribute("href");
  if (!fragment || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const wanted = readFragment(fragment);
  if (wanted.test) return go({ test: wanted.test, trial: wanted.trial });
  const named = byId(fragment.slice(1));
  if (!named || named.id === "tests") go(wanted);
  const target = named ?? byId("tests");
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

document.addEventListener("click", followLink);
document.addEventListener("keydown", onKey);
addEventListener("hashchange", () => {
  state = readFragment(location.hash);
  draw();
});
byId("theme").addEventListener("click", switchTheme);
byId("search").addEventListener("input", (event) => go({ q: event.target.value }));
for (const filter of byId("filters").children) filter.addEventListener("click", () => go({ show: filter.value }));
panel.addEventListener("cancel", (event) => {
  event.preventDefault();
  closeTrial();
});
// Only the backdrop is the dialog itself. A press, since selecting text can end in a click out there.
panel.addEventListener("mousedown", (event) => event.target === panel && closeTrial());

document.documentElement.classList.add("ready");
draw();
if (isNarrowed() && !state.test) byId("tests").scrollIntoView();
