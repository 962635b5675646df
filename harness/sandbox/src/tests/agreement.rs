//! On random trees and policies, `check` and the real sandbox give the same answers.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use testbay_base::path::resolve::resolve;
use testbay_base::testkit::seeded;

use super::*;

const ENTRIES: &[&str] = &[
    "ws/a",
    "ws/dir/a",
    "ws/dir/b",
    "ws/dir/.hidden",
    "ws/dir/deep/b",
    "ws/p[1]/a",
    "ws/p1/a",
    "ws/q\"\\ z/a",
    "ws/.git/hooks -> ../dir/deep",
    "ws/.git/HEAD",
    "ws/.git/config",
    "ws/.git/hooks/x",
    "ws/sub/.git/hooks -> ../../gone",
    "ws/sub/.git/hooks/x",
    "ws/sub/.git/config",
    "ws/linked/.git",
    "ws/.testbay/open/a",
    "ws/.testbay/open/.git/hooks/x",
    "ws/dir/.testbay/a",
    "ws/up -> ../out",
    "ws/in -> dir/deep",
    "ws/key -> ../home/.ssh/id",
    "ws/dangling -> ../out/none",
    "ws/loop -> loop",
    "out/a",
    "out/dir/a",
    "out/back -> ../ws/dir",
    "home/a",
    "home/.ssh/id",
    "home/.ssh/config -> ../../out/dir/a",
    "home/.ssh/known_hosts",
    "home/.ssh/out -> ../../ws/a",
    "home/.netrc -> ../out/a",
    "home/.cache/a",
    "home/.cargo/bin/a",
    "home/.cargo/registry/a",
    "home/testbay/sandbox.json",
    "tmp/a",
    "tmp/clone/.git/hooks/x",
];
const POLICY_PATHS: &[&str] = &[
    "a",
    "dir",
    "dir/a",
    "dir/deep",
    "gone",
    "gone/deeper",
    "a/x",
    "in",
    "up",
    "dangling",
    "p[1]",
    "q\"\\ z",
    ".testbay",
    ".testbay/open",
    ".git/hooks",
    "sub",
    "../out",
    "../out/dir",
    "~",
    "~/.ssh",
    ".",
];
const GLOBS: &[&str] = &[
    "a", "dir", "dir/*", "dir/[!a]", "**/b", "*/a", "p[1]", "p[1]/a", "in", "dangling", "../out/*",
    "~/a", "{a,up}", "missing",
];
/// Paths to probe in addition to each entry's own.
const INDIRECT_PATHS: &[&str] = &[
    "ws/../out/a",
    "ws/in/../a",
    "ws/up/../ws/a",
    "ws/up/a",
    "ws/dir/../a",
    "home/.ssh/../a",
    "ws/gone",
    "ws/.testbay/new",
    "ws/.git/hooks/new",
];

const PROBE: &str = r#"for path; do
  if cat "$path" >/dev/null 2>&1; then printf r; else printf -; fi
  if (echo new >> "$path") 2>/dev/null; then echo w; else echo -; fi
done"#;

#[derive(Debug, Clone)]
struct Case {
    entries: Vec<&'static str>,
    is_attempt: bool,
    write: Vec<&'static str>,
    protect: Vec<&'static str>,
    deny_read: Vec<&'static str>,
}

fn cases() -> impl Strategy<Value = Case> {
    let few = |choices: &'static [&'static str]| prop::collection::vec(select(choices), 0..3);
    let entries = subsequence(ENTRIES, ENTRIES.len() / 2..ENTRIES.len());
    (entries, prop::bool::weighted(0.2), few(POLICY_PATHS), few(POLICY_PATHS), few(GLOBS)).prop_map(
        |(entries, is_attempt, write, protect, deny_read)| Case {
            entries,
            is_attempt,
            write,
            protect,
            deny_read,
        },
    )
}

fn plan_for(case: &Case, machine: &Machine, backend: Backend) -> Result<Plan, SandboxError> {
    if case.is_attempt {
        let mut attempt = machine.attempt();
        attempt.read = case
            .write
            .iter()
            .filter(|place| {
                place.starts_with(['~', '.']) && machine.path("ws").join(place).exists()
            })
            .map(PathBuf::from)
            .collect();
        attempt.hide = vec![machine.path("out/dir")];
        return Policy::attempt(machine.path("ws"), attempt).resolve(&machine.host, backend);
    }
    let policy = case.write.iter().fold(machine.session(), Policy::write);
    let policy = case.protect.iter().fold(policy, Policy::protect);
    case.deny_read.iter().copied().fold(policy, Policy::deny_read).resolve(&machine.host, backend)
}

fn agrees(case: &Case, backend: Backend) -> Result<(), TestCaseError> {
    let machine = Machine::new(&case.entries);
    // A policy that grants a missing path does not resolve.
    let Ok(plan) = plan_for(case, &machine, backend) else { return Ok(()) };
    let before = machine.contents();
    let named = ENTRIES
        .iter()
        .map(|entry| entry.split(" -> ").next().unwrap())
        .chain(INDIRECT_PATHS.iter().copied())
        .map(|name| machine.path(name));
    let fresh = before.keys().filter(|path| path.is_dir()).map(|folder| folder.join("new"));
    let mut probes: Vec<PathBuf> = named.chain(fresh).filter(|path| !path.is_dir()).collect();
    // Skip unresolvable paths with `..`: a placeholder may create the missing folder in the
    // sandbox.
    probes.retain(|path| {
        resolve(path).is_ok() || !path.components().any(|name| name.as_os_str() == "..")
    });
    probes.sort();
    probes.dedup();

    // A probe is judged only if it could succeed without a sandbox. A placeholder is a folder, so writing to it fails.
    let gaps = plan.gaps();
    let is_placeholder = |real: &Path| {
        plan.rules().any(|rule| {
            rule.path.starts_with(real) && !real.exists() && rule.access == Access::Writable
        }) || plan.beneath(real).next().is_some()
    };
    let expectations: Vec<_> = (probes.iter())
        .map(|path| {
            let real = resolve(path).ok().map(|resolved| resolved.path);
            let is_open = real.as_ref().is_some_and(|real| {
                gaps.iter().flat_map(|gap| &gap.path).any(|gap| real.starts_with(gap))
            });
            let (read, write) =
                (plan.check(Operation::Read, path), plan.check(Operation::Write, path));
            let can_write = real
                .as_ref()
                .is_some_and(|real| real.parent().unwrap().is_dir() && !is_placeholder(real));
            (path.is_file() && !is_open, !is_open && (can_write || !write.allowed), read, write)
        })
        .collect();

    let (status, answers) =
        sh(&plan, PROBE, &probes.iter().map(PathBuf::as_path).collect::<Vec<_>>());

    prop_assert_eq!((status, answers.lines().count()), (0, probes.len()), "{}", answers);
    let after = machine.contents();
    for ((path, answer), (judges_read, judges_write, read, write)) in
        probes.iter().zip(answers.lines()).zip(&expectations)
    {
        prop_assert!(
            !judges_read || answer.starts_with('r') == read.allowed,
            "{backend} read {path:?}: {answer}, but {read:?}"
        );
        // An attempt's writes to /tmp land in its private one, so writes are judged on the host.
        let landed = after.get(&write.path).is_some_and(|content| content.ends_with(b"new\n"))
            && answer.ends_with('w');
        prop_assert!(
            !judges_write || landed == write.allowed,
            "{backend} write {path:?}: {answer}, but {write:?}"
        );
        prop_assert!(
            case.is_attempt || landed == answer.ends_with('w'),
            "{backend}: a write to {path:?} vanished"
        );
    }
    let holds_a_write = |path: &Path| {
        after.iter().any(|(inner, content)| inner.starts_with(path) && !content.is_empty())
    };
    let leftovers: Vec<_> = after
        .keys()
        .filter(|path| {
            !before.contains_key(*path)
                && !holds_a_write(path)
                && !path.starts_with(machine.path("private"))
        })
        .collect();
    prop_assert!(leftovers.is_empty(), "{backend} left {leftovers:?}");
    Ok(())
}

/// The profile must be right both by Seatbelt's reported precedence and by order alone.
#[cfg(feature = "attempts")]
fn agrees_with_the_seatbelt_model(case: &Case) -> Result<(), TestCaseError> {
    use super::seatbelt_model::{Model, Target};
    let machine = Machine::new(&case.entries);
    let Ok(plan) = plan_for(case, &machine, Backend::Seatbelt) else { return Ok(()) };
    let model = Model::of(&plan);
    let existing = machine.contents().into_keys().chain(["/usr/bin".into(), "/dev/null".into()]);
    for path in existing.flat_map(|path| [path.join("new"), path]) {
        for (operation, name) in [
            (Operation::Read, "file-read-data"),
            (Operation::Write, "file-write-data"),
            (Operation::Write, "file-write-create"),
        ] {
            let decision = plan.check(operation, &path);
            // There is nothing to open.
            if decision.rule.is_none() || (operation == Operation::Read && !path.exists()) {
                continue;
            }
            // Seatbelt alone lets the folders above an attempt be listed.
            if operation == Operation::Read
                && !decision.allowed
                && plan.workspace.starts_with(&decision.path)
            {
                continue;
            }
            let target = Target::File(&decision.path);
            let answers = [model.allows(name, target), model.allows_by_order_alone(name, target)];
            prop_assert_eq!(answers, [decision.allowed; 2], "{} {:?}", name, decision);
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 200, ..seeded(40) })]

    #[test]
    fn check_and_the_sandbox_agree(case in cases()) {
        backends().into_iter().try_for_each(|backend| agrees(&case, backend))?;
    }

    #[cfg(feature = "attempts")]
    #[test]
    fn check_and_the_seatbelt_model_agree(case in cases()) {
        agrees_with_the_seatbelt_model(&case)?;
    }
}
