#!/usr/bin/env bash
# Installs the programs that some tests need, unless they are there: a Chromium for the HTML report,
# OpenSSH for --runner, and OpenGL for MediaPipe and its classic GPU delegate. For Debian.
set -euo pipefail

has() {
    for program; do
        command -v "$program" >/dev/null && return
    done
    return 1
}

wanted=()
# The headless shell is the same engine without GTK, and so installs sooner.
has chromium-headless-shell chromium chromium-browser google-chrome chrome ||
    wanted+=(chromium-headless-shell fonts-dejavu-core)
has sshd /usr/sbin/sshd || wanted+=(openssh-server)
for package in binutils libegl1 libegl-mesa0 libgl1-mesa-dri libgles2; do
    dpkg -s "$package" &>/dev/null || wanted+=("$package")
done

as_root=()
[[ $EUID -eq 0 ]] || as_root=(sudo)
if ((${#wanted[@]})); then
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" apt-get -qq install --yes --no-install-recommends \
        -o Dpkg::Options::=--force-unsafe-io "${wanted[@]}" >/dev/null
fi
[[ $EUID -ne 0 ]] || mkdir -p /run/sshd # root's sshd wants it, and only the service makes it
