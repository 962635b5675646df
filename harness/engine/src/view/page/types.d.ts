// The documents that the page reads. `api.rs` and the files beside it write them.

type Verdict = "worse" | "blocked" | "inconclusive" | "better";
type Child = Node | string | false | null | undefined;
type Attributes = Record<string, string | boolean | undefined | ((event: Event) => unknown)>;
type Markdown = (string | string[])[];

interface Fraction { trials: number; of: number }
interface Effect { difference: number | null; interval: number[]; verdict: Verdict }

interface SkillRow {
  skill: string; agent: string; baseline: string | null; verdict: Verdict; pass_rate: Effect;
  passed: Fraction; baseline_passed: Fraction; used: Fraction; unscored: number; cost_usd: number | null;
}

interface PreferenceRow extends Effect {
  skill: string | null; agent: string; baseline: string; by: string; wins: number; losses: number; ties: number;
  cases: Record<string, { wins: number; losses: number; ties: number }>;
}

/** Each trial is its repetition, its status and its attempt's folder. */
interface Cell { cell: string; trials: [number, string, string][] }
interface Case { name: string; about: string | null; skills: string[]; cells: (Cell | null)[] }

interface Overview {
  run_id: string; partial: boolean; facts: string; headline: string | null; pairs: number; edits: string[];
  skills: SkillRow[]; triggering: SkillRow[]; preferences: PreferenceRow[];
  comparisons: string[]; advice: string[]; warnings: string[]; footnotes: string[];
  sheets: Record<string, string[][]>; agents: string[]; cases: Case[];
}

/** The cases of one run, or of two side by side. */
interface Grid { arms: { run: string; label: string }[]; cases: Case[] }
interface Comparison { skills: SkillRow[]; warnings: string[]; diffs: [string, string][] | null }

interface RunSummary {
  run_id: string; finished_at: string | null; partial: boolean; commit: string | null; has_uncommitted_edits: boolean;
  trials: number; cost_usd: number | null;
  skills: { skill: string; agent: string; verdict: Verdict | null; score: number | null }[];
}

interface MadeFile {
  path: string; action: string; size: number | null; data?: string; diff?: string | null; problem?: string; image?: string;
  is_page?: boolean; text?: string; markdown?: Markdown; tables?: [string, string[][]][]; pages?: { first: string[]; total: number };
}

interface Work { prompt: string; messages: Markdown[]; files: { shown: MadeFile[]; more: number } }
interface Check { label: string; text: string; passed: boolean; unseen: boolean; judge: string | null; person: boolean | null }

interface Trial extends Work {
  status: string; reason: string | null; facts: string[]; checks: Check[]; note: string | null;
  transcript: { label: string; text?: string; markdown?: Markdown }[];
}

interface Pair { done: number; total: number; pair?: string; sides?: Work[] }
