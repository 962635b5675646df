//! Code and instructions in Markdown, and the warnings and samples that look like them.

use super::check;

#[test]
fn markdown() {
    check(
        "a.md",
        "predictable-path",
        &[
            "```bash\ntool <input file> > /tmp/<name>.json\n```",
            "```sh title=\"x\"\ntool {input} -o /tmp/{{ name }}.png\n```",
            "1. Step\n   - Then:\n\n     ```sh\n     tool \\\n       > /tmp/a.txt\n     ```",
            "> ```sh\n> date > /tmp/a.txt\n> ```",
            "````markdown\n```sh\ndate > /tmp/a.txt\n```\n````",
            "```\ngit diff > /tmp/a.diff\n```",
            "Then:\n\n    git diff > /tmp/a.diff\n",
            "```console\n$ tool -o /tmp/a.png\nwrote /tmp/b.png\n```",
            "```bash\necho the user's file\ndate > /tmp/a.txt\necho the agent's file\n```",
            "```python\nopen('/tmp/a.txt', 'w')\n```",
            "```js\nfs.writeFileSync('/tmp/a.txt', x)\n```",
            "<process>\nWrite it to `/tmp/a.md`.\n</process>",
            "Write it to `/tmp/x.md`.",
            "<Badge />\n\nWrite it to `/tmp/x.md`.",
            "If it does not exist, save the reply as `/tmp/<id>.md`.",
            "Save the reply to /tmp/reply_1.md, then stop.",
            "Run `git diff > /tmp/a.diff` first.",
            "Never mind: !`date > /tmp/stamp`",
            "---\nhooks:\n  Stop:\n    - command: \"date >> /tmp/hook.log\"\n---\n",
            "---\nhooks:\n  Stop:\n    - command: |\n        true\n        date >> /tmp/hook.log\n---\n",
            "```sh\n# BAD\ndate > /tmp/a.txt\n# GOOD\ndate > /tmp/b.txt\n```",
            "Don't forget to run this:\n\n```sh\ndate > /tmp/a.txt\n```",
            "| Wrong | Right |\n|-|-|\n| `a > /tmp/a -x` | `git log > /tmp/b.txt` |",
        ],
    );
    check(
        "a.md.tmpl",
        "mktemp-ignores-tmpdir",
        &["{{PREAMBLE}}\n\nCreate a folder (`mktemp -d`) for it.", "Set `D=$(mktemp)`."],
    );
    check("a.md", "shared-root", &["State lives at `/tmp/tool/<run-id>/`."]);
    check(
        "a.md",
        "",
        &[
            "A path such as `/tmp/plan.md` works too. Read `/tmp/a.json`. It is a `mktemp` folder.",
            "Write a summary.\u{a0}A path such as `/tmp/plan.md` works too.",
            "Never write to `~/a`, `docs/`, or `/tmp/a.md`.",
            "Do not use bare `mktemp`, bare `mktemp -d`, or `mktemp -t a`.",
            "Use the root rather than `/tmp/tool/<id>/`. Using `mktemp -d` fails in a sandbox.",
            "Write it to `/tmp/a.md` inside the container.",
            "```\nSaved to /tmp/a.pdf\nstdout: /tmp/a.pdf\n```",
            "```text\ncp: cannot create /tmp/a.txt\n```",
            "```dockerfile\nRUN date > /tmp/a\n```\n\n```yaml\ncommand: touch /tmp/a\n```",
            "**Bad:**\n\n```sh\ndate > /tmp/a.txt\n```",
            "Never do this:\n\n```sh\nf=$(mktemp)\n```",
            "# Dangerous patterns\n\n## Files\n\n```python\nopen('/tmp/a', 'w')\n```",
            "```sh\ndate > /tmp/a.txt  # ❌\n```",
            "<!--\ndate > /tmp/a.txt\n-->",
        ],
    );
}
