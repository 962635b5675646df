//! Recording the digest of a task's image.

use testbay_base::error::{Error, Kind};
use testbay_base::progress::Monitor;
use testbay_base::text::printable;
use testbay_sandbox::image::{self, ImageError, Reference};

use crate::manifest::Project;
use crate::manifest::lock::PinnedImage;
use crate::model::Task;

/// The digest of an image that needs no engine to tell it: a local layout's, or one that the reference has.
pub(super) fn without_pulling(
    project: &Project,
    task: &Task,
    monitor: &Monitor,
) -> Result<Option<PinnedImage>, Error> {
    if has_tag_only(task) { Ok(None) } else { current(project, task, monitor) }
}

/// A pull can be large, so a tag is looked up only for a task that the user named, or that has no digest yet and no
/// `fallback`.
pub(super) fn with_tag(
    project: &Project,
    task: &Task,
    earlier: Option<PinnedImage>,
    is_named: bool,
    monitor: &Monitor,
) -> Result<Option<PinnedImage>, Error> {
    let earlier = earlier.filter(|earlier| Some(&*earlier.reference) == task.image_name());
    if is_named || (earlier.is_none() && task.fallback.is_none()) {
        current(project, task, monitor)
    } else {
        Ok(earlier)
    }
}

pub(super) fn has_tag_only(task: &Task) -> bool {
    matches!(
        task.image_name().map(Reference::parse),
        Some(Ok(Reference::Registry { digest: None, .. }))
    )
}

fn current(
    project: &Project,
    task: &Task,
    monitor: &Monitor,
) -> Result<Option<PinnedImage>, Error> {
    let Some((text, Ok(reference))) = task.image_name().map(|text| (text, Reference::parse(text)))
    else {
        return Ok(None);
    };
    match image::current_digest(&reference, project.root(), monitor) {
        Ok(digest) => Ok(Some(PinnedImage { reference: text.to_owned(), digest })),
        Err(ImageError::Interrupted(interrupted)) => Err(interrupted.into()),
        Err(error) => {
            let message = format!("cannot pin `{}`: {error}", printable(text));
            Err(Error::caused_by(
                Kind::Source,
                project.complain(&format!("{}.image", project.key_of(task)), message),
            ))
        }
    }
}
