#!/usr/bin/env bash
# Installs a Chromium for the tests of the HTML report, unless one is on PATH. For Debian.
set -euo pipefail

for program in chromium-headless-shell chromium chromium-browser google-chrome chrome; do
    command -v "$program" >/dev/null && exit 0
done

as_root=()
[[ $EUID -eq 0 ]] || as_root=(sudo)
"${as_root[@]}" apt-get -qq update
# The headless shell is the same engine without GTK, and so installs sooner.
"${as_root[@]}" apt-get -qq install --yes --no-install-recommends \
    -o Dpkg::Options::=--force-unsafe-io chromium-headless-shell fonts-dejavu-core >/dev/null
