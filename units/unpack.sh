#!/bin/sh
# Usage: unpack.sh PACKAGE FOLDER
# Unpacks a Debian package, and the dependencies that this machine lacks, into FOLDER. It needs no privilege and runs
# none of the package's scripts, so no service is installed or started.
set -eu

package=$1
folder=$2
mkdir -p "$(dirname "$folder")"
work=$(realpath "$(mktemp -d "$folder.XXXXXX")")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
mkdir -p "$work/debs" "$work/lists/partial" "$work/root"

# Arguments are options for apt-get.
download() (
    cd "$work/debs"
    lacking=$(apt-get "$@" --simulate install --no-install-recommends "$package" | awk '$1 == "Inst" { print $2 }')
    # shellcheck disable=SC2086 # a list of words
    apt-get "$@" -qq download "$package" $lacking
)

echo "unpacking $package into $folder"
set -- -o "APT::Sandbox::User=$(id -un)"
if ! download "$@" 2>/dev/null; then
    # The system's package lists are missing or stale, and only root may refresh them.
    set -- "$@" -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache"
    apt-get "$@" -qq update
    download "$@"
fi
for deb in "$work"/debs/*.deb; do
    dpkg-deb -x "$deb" "$work/root"
done
rm -rf "$folder"
touch "$work/root"
mv "$work/root" "$folder"
