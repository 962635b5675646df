// The screens: the list of runs, a run, a case, and blind review.

const PAGE_ROWS = 100;
/** @type {Record<string, string>} */
const MARKS = { passed: "✓", failed: "✗", error: "!", ungraded: "·" };

/** @type {Record<string, (arms: string[][]) => boolean>} */
const FILTERS = {
  all: () => true,
  failures: (arms) => arms.flat().includes("failed"),
  differences: (arms) => {
    const scored = arms.map((arm) => arm.filter((status) => status === "passed" || status === "failed")).filter((arm) => arm.length);
    return new Set(scored.map((arm) => arm.filter((status) => status === "passed").length / arm.length)).size > 1;
  },
  unscored: (arms) => arms.flat().includes("error"),
};

/** @param {RunSummary} run */
function commitOf(run) {
  return (run.commit?.slice(0, 8) ?? "") + (run.has_uncommitted_edits ? " + edits" : "");
}

async function runsScreen() {
  /** @type {RunSummary[]} */
  const runs = await ask({ ask: "runs" });
  const points = runs.toReversed().flatMap((run) => run.skills.filter((row) => row.score !== null).map((row) => ({ ...row, run })));
  const trend = (/** @type {[string, typeof points]} */ [, all]) => {
    const bar = (/** @type {typeof points[0]} */ { run, skill, score, verdict }) => {
      const title = `${score?.toFixed(2)} at ${commitOf(run) || run.run_id}`;
      return h(`a.${verdict ?? ""}`, { href: address({ run: run.run_id, skill }), title, "aria-label": title }, h("i", { style: `height: ${100 * (score ?? 0)}%` }));
    };
    const last = all[all.length - 1];
    return [h("b", {}, last.skill), last.agent, h("span.trend", {}, all.map(bar)), last.score?.toFixed(2), h("code", {}, commitOf(last.run))];
  };
  const row = (/** @type {RunSummary} */ run) => [
    h("a", { href: address({ run: run.run_id }) }, run.run_id),
    run.partial ? "unfinished" : run.finished_at && new Date(run.finished_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    h("code", {}, commitOf(run)),
    h("span", {}, run.skills.slice(0, 3).map(({ skill, score, verdict }) => h(`span.pill.${verdict ?? ""}`, { title: verdict ?? undefined }, `${skill} ${score?.toFixed(2) ?? "-"}`)), run.skills.length > 3 && ` and ${run.skills.length - 3} more`),
    String(run.trials),
    dollars(run.cost_usd),
  ];
  const trends = [...Map.groupBy(points, (point) => `${point.skill}\n${point.agent}`)].sort(([a], [b]) => a.localeCompare(b));
  return [
    h("h1", {}, "Runs"),
    table(["run", "ended", "commit", "scores, worst first", "trials", "cost"], runs.map(row)),
    ...(trends.length ? [h("h2", {}, "Each skill's score over time"), table(["skill", "agent", "oldest first", "latest", "commit"], trends.map(trend))] : []),
  ];
}

/** @param {string} heading @param {SkillRow[]} rows */
function skillTable(heading, rows) {
  if (rows.length === 0) return null;
  const fraction = (/** @type {Fraction} */ { trials, of }) => (of ? `${trials}/${of}` : "");
  const hasSeveralArms = new Set(rows.map((row) => `${row.agent} ${row.baseline}`)).size > 1;
  const cells = rows.map((row) => [
    h("a", { href: changed({ skill: row.skill === place().skill ? "" : row.skill }), "aria-current": row.skill === place().skill }, h("b", {}, row.skill)),
    hasSeveralArms && [...new Set([row.agent, row.baseline ?? row.agent])].join(" against "),
    (row.baseline || row.verdict === "blocked") && pill(row.verdict),
    fraction(row.passed),
    fraction(row.baseline_passed),
    row.baseline && interval(row.pass_rate, row.verdict),
    fraction(row.used),
    row.unscored > 0 && String(row.unscored),
    dollars(row.cost_usd),
  ]);
  return withoutEmptyColumns([heading, "arms", "verdict", "passed", "baseline", "change in pass rate, in points", "used", "unscored", "cost"], cells);
}

/** @param {PreferenceRow[]} rows */
function preferenceTable(rows) {
  const tally = (/** @type {PreferenceRow["cases"][""]} */ { wins, losses, ties }) => `${wins} won, ${losses} lost, ${ties} tied`;
  const cells = rows.map((row) => [
    h("b", {}, row.skill ?? ""),
    new Set(rows.map((other) => `${other.agent} ${other.baseline}`)).size > 1 && `${row.agent} against ${row.baseline}`,
    row.by,
    pill(row.verdict),
    fold(tally(row), () => Object.entries(row.cases).map(([name, own]) => h("p", {}, `${name}: ${tally(own)}`))),
    interval(row, row.verdict),
  ]);
  return rows.length > 0 && withoutEmptyColumns(["preference for", "arms", "by", "verdict", "pairs", "lead, in points"], cells);
}

/** Baseline arms are left out when two runs are set side by side. @param {Overview} run @param {string} agent */
function isBaseline(run, agent) {
  // A scripted arm's label is its id and a suffix.
  const id = agent.replace(/ \(scripted\)$/, "");
  return run.skills.some((row) => row.baseline === id);
}

/** The cases that the filters leave, of this run and any that it is set beside. @param {Overview} run @returns {Promise<Grid>} */
async function gridOf(run) {
  const { against, skill, filter } = place();
  /** @type {Overview | undefined} */
  const other = against ? await ask({ ask: "run", run: against }) : undefined;
  let { cases } = run;
  let arms = run.agents.map((label) => ({ run: run.run_id, label }));
  if (other) {
    const isShown = (/** @type {string} */ agent) => other.agents.includes(agent) && !isBaseline(run, agent);
    const [shared, earlier] = [run.agents.filter(isShown), new Map(other.cases.map((own) => [own.name, own]))];
    const cells = (/** @type {Case} */ own) => shared.flatMap((agent) => [earlier.get(own.name)?.cells[other.agents.indexOf(agent)] ?? null, own.cells[run.agents.indexOf(agent)]]);
    cases = cases.map((own) => ({ ...own, cells: cells(own) }));
    arms = shared.flatMap((agent) => [{ run: other.run_id, label: `${agent}, other run` }, { run: run.run_id, label: `${agent}, this run` }]);
  }
  const ranks = new Map(run.skills.map((row, index) => /** @type {[string, number]} */ ([row.skill, index])).reverse());
  const rank = (/** @type {Case} */ own) => Math.min(run.skills.length, ...own.skills.map((name) => ranks.get(name) ?? Number.POSITIVE_INFINITY));
  const statuses = (/** @type {Case} */ own) => own.cells.map((cell) => cell?.trials.map((trial) => trial[1]) ?? []);
  const isKept = (/** @type {Case} */ own) => (!skill || own.skills.includes(skill)) && (FILTERS[filter] ?? FILTERS.all)(statuses(own));
  return { arms, cases: cases.filter(isKept).sort((a, b) => rank(a) - rank(b)) };
}

/** @param {Grid} grid */
function caseTable({ arms, cases }) {
  const { filter = "all", skill, rows = PAGE_ROWS } = place();
  const row = (/** @type {Case} */ own) => {
    const mark = (/** @type {number} */ arm) => (/** @type {Cell["trials"][0]} */ [repetition, status]) =>
      h(`a.${status}`, { href: changed({ case: own.name, repetition: String(repetition) }), tabindex: "-1", "aria-label": `${arms[arm].label}, repetition ${repetition}: ${status}` }, MARKS[status]);
    const name = h("span", {}, h("a", { href: changed({ case: own.name }) }, own.name), own.about && h("p.quiet", {}, own.about));
    const cell = (/** @type {Cell | null} */ all, /** @type {number} */ arm) => all && h("span.marks", {}, all.trials.slice(0, 20).map(mark(arm)), all.trials.length > 20 && ` of ${all.trials.length}`);
    return [name, ...own.cells.map(cell)];
  };
  const filters = Object.keys(FILTERS).map((name) => h("a", { href: changed({ filter: name }), "aria-current": name === filter }, name));
  return [
    h("div.bar", {}, h("h2", {}, skill ? `Cases of ${skill}` : "Cases"), skill && h("a", { href: changed({ skill: "" }) }, "Show every skill"), h("nav.tabs", { "aria-label": "Filter" }, filters)),
    cases.length ? table(["case", ...arms.map((arm) => arm.label)], cases.slice(0, Number(rows)).map(row)) : h("p.quiet", {}, "No case fits."),
    cases.length > Number(rows) && h("a", { href: changed({ rows: String(Number(rows) * 4) }) }, `Show more of the ${cases.length} cases`),
  ];
}

/** The other runs are read only when the list is wanted. @param {string} run */
function runChooser(run) {
  const choices = async () => {
    /** @type {RunSummary[]} */
    const runs = await ask({ ask: "runs" });
    const links = runs.filter((other) => other.run_id !== run).map((other) => h("a", { href: changed({ against: other.run_id }) }, `${other.run_id} ${commitOf(other)}`));
    menu.replaceChildren(...(links.length ? links : ["There is no other run."]));
  };
  const menu = h("div.menu", {}, "Reading the runs…");
  const content = () => {
    choices().catch(complain);
    return menu;
  };
  return place().against ? h("a.button", { href: changed({ against: "" }) }, "Stop comparing") : h("div.chooser", {}, fold("Set beside another run", content));
}

/** @param {Overview} run */
async function runScreen(run) {
  const { against } = place();
  /** @type {Comparison | undefined} */
  const across = against ? await ask({ ask: "comparison", run: run.run_id, against }) : undefined;
  const { warnings } = across ?? run;
  const review = isServed && run.pairs > 0 && h("a.button", { href: address({ run: run.run_id, review: "blind" }) }, "Blind review");
  const sheets = Object.entries(run.sheets).filter(([, rows]) => rows.length > 1);
  const diffs = across?.diffs?.map(([path, text]) => h("div.file", {}, fold(h("b", {}, path), () => diff(text), true)));
  return [
    h("h1", {}, across ? `Against ${against}` : (run.headline ?? "Results")),
    h("div.bar.facts", {}, h("p.quiet", {}, run.facts, run.partial && " It is unfinished.", run.partial && isServed && " Trials appear here as they end."), review, isServed && runChooser(run.run_id)),
    ...(across
      ? [skillTable("skill", across.skills.filter((row) => !isBaseline(run, row.agent))), h("h2", {}, "How the skills differ"), ...(diffs?.length ? diffs : [h("p.quiet", {}, diffs ? "They are the same." : "One of the runs has no record of its skills.")])]
      : [skillTable("skill", run.skills), skillTable("triggering of", run.triggering), preferenceTable(run.preferences), ...(run.skills.length ? [] : run.comparisons.map((text) => sentence(text)))]),
    ...run.edits.map((patch) => h("div.file", {}, fold(h("b", {}, "The edit"), () => diff(patch), true))),
    warnings.length > 0 && fold(`${warnings.length} warning${warnings.length > 1 ? "s" : ""}`, () => warnings.map((text) => sentence(text, "p.warning")), warnings.length < 3),
    ...caseTable(await gridOf(run)),
    h("h2", {}, "Details"),
    ...[...(run.skills.length ? run.comparisons : []), ...run.footnotes, ...run.advice].map((text) => sentence(text, "p.quiet")),
    ...sheets.map(([title, rows]) => fold(title, () => table(rows[0], rows.slice(1)))),
  ];
}

/** @param {string} prompt @param {Child[]} columns */
function sideBySide(prompt, columns) {
  return [h("div.user", {}, folded(prompt, 8)), h("div.arms", {}, columns)];
}

/** @param {Overview} run */
async function caseScreen(run) {
  const { arms, cases } = await gridOf(run);
  const index = cases.findIndex((own) => own.name === place().case);
  // A person's verdict can take a case out of the filter that led to it.
  const own = cases[index] ?? (!place().against && run.cases.find((other) => other.name === place().case));
  if (!own) return [h("p", {}, "The run has no such case. ", h("a", { href: changed({ case: "" }) }, "See its cases."))];
  const all = own.cells.flatMap((cell) => cell?.trials ?? []);
  const repetition = Number(place().repetition ?? all[0]?.[0]);
  const load = (/** @type {Cell | null} */ cell, /** @type {number} */ arm) => {
    const trial = cell?.trials.find(([number]) => number === repetition);
    return cell && trial ? [trialColumn(arms[arm].run, `${cell.cell}/repetition-${String(repetition).padStart(4, "0")}/${trial[2]}`, arms[arm].label)] : [];
  };
  const columns = await Promise.all(own.cells.flatMap(load));
  const step = (/** @type {Case | undefined} */ other, /** @type {string} */ key, /** @type {string} */ label) =>
    other && h("a.button", { href: changed({ case: other.name, repetition: "" }), "aria-keyshortcuts": key }, `${label} `, h("kbd", {}, key));
  const tab = (/** @type {number} */ number) => h("a", { href: changed({ repetition: String(number) }), "aria-current": number === repetition }, String(number));
  const tabs = h("nav.tabs", { "aria-label": "Repetition" }, [...new Set(all.map(([number]) => number))].sort((a, b) => a - b).map(tab));
  const prompt = columns.map((column) => column.prompt).sort((a, b) => a.length - b.length)[0] ?? "";
  return [
    h("div.bar", {}, h("h1", {}, own.name), h("span.quiet", {}, "repetition"), tabs, step(cases[index - 1], "k", "Previous"), step(cases[index + 1], "j", "Next")),
    ...sideBySide(prompt, columns.map(({ column }) => column)),
  ];
}

/** The pairs that were answered since the page was opened, the latest last. @type {string[]} */
const answered = [];

/** @param {string} run */
async function reviewScreen(run) {
  /** @type {Pair} */
  const { done, total, pair, sides } = await ask({ ask: "pair", run, pair: place().pair });
  const earlier = answered.slice(0, pair && answered.includes(pair) ? answered.indexOf(pair) : undefined).pop();
  const back = earlier && h("a", { href: changed({ pair: earlier }) }, "Change the last answer");
  if (!pair || !sides) return [h("h1", {}, `All ${total} pairs are reviewed`), h("div.bar", {}, h("a.button", { href: address({ run }) }, "See the verdict"), back)];
  const field = /** @type {HTMLInputElement} */ (h("input", { "aria-label": "Why", placeholder: "Why? (optional)" }));
  const choose = async (/** @type {number | null} */ better) => {
    await ask({ ask: "choice", run, pair, better, text: field.value });
    if (!answered.includes(pair)) answered.push(pair);
    history.replaceState(null, "", changed({ pair: "" }));
    await draw(true);
  };
  const button = (/** @type {string} */ label, /** @type {string} */ key, /** @type {number | null} */ better) =>
    h("button", { click: () => choose(better), "aria-keyshortcuts": key }, `${label} `, h("kbd", {}, key));
  return [
    h("div.bar", {}, h("h1", {}, "Which is better?"), back, h("span.quiet", {}, `${done} of ${total} pairs reviewed`)),
    ...sideBySide(sides[0].prompt, sides.map((side, index) => h("section", {}, h("header", {}, h("h2", {}, "AB"[index])), made(side)))),
    h("div.bar.answer", {}, field, button("A is better", "a", 0), button("Neither", "n", null), button("B is better", "b", 1)),
  ];
}
