// Building elements. Text only ever enters the page as a text node.

const byId = (id) => document.getElementById(id);
const thousands = new Intl.NumberFormat("en").format;
const plural = (count, noun) => `${thousands(count)} ${noun}${count === 1 ? "" : "s"}`;
const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);
const dotted = (...facts) => facts.flat().filter(Boolean).join(" · ");
const clipped = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);

const FOLD_CHARACTERS = 1200;
const FOLD_LINES = 12;

/** `spec` is a tag and its classes, as in "p.quiet". Children that are empty or false are left out. */
function element(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== null && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

function button(label, click, attributes) {
  return element("button", { type: "button", click, ...attributes }, label);
}

/** Its content is built when it is first opened, which keeps a long conversation cheap. */
function disclosure(summary, build, open = false) {
  const node = element("details", { open }, element("summary", null, summary));
  const fill = () => node.append(element("div", null, build()));
  if (open) fill();
  else node.addEventListener("toggle", fill, { once: true });
  return node;
}

function highlighted(text) {
  const pattern = searchPattern();
  if (!pattern) return text;
  return text.split(pattern).map((piece, position) => (position % 2 ? element("mark", null, piece) : piece));
}

/** Long text shows its start and a button for the rest, unless the rest holds what was searched for. */
function folded(spec, text) {
  const start = text.slice(0, FOLD_CHARACTERS).split("\n").slice(0, FOLD_LINES).join("\n");
  const whole = () => element(spec, null, highlighted(text));
  if (text.length - start.length < 80 || searchPattern()?.test(text.slice(start.length))) return whole();
  const unfold = () => {
    const node = whole();
    node.tabIndex = -1;
    box.replaceWith(node);
    node.focus({ preventScroll: true });
  };
  const more = button(`Show all ${thousands(text.length)} characters`, unfold);
  const box = element("div.long", null, element(spec, null, highlighted(start), "…"), more);
  return box;
}

function testName(id) {
  const split = id.indexOf("::") + 2;
  return split < 2 ? id : [element("span.file", null, id.slice(0, split)), element("wbr"), id.slice(split)];
}
