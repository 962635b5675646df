//! Creating a repository with a single commit.

use super::{GitError, Repository};

const NAME: &str = "testbay";
const EMAIL: &str = "testbay@example.invalid";
const DATE: &str = "2000-01-01T00:00:00Z";

impl Repository {
    /// Commits everything in the folder. The same files always give the same commit, and none of the
    /// user's configuration, templates or filters takes part.
    pub fn commit_fresh(self) -> Result<(), GitError> {
        let repository = self.without_configuration().with_variables(&[
            ("GIT_AUTHOR_NAME", NAME),
            ("GIT_AUTHOR_EMAIL", EMAIL),
            ("GIT_AUTHOR_DATE", DATE),
            ("GIT_COMMITTER_NAME", NAME),
            ("GIT_COMMITTER_EMAIL", EMAIL),
            ("GIT_COMMITTER_DATE", DATE),
        ]);
        repository.run(["init", "--quiet", "--template=", "--initial-branch=main"])?;
        repository.run(["add", "--all", "--force"])?;
        let commit = "-c core.logAllRefUpdates=false commit --quiet --allow-empty --message=Start";
        repository.run(commit.split(' '))?;
        // So that the agent can commit too.
        repository.run(["config", "user.name", NAME])?;
        repository.run(["config", "user.email", EMAIL]).map(drop)
    }
}
