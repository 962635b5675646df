# Sets SCRATCH_ROOT to a folder that only this user can enter, or stops.
# For a folder below it: (umask 077; mkdir -p "$dir") && chmod 700 "$dir" || exit 1
scratch_secure() {
  (umask 077; mkdir -p "$1") 2>/dev/null || return 1
  [ ! -L "$1" ] || return 1
  [ -O "$1" ] || return 1
  chmod 700 "$1" 2>/dev/null || return 1
}
SCRATCH_ROOT="/tmp/skill-name-$(id -u)"
if ! scratch_secure "$SCRATCH_ROOT"; then
  SCRATCH_ROOT="${TMPDIR:-/tmp}/skill-name-$(id -u)"
  scratch_secure "$SCRATCH_ROOT" || { echo "no safe scratch root: $SCRATCH_ROOT" >&2; exit 1; }
fi
