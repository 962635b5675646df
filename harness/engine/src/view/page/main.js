// Where the documents come from, and which screen the address asks for.

const POLL_MILLISECONDS = 2000;
/** @param {string} id */
const embedded = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");
/** @type {Overview | null} */
const savedRun = embedded("run");
const isServed = savedRun === null;
/** @type {Record<string, Trial> | undefined} */
let savedTrials;
const [crumbs, alarm, main] = [h("nav.crumbs", { "aria-label": "Where you are" }), h("p.warning", { role: "alert", hidden: true }), h("main", { tabindex: "-1" })];
/** Counts the draws, so that a slow one does not replace a later one. */
let draws = 0;

/** @template T @param {{ask: string} & Record<string, unknown>} request @returns {Promise<T>} */
async function ask(request) {
  if (!isServed) {
    if (request.ask === "run") return /** @type {T} */ (savedRun);
    if (document.readyState === "loading") await new Promise((done) => document.addEventListener("DOMContentLoaded", done));
    savedTrials ??= embedded("trials");
    return /** @type {T} */ (savedTrials?.[String(request.trial)]);
  }
  const body = JSON.stringify(request);
  const options = { method: "POST", headers: { "content-type": "application/json" }, body, keepalive: request.ask === "note" && body.length < 15_000 };
  const response = await fetch("api", options).catch(() => Promise.reject(new Error("testbay has stopped, so nothing more is saved. Start `testbay view` again.")));
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** @param {unknown} error */
function complain(error) {
  alarm.replaceChildren(sentence(error instanceof Error ? error.message : String(error), "span"));
  alarm.hidden = false;
}

/** @returns {Record<string, string>} */
function place() {
  return { run: savedRun?.run_id ?? embedded("first"), ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

/** @param {Record<string, string>} parts */
function address(parts) {
  return `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;
}

/** @param {Record<string, string>} parts */
function changed(parts) {
  return address({ ...place(), ...parts });
}

/** On a screen that is not new, the focus and the scroll position stay. @param {Child[]} content @param {boolean} isNew */
function show(content, isNew) {
  const focusable = () => [...main.querySelectorAll("a, summary, button")];
  const opened = [...main.querySelectorAll("details[open] > summary")].map((summary) => summary.textContent);
  const focused = focusable().indexOf(/** @type {Element} */ (document.activeElement));
  main.replaceChildren(h("div", {}, content));
  if (isNew) {
    main.focus();
    scrollTo(0, 0);
    return;
  }
  for (const summary of main.querySelectorAll(":not(.chooser) > details > summary")) if (opened.includes(summary.textContent)) summary.parentElement?.setAttribute("open", "");
  /** @type {HTMLElement | undefined} */ (focusable()[focused])?.focus({ preventScroll: true });
}

/** @param {boolean} isNew */
async function draw(isNew) {
  const [own, here] = [++draws, place()];
  const present = (/** @type {Child[]} */ content) => own === draws && show(content, isNew);
  const up = h("a", { href: changed({ case: "", repetition: "", review: "", pair: "" }), "aria-keyshortcuts": "Escape" }, here.run);
  crumbs.replaceChildren(h("b", {}, "testbay"), isServed ? h("a", { href: address({ runs: "all" }) }, "Runs") : "", here.runs ? "" : up);
  document.title = `testbay: ${here.runs ? "runs" : (here.case ?? here.run)}`;
  alarm.hidden = true;
  if (isServed && here.runs) return present(await runsScreen());
  if (isServed && here.review) return present(await reviewScreen(here.run));
  /** @type {Overview} */
  let run = await ask({ ask: "run", run: here.run, quickly: true });
  present(await (here.case ? caseScreen(run) : runScreen(run)));
  // The first answer may have been the kept overview, which can be out of date.
  while (isServed && own === draws) {
    /** @type {Overview} */
    const now = await ask({ ask: "run", run: here.run });
    // Someone may be typing in a case that is on the screen.
    const isStale = here.case ? !run.partial && JSON.stringify(now.cases) !== JSON.stringify(run.cases) : JSON.stringify(now) !== JSON.stringify(run);
    [run, isNew] = [now, false];
    if (isStale) present(await (here.case ? caseScreen(run) : runScreen(run)));
    if (!run.partial || here.case) return;
    await new Promise((done) => setTimeout(done, POLL_MILLISECONDS));
  }
}

document.body.append(crumbs, alarm, main);
window.addEventListener("unhandledrejection", (event) => complain(event.reason));
window.addEventListener("hashchange", ({ oldURL }) => {
  const before = new URLSearchParams(new URL(oldURL).hash.slice(1));
  draw(["runs", "case", "review"].some((key) => (before.get(key) ?? undefined) !== place()[key]));
});
document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLTextAreaElement || event.target instanceof HTMLInputElement;
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  /** @type {HTMLElement | null} */ (document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`))?.click();
});
draw(true);
