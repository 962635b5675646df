import os


def _secure(path: str) -> bool:
    """Make `path` a real folder of this user's, with mode 700, if that can be done."""
    try:
        os.makedirs(path, mode=0o700, exist_ok=True)
        if os.path.islink(path):
            return False
        if os.lstat(path).st_uid != os.geteuid():
            return False
        os.chmod(path, 0o700)
    except OSError:
        return False
    return True


def scratch_root() -> str:
    """Return a folder that only this user can enter, or stop."""
    name = f"skill-name-{os.geteuid()}"
    primary = os.path.join("/tmp", name)
    fallback = os.path.join(os.environ.get("TMPDIR") or "/tmp", name)
    for root in (primary, fallback):
        if _secure(root):
            return root
    raise SystemExit(f"no safe scratch root: {fallback}")


if __name__ == "__main__":
    print(scratch_root())
