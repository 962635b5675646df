// Building elements. Text only ever becomes a text node, so nothing that an agent wrote is parsed as HTML.
// The page's scripts are joined into one, and share their names.

/**
 * @param {string} name A tag's name, with a dot before each class.
 * @param {Attributes} [attributes]
 * @param {...(Child | Child[])} children
 */
function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else if (value !== undefined && value !== false) element.setAttribute(key, String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/** @param {Child[]} header @param {Child[][]} rows */
function table(header, rows) {
  const head = h("thead", {}, h("tr", {}, header.map((cell) => h("th", { scope: "col" }, cell))));
  const body = h("tbody", {}, rows.map((row) => h("tr", {}, row.map((cell) => h("td", {}, cell)))));
  return h("div.wide", {}, h("table", {}, head, body));
}

/** @param {Child[]} header @param {Child[][]} rows */
function withoutEmptyColumns(header, rows) {
  const isKept = (/** @type {Child} */ _, /** @type {number} */ column) => rows.some((row) => row[column]);
  return table(header.filter(isKept), rows.map((row) => row.filter(isKept)));
}

/** Its content is built only once it is open. @param {Child | Child[]} summary @param {() => Child | Child[]} content */
function fold(summary, content, isOpen = false) {
  const details = h("details", { open: isOpen }, h("summary", {}, summary));
  const fill = () => details.children.length === 1 && details.append(h("div", {}, content()));
  if (isOpen) fill();
  details.addEventListener("toggle", fill);
  return details;
}

/** @param {string} text */
function folded(text, most = 12) {
  const lines = text.trimEnd().split("\n");
  const start = lines.slice(0, most).join("\n").slice(0, 150 * most);
  const block = h("pre", {}, start);
  if (start.length === text.trimEnd().length) return block;
  const click = (/** @type {Event} */ event) => {
    block.textContent = text;
    /** @type {Element} */ (event.target).remove();
  };
  return h("div", {}, block, h("button.more", { click }, lines.length > most ? `Show all ${lines.length} lines` : "Show all"));
}

/** @param {Markdown} tokens */
function markdown(tokens) {
  const open = [h("div.prose")];
  for (const token of tokens) {
    // A browser would overflow its stack on elements that are nested without end.
    const parent = open[Math.min(open.length - 1, 40)];
    if (typeof token === "string") parent.append(token);
    else if (token.length === 0) open.pop();
    else open.push(parent.appendChild(h(token[0], token[0] === "ol" ? { start: token[1] } : { title: token[1] })));
  }
  return open[0];
}

/** @param {string} text */
function diff(text) {
  const tone = (/** @type {string} */ line) => ({ "+": "passed", "-": "failed", "@": "quiet" })[line[0]] ?? "";
  return h("pre.diff", {}, text.trimEnd().split("\n").map((line) => h(`span.${tone(line)}`, {}, `${line}\n`)));
}

/** A sentence of testbay's, with its commands in backticks. @param {string} text */
function sentence(text, name = "p") {
  return h(name, {}, text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part)));
}

/** @param {string} status */
function pill(status) {
  return h(`span.pill.${status}`, {}, status);
}

/** @param {number | null} cost */
function dollars(cost) {
  return cost === null ? "" : `$${cost.toFixed(2)}`;
}

/** A difference and its interval, on an axis from -100 to +100 points. @param {Effect} effect @param {string} tone */
function interval({ difference, interval: [low, high] }, tone) {
  if (difference === null) return "";
  const points = (/** @type {number} */ value) => `${Math.round(100 * value) > 0 ? "+" : ""}${Math.round(100 * value)}`;
  const at = (/** @type {number} */ value) => `${50 + 50 * value}%`;
  const range = h("i", { style: `left: ${at(low)}; width: ${50 * (high - low)}%` });
  const plot = h(`span.plot.${tone}`, { "aria-hidden": "true" }, range, h("b", { style: `left: ${at(difference)}` }));
  return h("span.effect", {}, plot, h("span", {}, h("b", {}, points(difference)), h("span.quiet", {}, ` (${points(low)} to ${points(high)})`)));
}
