//! Finding what should be hidden among what an agent is given.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use crate::workspace::{Part, Stock};

/// The first such file, by content, and what to do.
pub(super) fn find(stock: &Stock) -> Option<String> {
    let trivial: [[u8; 32]; 3] = ["", "\n", "\r\n"].map(|content| Sha256::digest(content).into());
    let start = stock.workspace().tree();
    let given = stock.given();
    let visible: HashMap<_, _> = given
        .map(|(path, file)| (file.digest, path))
        .filter(|(digest, _)| !trivial.contains(digest))
        .collect();
    let in_checks = stock.task.checks.iter().enumerate().find_map(|(index, check)| {
        let mut hidden = stock.part(Part::Check(index))?.tree().iter().filter(|(path, _)| !check.visible.cover(path.as_ref()));
        let (path, twin) = hidden.find_map(|(path, file)| Some((path, visible.get(&file.digest)?)))?;
        Some(format!("the hidden file `{path}` is visible as `{twin}`; exclude it from the assets, or list it in the check's `visible`"))
    });
    in_checks.or_else(|| {
        let solution = stock.part(Part::Solution)?.tree().iter();
        let new: Vec<_> = solution
            .filter(|(path, file)| start.get(path).is_none_or(|old| old.digest != file.digest))
            .collect();
        // One file that is copied or moved is no leak; the whole answer is.
        let twins: Vec<_> =
            new.iter().map(|(_, file)| visible.get(&file.digest)).collect::<Option<_>>()?;
        Some(format!(
            "the solution's `{}` is visible as `{}`; exclude it from the assets",
            new.first()?.0,
            twins.first()?
        ))
    })
}
