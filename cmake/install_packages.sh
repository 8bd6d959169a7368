#!/bin/sh
# Installs those of the named Debian packages that are missing.
set -eu
if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu, so install the equivalents of these yourself: $*" >&2
  exit 0
fi
# Two builds may call this at once.
exec 9<"$0"
flock 9
missing=
for package in "$@"; do
  dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
case $missing in *:arm64*) $as_root dpkg --add-architecture arm64 ;; esac
$as_root apt-get update -qq 9<&-
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing 9<&-
