use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::fs::Dir;
use crate::progress::Monitor;
use crate::testkit::seeded;

type Files = BTreeMap<String, (Vec<u8>, bool)>;

fn files() -> impl Strategy<Value = Files> {
    let content = (prop::collection::vec(any::<u8>(), 1..64), any::<bool>());
    prop::collection::btree_map("(d/|d-e/|d/é/)?[a-c]{1,3}", content, 1..12)
}

fn write(root: &Path, files: &Files) {
    for (name, (content, executable)) in files {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        let mode = if *executable { 0o755 } else { 0o644 };
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
    }
}

fn tree_of(files: &Files) -> Tree {
    let temp = tempfile::tempdir().unwrap();
    write(temp.path(), files);
    Snapshot::take(&Dir::open(temp.path()).unwrap(), &Monitor::default()).unwrap().tree
}

#[test]
fn the_checksum_follows_the_documented_recipe() {
    let temp = tempfile::tempdir().unwrap();
    let files = [("a/b".to_owned(), (b"x".to_vec(), true)), ("a-b".to_owned(), (vec![], false))];
    write(temp.path(), &files.into());
    std::os::unix::fs::symlink("a/b", temp.path().join("link")).unwrap();
    fs::create_dir(temp.path().join("empty")).unwrap();
    let hash = |content: &str| hex::encode(Sha256::digest(content));
    let records = format!("f {} a-b\0x {} a/b\0l {} link\0", hash(""), hash("x"), hash("a/b"));

    let snapshot = Snapshot::take(&Dir::open(temp.path()).unwrap(), &Monitor::default()).unwrap();

    assert_eq!(snapshot.tree.checksum().to_string(), format!("sha256:{}", hash(&records)));
}

#[test]
fn settings_that_json_cannot_hold_do_not_share_a_checksum() {
    let path = Path::new(OsStr::from_bytes(b"caf\xe9"));
    assert_ne!(Checksum::of_settings(&(path, "one")), Checksum::of_settings(&(path, "another")));
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn order_and_thread_count_do_not_matter(
        (files, order) in files().prop_flat_map(|files| {
            let names: Vec<String> = files.keys().cloned().collect();
            (Just(files), Just(names).prop_shuffle())
        }),
        threads in 1..6usize,
    ) {
        let (source, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        write(source.path(), &files);
        let items = order.iter().map(|name| Item {
            path: WorkspacePath::new(name).unwrap(),
            content: Content::File(name.into()),
            asset: 0,
        });
        let layout = Layout { items: items.collect(), repositories: Vec::new() };
        let (source, copy) = (Dir::open(source.path()).unwrap(), Dir::open(copy.path()).unwrap());
        let destination = Destination::new(&copy, false).unwrap();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();

        let copied = pool.install(|| layout.copy(&source, &destination, &Monitor::default())).unwrap();

        prop_assert_eq!(copied.checksum(), tree_of(&files).checksum());
        prop_assert_eq!(copied, Snapshot::take(&copy, &Monitor::default()).unwrap().tree);
    }

    #[test]
    fn any_changed_byte_name_or_mode_changes_it(
        files in files(),
        pick in any::<prop::sample::Index>(),
        edit in 0..3,
    ) {
        let mut edited = files.clone();
        let name = files.keys().nth(pick.index(files.len())).unwrap();
        let (mut content, executable) = edited.remove(name).unwrap();
        let expected = match edit {
            0 => {
                *pick.get_mut(&mut content) ^= 1;
                edited.insert(name.clone(), (content, executable));
                vec![Change::new(name, ChangeKind::Changed)]
            }
            1 => {
                edited.insert(name.clone(), (content, !executable));
                vec![Change::new(name, ChangeKind::Remoded)]
            }
            _ => {
                let renamed = format!("{name}z");
                edited.insert(renamed.clone(), (content, executable));
                vec![Change::new(name, ChangeKind::Removed), Change::new(renamed, ChangeKind::Added)]
            }
        };

        let (before, after) = (tree_of(&files), tree_of(&edited));

        prop_assert_ne!(before.checksum(), after.checksum());
        prop_assert_eq!(before.changes_to(&after), expected);
    }
}

#[test]
fn a_sparse_files_digest_covers_its_content_and_not_its_holes() {
    use std::os::unix::fs::FileExt;

    let digest = |size: u64, writes: &[(u64, &str)]| {
        let temp = tempfile::tempdir().unwrap();
        let file = fs::File::create(temp.path().join("a")).unwrap();
        file.set_len(size).unwrap();
        for (position, text) in writes {
            file.write_all_at(text.as_bytes(), *position).unwrap();
        }
        let capture = capture::Capture { hashes: &|_| true, ..capture::Capture::list() };
        let listing = capture.run(&Dir::open(temp.path()).unwrap(), &Monitor::default()).unwrap();
        listing.entries[Path::new("a")].digest.unwrap()
    };
    let (size, at) = (64 << 20, 1 << 20);
    let original = digest(size, &[(at, "one")]);

    assert_eq!(original, digest(size, &[(at, "one"), (at - 1, "\0"), (9 * at, "\0")]));
    assert_ne!(original, digest(size, &[(at, "two")]));
    assert_ne!(original, digest(size, &[(2 * at, "one")]));
    assert_ne!(original, digest(size + 1, &[(at, "one")]));
}
