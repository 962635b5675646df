#!/usr/bin/env bash
# Makes bubblewrap work on GitHub's Ubuntu runners, and tests the sandbox. A runner of your own is not changed.
# shellcheck source=xtask/action/common.sh
. "$(dirname "$0")/common.sh"

if [ "$RUNNER_OS" = Linux ] && [ "${RUNNER_ENVIRONMENT:-}" = github-hosted ]; then
  as_root=(env)
  [ "$(id -u)" = 0 ] || as_root=(sudo env)
  # The image of a `container:` job may have no apt-get, and then Landlock is used.
  if ! command -v bwrap > /dev/null && command -v apt-get > /dev/null; then
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends bubblewrap
  fi
  # From Ubuntu 24.04, AppArmor denies the user namespaces that bubblewrap needs.
  setting=kernel.apparmor_restrict_unprivileged_userns
  if [ "$(sysctl -n "$setting" 2> /dev/null)" = 1 ]; then
    "${as_root[@]}" sysctl "$setting=0" || echo "::warning::bubblewrap cannot be allowed here, so a weaker sandbox may be used."
  fi
fi
testbay doctor --quick
