#!/usr/bin/env bash
# Installs the prebuilt binary, or builds testbay where no release has one.
# shellcheck source=xtask/action/common.sh
. "$(dirname "$0")/common.sh"

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml" | head -n 1)
case $RUNNER_OS-$RUNNER_ARCH in
  Linux-X64) target=x86_64-unknown-linux-gnu ;;
  Linux-ARM64) target=aarch64-unknown-linux-gnu ;;
  macOS-X64) target=x86_64-apple-darwin ;;
  macOS-ARM64) target=aarch64-apple-darwin ;;
  *) fail "testbay needs a Linux or macOS runner, on x86-64 or Arm." ;;
esac
name=testbay-$target-v$version
url=${DOWNLOAD_URL:-${ACTION_REPOSITORY:+$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/v$version}}
mkdir -p "$installed/bin"
cd "$installed"

download() {
  curl --fail --silent --show-error --location --retry 3 --output "$1" --url "${url%/}/$1"
}

if [ -n "$url" ] && download "$name.tgz"; then
  download "$name.tgz.sha256" || fail "The archive has no .sha256 file beside it; publish both."
  read -r expected _ < "$name.tgz.sha256"
  if command -v sha256sum > /dev/null; then found=$(sha256sum < "$name.tgz"); else found=$(shasum -a 256 < "$name.tgz"); fi
  [ "$found" = "$expected  -" ] || fail "The archive does not match its checksum; publish both again."
  tar -xzf "$name.tgz" -C bin --strip-components 1 "$name/testbay"
elif [ -n "$DOWNLOAD_URL" ]; then
  fail "download-url has no archive for this version and runner; see cargo xtask dist."
else
  echo "::notice::No release has a binary of testbay $version, so it is being built. That takes several minutes."
  # From its own folder, so that the caller's toolchain file and cargo settings do not apply.
  cd "$GITHUB_ACTION_PATH"
  cargo install --locked --path . --root "$installed"
fi
testbay --version
