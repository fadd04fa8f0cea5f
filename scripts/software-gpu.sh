#!/usr/bin/env bash
# Installs Mesa's software Vulkan driver, on which LiteRT's real GPU accelerator runs, and prints
# the settings that select it. For Debian and Ubuntu; needs micromamba or conda.
#
#     eval "$(scripts/software-gpu.sh)"
#
# Placement and float32 results on it are real. Its timings say nothing about a GPU.
set -euo pipefail

driver_home="${XDG_CACHE_HOME:-$HOME/.cache}/unseam/lavapipe"
manifest="$driver_home/share/vulkan/icd.d/lvp_icd.$(uname -m).json"

install_driver() {
    # The accelerator refuses the Mesa 22 that Debian 12 ships, hence conda-forge.
    local installer
    installer="$(command -v micromamba || command -v conda)" || {
        echo "software-gpu.sh needs micromamba or conda on PATH." >&2
        return 1
    }
    "$installer" create --yes --quiet --prefix "$driver_home" \
        --override-channels --channel conda-forge 'mesa-lavapipe>=25'
}

install_loader() {
    local as_root=()
    [[ $EUID -eq 0 ]] || as_root=(sudo)
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" apt-get -qq install --yes --no-install-recommends libvulkan1
}

[[ -f $manifest ]] || install_driver >&2
[[ $(/sbin/ldconfig -p) == *libvulkan.so.1* ]] || install_loader >&2
printf 'export VK_ICD_FILENAMES=%q\n' "$manifest"
printf 'export XDG_RUNTIME_DIR=%q\n' "${XDG_RUNTIME_DIR:-${TMPDIR:-/tmp}}"
