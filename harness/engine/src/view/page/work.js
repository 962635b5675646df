// One trial: the agent's replies, files and transcript, and the verdicts on them.

/** @param {MadeFile} file */
function bytesOf(file) {
  return Uint8Array.from(atob(file.data ?? ""), (letter) => letter.charCodeAt(0));
}

/**
 * A web page in a frame that runs no script, has no origin and inherits a policy that allows no request.
 * @param {MadeFile} file
 * @param {MadeFile[]} others Its styles and pictures are taken from these.
 */
function frame(file, others) {
  const text = (/** @type {MadeFile} */ own) => new TextDecoder().decode(bytesOf(own));
  const page = new DOMParser().parseFromString(text(file), "text/html");
  const named = (/** @type {string | null} */ address) => {
    const base = `file:///${encodeURI(file.path)}`;
    return others.find((other) => other.data && URL.parse(address ?? "", base)?.href === `file:///${encodeURI(other.path)}`);
  };
  for (const link of page.querySelectorAll("link[rel=stylesheet]")) {
    const sheet = named(link.getAttribute("href"));
    if (sheet) link.replaceWith(Object.assign(page.createElement("style"), { textContent: text(sheet) }));
  }
  for (const image of page.querySelectorAll("img")) {
    const picture = named(image.getAttribute("src"));
    if (picture?.image) image.src = `data:${picture.image};base64,${picture.data}`;
  }
  // These elements can make a browser preconnect, which a content security policy does not stop.
  for (const element of page.querySelectorAll("link, iframe, frame, object, embed, meta[http-equiv], base")) element.remove();
  for (const element of page.querySelectorAll("a, area, form")) for (const name of ["href", "xlink:href", "action"]) element.removeAttribute(name);
  const srcdoc = `<!doctype html>${page.documentElement.outerHTML.replace(/<(?=link|i?frame)/gi, "&lt;")}`;
  const caveat = page.scripts.length > 0 && h("p.quiet", {}, "Its scripts are not run here.");
  return h("div", {}, h("iframe", { sandbox: "", srcdoc, title: file.path }), caveat);
}

/** @param {MadeFile} file */
function download(file) {
  const href = URL.createObjectURL(new Blob([bytesOf(file)], { type: "application/octet-stream" }));
  h("a", { href, download: file.path.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The first way to show a file is open, and the others are folded. @param {MadeFile} file @param {MadeFile[]} others */
function fileContent(file, others) {
  const { pages, tables, text } = file;
  const picture = (/** @type {string} */ src, /** @type {string} */ alt) => h("img", { src, alt });
  const allPages = () => h("div.pages", { tabindex: "0" }, pages?.first.map((src, index) => picture(src, `Page ${index + 1}`)), pages && pages.total > pages.first.length && `${pages.total} pages in all.`);
  const sheet = (/** @type {[string, string[][]]} */ [title, rows]) => h("div.sheet", {}, title && h("h4", {}, title), table(rows[0] ?? [], rows.slice(1)));
  /** @type {[string, unknown, () => Child | Child[]][]} */
  const ways = [
    ["Changes", file.diff && !file.is_page && !file.image, () => diff(file.diff ?? "")],
    ["Picture", file.image && file.data, () => picture(`data:${file.image};base64,${file.data}`, file.path)],
    ["Page", file.is_page && file.data, () => frame(file, others)],
    ["Cells", tables, () => tables?.map(sheet)],
    [file.is_page ? "As the judge saw it" : "Pages", pages, allPages],
    ["Text", file.markdown, () => markdown(file.markdown ?? [])],
    ["Text", text, () => folded(text ?? "", 30)],
  ];
  const [first, ...rest] = ways.filter(([, has]) => has);
  const isLeftOut = file.data === undefined && file.action !== "removed" && !file.diff;
  const problem = file.problem ?? (isLeftOut && "It is too large to hold here, or its workspace was not kept.");
  return [problem && h("p.quiet", {}, problem), h("div", {}, first?.[2]()), ...rest.map(([title, , content]) => fold(title, content))];
}

/** @param {Work} work */
function made({ messages, files }) {
  const file = (/** @type {MadeFile} */ own, /** @type {number} */ index) => {
    const size = own.size === null ? "" : `, ${own.size < 1000 ? `${own.size} bytes` : `${Math.round(own.size / 1000)} kB`}`;
    const button = own.data !== undefined && h("button", { click: () => download(own), "aria-label": `Download ${own.path}` }, "Download");
    const title = [h("b", {}, own.path), h("span.quiet", {}, ` ${own.action}${size}`)];
    return h("div.file", {}, fold(title, () => fileContent(own, files.shown), index < 6), button);
  };
  const message = (/** @type {Markdown} */ tokens, /** @type {number} */ index) => h(index % 2 ? "div.user" : "div", {}, tokens.length ? markdown(tokens) : h("p.quiet", {}, "No reply."));
  return [
    h("div", {}, h("h3", {}, "Reply"), messages.map(message)),
    h("div", {}, files.shown.length > 0 && h("h3", {}, "Files"), files.shown.map(file), files.more > 0 && h("p.quiet", {}, `And ${files.more} more.`)),
  ];
}

/** A call's input with its texts as they were typed, and not as JSON. @param {string} text */
function call(text) {
  const [, name, input = "", output = ""] = text.match(/^(\S*) ?(.*)\n?([\s\S]*)$/) ?? [];
  let lines = input;
  try {
    const line = (/** @type {[string, unknown]} */ [key, value]) => (key === "command" ? "$ " : `${key}: `) + (typeof value === "string" ? value : JSON.stringify(value));
    if (input.startsWith("{")) lines = Object.entries(JSON.parse(input)).map(line).join("\n");
  } catch {
    // It was cut short, and is shown as it is.
  }
  // Parsing has undone the escapes that kept these from reordering the text.
  const shown = lines.replace(/[^\P{Cc}\n\t]|\p{Bidi_Control}/gu, (mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`);
  return h("div", {}, h("b", {}, name), folded(`${shown}\n${output}`));
}

/** @param {Trial["transcript"]} entries */
function conversation(entries) {
  const entry = (/** @type {Trial["transcript"][0]} */ { label, text = "", markdown: tokens }) => {
    const content = tokens ? markdown(tokens) : label === "Tool call" || label === "Stand-in" ? call(text) : folded(text, label === "User" ? 12 : 6);
    return h(`li.${{ User: "user", Error: "failed" }[label] ?? ""}`, {}, h("span.quiet", {}, label), content);
  };
  return h("ol.conversation", {}, entries.map(entry));
}

/** @param {Check} check @param {(passed: boolean | null) => void} [save] */
function assertion(check, save) {
  const verdict = check.person ?? (check.unseen ? null : check.passed);
  const [tone, mark] = verdict === null ? ["error", "?"] : verdict ? ["passed", "✓"] : ["failed", "✗"];
  /** @type {[string, boolean][]} */
  const choices = check.judge === "unseen" ? [["Passes", true], ["Fails", false]] : [["Agree", check.passed], ["Disagree", !check.passed]];
  const button = (/** @type {[string, boolean]} */ [label, passed]) =>
    h("button", { "aria-pressed": String(check.person === passed), click: () => save?.(check.person === passed ? null : passed) }, label);
  const evidence = check.text && (check.judge ? h("p.quiet", {}, check.text) : folded(check.text, 6));
  const review = check.judge && save && h("div.choices", { role: "group", "aria-label": "Your verdict" }, choices.map(button));
  return h("li", {}, h(`b.${tone}`, { role: "img", "aria-label": tone }, mark), h("div", {}, check.label, evidence, review));
}

/** One arm's column. Saving a verdict redraws only the verdicts. @param {string} run @param {string} key @param {string} label */
async function trialColumn(run, key, label) {
  const about = { run, trial: key };
  const [heading, verdicts] = [h("header"), h("div")];
  const draw = (/** @type {Trial} */ trial) => {
    const save = (/** @type {number} */ check) => async (/** @type {boolean | null} */ passed) => {
      await ask({ ask: "verdict", ...about, check, passed });
      const focused = [...verdicts.querySelectorAll("button")].indexOf(/** @type {HTMLButtonElement} */ (document.activeElement));
      draw(await ask({ ask: "trial", ...about }));
      verdicts.querySelectorAll("button")[focused]?.focus();
    };
    heading.replaceChildren(h("h2", {}, label, " ", pill(trial.status)), h("p.quiet", {}, trial.facts.join(" · ")));
    const checks = trial.checks.map((check, index) => assertion(check, isServed ? save(index) : undefined));
    verdicts.replaceChildren(h("div", {}, trial.reason && trial.status !== "ungraded" && sentence(trial.reason, "p.warning"), h("ul.checks", {}, checks)));
  };
  /** @type {Trial} */
  const trial = await ask({ ask: "trial", ...about });
  draw(trial);
  const note = isServed ? noteField(trial.note ?? "", (text) => ask({ ask: "note", ...about, text })) : trial.note && h("p.user", {}, `Note: ${trial.note}`);
  const transcript = fold(h("b", {}, "Transcript"), () => conversation(trial.transcript));
  return { prompt: trial.prompt, column: h("section", {}, heading, verdicts, made(trial), h("div", {}, note, transcript)) };
}

/** Saves as it is typed, one request at a time. @param {string} text @param {(text: string) => Promise<unknown>} save */
function noteField(text, save) {
  const field = /** @type {HTMLTextAreaElement} */ (h("textarea", { rows: "2", "aria-label": "Note", placeholder: "A note: what should the skill do differently?" }, text));
  const status = h("span.quiet", { role: "status" });
  let [saved, timer, queue] = [text, 0, Promise.resolve()];
  const send = async () => {
    const value = field.value;
    if (value !== saved) await save(value);
    [saved, status.textContent] = [value, value === field.value ? "Saved." : ""];
  };
  const flush = () => {
    queue = queue.then(send).catch(complain);
  };
  field.addEventListener("input", () => {
    status.textContent = "";
    clearTimeout(timer);
    timer = window.setTimeout(flush, 400);
  });
  field.addEventListener("change", flush);
  window.addEventListener("pagehide", () => field.isConnected && field.value !== saved && save(field.value));
  return h("div.note", {}, field, status);
}
