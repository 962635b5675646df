//! Creating a repository with a single commit.

use super::{GitError, Repository};

const NAME: &str = "testbay";
const EMAIL: &str = "testbay@example.invalid";

impl Repository {
    /// Commits everything in the folder. The same files always give the same commit, and none of the
    /// user's configuration, templates or filters takes part.
    pub fn commit_fresh(self) -> Result<(), GitError> {
        let mut repository = self.without_configuration();
        for key in ["AUTHOR", "COMMITTER"] {
            let values = [("NAME", NAME), ("EMAIL", EMAIL), ("DATE", "2000-01-01T00:00:00Z")];
            repository
                .variables
                .extend(values.map(|(n, v)| (format!("GIT_{key}_{n}"), v.to_owned())));
        }
        repository.run(["init", "--quiet", "--template=", "--initial-branch=main"])?;
        repository.run(["add", "--all", "--force"])?;
        let commit = "-c core.logAllRefUpdates=false commit --quiet --allow-empty --message=Start";
        repository.run(commit.split(' '))?;
        // So that the agent can commit too.
        repository.run(["config", "user.name", NAME])?;
        repository.run(["config", "user.email", EMAIL]).map(drop)
    }
}
