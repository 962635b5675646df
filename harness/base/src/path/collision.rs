//! Finding two paths that one file system or another cannot hold together.

use caseless::Caseless;
use rayon::prelude::*;
use unicode_normalization::UnicodeNormalization;

use super::WorkspacePath;

/// A workspace path that an asset will occupy.
#[derive(Debug, Clone, Copy)]
pub struct Claim<'a> {
    pub path: &'a WorkspacePath,
    /// Folders merge; files and symlinks do not.
    pub is_folder: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clash {
    Equal,
    /// The first claim is a file where the second needs a folder.
    Ancestor,
    /// Two spellings of one name, as a macOS volume compares them.
    Spelling,
}

/// The indices of two claims that clash, if any do.
///
/// Sorting component by component puts everything beneath a name right after that name, so only
/// neighbours need comparing.
pub fn find(claims: &[Claim<'_>]) -> Option<(usize, usize, Clash)> {
    let mut keys: Vec<(String, usize)> = claims
        .par_iter()
        .enumerate()
        .map(|(index, claim)| (fold(claim.path.as_str()).replace('/', "\0"), index))
        .collect();
    keys.par_sort_unstable();
    keys.par_windows(2).find_map_first(|pair| {
        let ((first_key, first), (second_key, second)) = (&pair[0], &pair[1]);
        clash(claims[*first], first_key, claims[*second], second_key).map(|c| (*first, *second, c))
    })
}

/// Unicode's canonical caseless form.
pub fn fold(path: &str) -> String {
    if path.is_ascii() {
        path.to_ascii_lowercase()
    } else {
        path.nfd().default_case_fold().nfd().collect()
    }
}

fn clash(first: Claim<'_>, first_key: &str, second: Claim<'_>, second_key: &str) -> Option<Clash> {
    let names = first.path.as_str().split('/').zip(second.path.as_str().split('/'));
    for ((a, b), (folded_a, folded_b)) in
        names.zip(first_key.split('\0').zip(second_key.split('\0')))
    {
        if folded_a != folded_b {
            return None;
        }
        if a != b {
            return Some(Clash::Spelling);
        }
    }
    if first.path == second.path {
        (!(first.is_folder && second.is_folder)).then_some(Clash::Equal)
    } else {
        (!first.is_folder).then_some(Clash::Ancestor)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testkit::seeded;

    /// Every prefix of one path against every prefix of the other.
    fn oracle(a: Claim<'_>, b: Claim<'_>) -> bool {
        let prefixes = |claim: Claim<'_>| {
            let mut all: Vec<_> = claim.path.ancestors().map(|p| (p.to_owned(), true)).collect();
            all.push((claim.path.as_str().to_owned(), claim.is_folder));
            all
        };
        prefixes(a).iter().any(|(x, x_is_folder)| {
            prefixes(b).iter().any(|(y, y_is_folder)| {
                caseless::canonical_caseless_match_str(x, y)
                    && !(x == y && *x_is_folder && *y_is_folder)
            })
        })
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn agrees_with_the_quadratic_oracle(
            given in prop::collection::vec(
                ("(a|A|a-b|a\\.|b|c|d|é|e\u{301}|ß|ss)(/(a|A|b|c|é|É)){0,2}", any::<bool>()),
                0..6,
            )
        ) {
            let paths: Vec<_> = given.iter().map(|(p, _)| WorkspacePath::new(p).unwrap()).collect();
            let claims: Vec<_> =
                paths.iter().zip(&given).map(|(path, g)| Claim { path, is_folder: g.1 }).collect();
            let expected = (0..claims.len()).any(|i| (0..i).any(|j| oracle(claims[i], claims[j])));

            let found = find(&claims);

            prop_assert_eq!(found.is_some(), expected);
            if let Some((first, second, _)) = found {
                prop_assert!(first != second && oracle(claims[first], claims[second]));
            }
        }
    }
}
