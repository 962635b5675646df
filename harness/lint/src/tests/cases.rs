//! Each kind of fault in its many spellings, and the look-alikes that must stay quiet.

use super::check;

#[test]
fn shell_paths() {
    check(
        "a.sh",
        "predictable-path",
        &[
            "cat >/tmp/c.md; gh pr comment 1 --body-file /tmp/c.md",
            "echo 1 >> /tmp/state-$$",
            "x > \"/tmp/log-$(date +%s).txt\" 2>&1",
            "out=/tmp/$RANDOM.json",
            "serve | tee \"${TMPDIR:-/tmp}/dev-$PORT.log\"",
            "curl -o/var/tmp/a.zip url",
            "tool --output=/private/tmp/a.png",
            "dd if=/dev/zero of=/tmp/big.bin",
            "base=${TMPDIR:-/tmp}\necho > \"$base/a.txt\"",
            "f=/tmp/a.txt\necho > \"$f\"\necho >> \"$f\"",
            ": \"${LOG:=/tmp/a.log}\"",
            "cd /tmp && echo hi > note.txt",
            "mkdir /tmp/build-$$",
            "echo > /tmp/tool-$(id -u).log",
            "cp a.txt /tmp/a.txt",
            "docker exec c cat /etc/hosts > /tmp/hosts.txt",
            "sh -c 'date > /tmp/stamp'",
            "timeout 5 bash -lc \"date > \\\"/tmp/stamp\\\"\"",
            "bash <<EOF\ndate > /tmp/stamp\nEOF",
            "python3 -c \"open('/tmp/a.txt', 'w')\"",
            "echo it's broken\ndate > /tmp/stamp",
            "if if fi (((\ndate > /tmp/stamp",
        ],
    );
    check(
        "a.sh",
        "shared-root",
        &[
            "mkdir -p /tmp/tool/x",
            "mkdir /tmp/tool",
            "CACHE_DIR=/tmp/tool",
            "d=/tmp/tool; mkdir -p \"$d\"",
            "echo > \"${TMPDIR:-/tmp}/tool/log\"",
            "mkdir -p /tmp/tool/$(id -u)",
            "tool --state-dir /tmp/tool",
        ],
    );
    check(
        "a.sh",
        "",
        &[
            "# echo > /tmp/a.txt",
            "echo \"wrote /tmp/a.txt\" >&2; echo /tmp/a.txt",
            "[ -f /tmp/a.txt ] && cat /tmp/a.txt; ls /tmp/tool/; rm -f /tmp/a.txt",
            "lock=/tmp/other.lock; [ -e \"$lock\" ] && exit",
            "case $p in /tmp/a*) ;; esac; [[ $p == /tmp/tool/* ]]",
            "open file:///tmp/a.html; curl https://example.com/tmp/a.txt",
            "docker run -w /tmp/build image touch /tmp/a; ssh host 'date > /tmp/a'; scp a host:/tmp/a",
            "ssh host bash <<EOF\ndate > /tmp/a\nEOF",
            "cat <<EOF\ndate > /tmp/a\nEOF",
            "echo > .cache/tmp/a.txt; echo > \"$HOME/tmp/a\"; echo > /tmpfs/a",
            "id=$(uuidgen); echo > /tmp/a-$id; echo > \"/tmp/b-$(openssl rand -hex 8)\"",
            "echo > \"${HOME:-/tmp}/.toolrc\"",
            "(cd /tmp); echo > note.txt",
            "for old in /tmp/a.txt /tmp/b.txt; do rm \"$old\"; done",
        ],
    );
}

#[test]
fn mktemp_calls() {
    check(
        "a.sh",
        "mktemp-ignores-tmpdir",
        &[
            "d=$(mktemp -d -t p-XXXXXX)",
            "f=`mktemp`",
            "f=\"$(/usr/bin/mktemp --directory 2>/dev/null)\"",
            "f=$(mktemp -dt tool)",
            "f=$(mktemp /tmp/a.XXXXXX)",
            "f=$(mktemp -p /tmp a.XXXXXX)",
            "t=/tmp/a.XXXXXX; f=$(mktemp \"$t\")",
            "f=${GIVEN:-$(mktemp)}",
        ],
    );
    check(
        "a.sh",
        "mktemp-not-portable",
        &[
            "mktemp \"$R/e-XXXXXX.txt\"",
            "mktemp \"$R/e-XXXXXX.$ext\"",
            "mktemp \"${TMPDIR:-/tmp}/e.XXXXX\"",
            "mktemp --suffix=.md \"$R/e.XXXXXX\"",
            "mktemp --suffix .md --tmpdir",
        ],
    );
    check("a.sh", "mktemp-ignores-tmpdir mktemp-not-portable", &["mktemp -t h-XXXXXX.md"]);
    check(
        "a.sh",
        "mktemp-racy",
        &["mktemp -u a.XXXXXX", "mktemp -du a.XXXXXX", "mktemp --dry-run a.XXXXXX"],
    );
    check(
        "a.sh",
        "tmpdir-clobbered",
        &["TMPDIR=$(mktemp -d a.XXXXXX)", "export TMPDIR=\"$(mktemp -d a.XXXXXX)\""],
    );
    check(
        "a.sh",
        "",
        &[
            "mktemp \"${TMPDIR:-/tmp}/a.XXXXXX\"; mktemp -d \"$dir/XXXXXXXX\"; mktemp \"$template\"",
            "mktemp -p \"$dir\"; mktemp --tmpdir a.XXXXXX",
            "command -v mktemp; echo mktemp failed; mktemp --version",
            "TMPDIR=$(mktemp -d a.XXXXXX) make",
        ],
    );
}

#[test]
fn unchecked_mktemp() {
    let with = |scripts: &[&str]| {
        scripts.iter().map(|s| s.replace("MK", "$(mktemp -d a.XXXXXX)")).collect::<Vec<_>>()
    };
    let harmful = with(&[
        "T=MK; cd \"$T\"; rm -rf \"$PWD\"",
        "T=MK; cd \"$T\" || exit 1",
        "cd \"MK\"",
        "T=MK; rm -rf \"$T\"/*",
        "T=MK; out=$T/out; date > \"$out\"",
        "T=MK; cp a \"$T/\"",
        "T=MK; git -C \"$T\" clean -fdx",
        "T=MK || echo failed; mkdir \"$T/x\"",
        "set -e; f() { local T=MK; cd \"$T\"; }; f",
        "set -e; export T=MK; cd \"$T\"",
        "set -e; set +e; T=MK; cd \"$T\"",
    ]);
    check("a.sh", "unchecked-mktemp", &harmful.iter().map(String::as_str).collect::<Vec<_>>());
    let harmless = with(&[
        "T=MK; date > \"$T\"; rm -rf \"$T\"; cat \"$T/x\"",
        "T=MK || exit 1; cd \"$T\"",
        "T=MK && cd \"$T\" && date > \"$T/x\"",
        "set -euo pipefail; T=MK; cd \"$T\"",
        "#!/bin/sh -e\nT=MK; cd \"$T\"",
        "T=MK; [ -d \"$T\" ] || exit; cd \"$T\"",
        "T=MK; if [ -z \"$T\" ]; then exit 1; fi; cd \"$T\"",
        "T=MK; if [ $? -ne 0 ]; then exit 1; fi; cd \"$T\"",
        "if ! T=MK; then exit 1; fi; cd \"$T\"",
        "stop() { exit 2; }; T=MK || stop; cd \"$T\"",
        "T=MK || T=$HOME; cd \"$T\"",
        "T=MK; cd \"${T:?}\"",
    ]);
    check("a.sh", "", &harmless.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn python_and_javascript() {
    check(
        "a.py",
        "predictable-path",
        &[
            "open('/tmp/a.txt', 'w')",
            "page.screenshot(path=f'/tmp/{name}.png')",
            "p = Path(tempfile.gettempdir()) / f'a-{os.getpid()}.json'",
            "base = tempfile.gettempdir()\nwith open(os.path.join(base, 'a.log'), mode='a') as f: pass",
            "Path('/tmp/a.txt').write_text('x')",
            "out = '/tmp/a-%d.txt' % n",
            "out = '/tmp/a-{}.txt'.format(time.time())",
            "subprocess.run(['tool', '--out=/tmp/a.png'])",
            "os.system('date > /tmp/stamp')",
            "parser.add_argument('--out', default='/tmp/a.png')",
        ],
    );
    check(
        "a.py",
        "shared-root",
        &["os.makedirs('/tmp/tool', exist_ok=True)", "ROOT = os.environ.get('R', '/tmp/tool')"],
    );
    check(
        "a.py",
        "mktemp-racy",
        &["tempfile.mktemp()", "from tempfile import mktemp\nmktemp(suffix='.md')"],
    );
    check("a.py", "mktemp-ignores-tmpdir", &["tempfile.mkdtemp(dir='/tmp')"]);
    check(
        "a.py",
        "",
        &[
            "'''Writes /tmp/a.txt.'''\n# open('/tmp/a.txt', 'w')\ndef f():\n    \"/tmp/a.txt\"",
            "print('/tmp/a.txt'); raise ValueError('/tmp/a.txt')",
            "open('/tmp/a.txt').read(); os.path.exists('/tmp/a.txt'); Path('/tmp/a.txt').read_text()",
            "if p.startswith('/tmp/tool/') or p == '/tmp/a.txt': pass\nALLOWED = ['/tmp/a', '/var/tmp']",
            "p = os.path.join(tempfile.mkdtemp(), 'a.txt'); q = f'/tmp/{uuid.uuid4().hex}.txt'",
            "subprocess.run(['docker', 'exec', 'c', 'touch', '/tmp/a'])",
            "if sys.platform == 'win32':\n    ROOT = os.path.join(tempfile.gettempdir(), 'tool')",
            "tmp_path_factory.mktemp('a')",
        ],
    );
    check(
        "a.ts",
        "predictable-path",
        &[
            "fs.writeFileSync('/tmp/a.json', data)",
            "const p: string = path.join(os.tmpdir(), `a-${process.pid}-${Date.now()}.json`);",
            "await page.screenshot({ path: '/tmp/a.png' })",
            "const out = flags.out || '/tmp/a-' + port + '.log'",
            "execSync(`date > /tmp/stamp`)",
            "const skill = `Run:\n\\`\\`\\`bash\ndate > /tmp/stamp\n\\`\\`\\`\n`;",
        ],
    );
    check(
        "a.mjs",
        "shared-root",
        &["const DIR = process.env.DIR ?? '/tmp/tool'", "mkdirSync(join(tmpdir(), 'tool'))"],
    );
    check(
        "a.js",
        "",
        &[
            "// fs.writeFileSync('/tmp/a')\nconsole.log('/tmp/a.txt'); throw new Error(`/tmp/${x} is gone`)",
            "fs.mkdtempSync(path.join(os.tmpdir(), 'a-')); const p = join(tmpdir(), `a-${crypto.randomUUID()}`)",
            "fs.readdirSync('/tmp').forEach(f => safeUnlink(`/tmp/${f}`)); /\\/tmp\\/a/.test(p)",
            "const rc = path.join(process.env.HOME || '/tmp', '.toolrc')",
        ],
    );
}

#[test]
fn the_temp_folder_as_a_destination_and_commands_held_for_later() {
    check(
        "a.sh",
        "predictable-path",
        &[
            "cp report.pdf /tmp/",
            "tar xzf a.tgz -C /tmp",
            "tool --output-dir /tmp",
            "cd /tmp\ncurl -o a.tgz url",
            "trap 'echo done > /tmp/status' EXIT",
            "adb pull a /tmp/a.png",
            "args=(--out /tmp/o.json); tool \"${args[@]}\"",
            "tmux send-keys -t a 'make > /tmp/b.log' Enter",
            "cat > hook.sh <<'E'\n#!/bin/sh\ndate > /tmp/stamp\nE",
            "find . -exec cp {} /tmp/a.txt ';'",
        ],
    );
    check("a.sh", "shared-root", &["cd /tmp && git clone https://example.com/tool.git"]);
    check(
        "a.sh",
        "unchecked-mktemp",
        &["d=$(mktemp -d a.XXXXXX); [ -d $d ] || exit 1; rm -rf $d/*"],
    );
    check(
        "a.py",
        "predictable-path",
        &[
            "cmd = ['ffmpeg', '-i', a, '/tmp/o.mp4']",
            "command = 'tool > /tmp/o'",
            "shlex.split('curl -o /tmp/x u')",
        ],
    );
    check("a.py", "mktemp-racy", &["import tempfile as tf\ntf.mktemp()"]);
    check(
        "a.js",
        "predictable-path",
        &["execAsync('tool > /tmp/x')", "const { out = '/tmp/x.png' } = options"],
    );
    check(
        "hooks.json",
        "predictable-path",
        &[r#"{"hooks": [{"type": "command", "command": "date >> /tmp/x.log"}]}"#],
    );
    check(
        "a.md",
        "predictable-path",
        &[
            "Write these files:\n\n- `/tmp/a.md`",
            "Write files with no header to `/tmp/a.md`.",
            "**NEVER** skip this:\n\n```sh\ndate > /tmp/a\n```",
            "```\npdftotext a.pdf /tmp/x.txt\n```",
            "```text\ncat > /tmp/x.md\n```",
            "```\nwith open('/tmp/a.txt', 'w') as f:\n    pass\n```",
        ],
    );
}

#[test]
fn deliberate_fallbacks_and_more_look_alikes() {
    check(
        "a.sh",
        "",
        &[
            "mktemp -d \"${TMPDIR:-/tmp}/a.XXXXXX\" || mktemp -d /tmp/a.XXXXXX",
            "if [ -w \"$TMPDIR\" ]; then mktemp \"$TMPDIR/a.XXXXXX\"; else mktemp /tmp/a.XXXXXX; fi",
            ". ./lib.sh; r=\"${TMPDIR:-/tmp}/t-$(id -u)\"; ensure_private_dir \"$r\" || log_fatal no; tool \"$r\"",
            "\"$DOCKER\" exec c touch /tmp/x; git grep /tmp/a",
        ],
    );
    check(
        "a.py",
        "",
        &[
            "assert f('/tmp/x') == 'x'",
            "sftp.put(a, '/tmp/x')",
            "p.add_argument('-o', metavar='/tmp/out.json')",
        ],
    );
    check(
        "a.js",
        "",
        &[
            "const prefix = path.join(os.tmpdir(), 'a-'); fs.mkdtempSync(prefix)",
            "expect(f('/tmp/a'))",
            "if (isWindows) { assert(a); assert(b); assert(c); assert(d); save('/tmp/a.txt') }",
        ],
    );
    check(
        "a.md",
        "",
        &[
            "**Don't:**\n\n- Write to `/tmp/a.md`",
            "<Bad>\n\n```sh\nmktemp\n```\n\n</Bad>",
            "## Common mistakes\n\n```sh\nmktemp\n```",
            "Instead of:\n\n```sh\nmktemp\n```",
            "Flag any code that writes to `/tmp/x.md`.",
            "Inside the container, run:\n\n```sh\ndate > /tmp/a\n```",
            "```bash\nSaved to /tmp/x.png\n```",
        ],
    );
}
