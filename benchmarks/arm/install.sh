#!/usr/bin/env bash
# Puts Python and LiteRT for aarch64, and the counting plugin, in a folder. It changes nothing else.
# Use: install.sh FOLDER LITERT_VERSION    Needs Debian 12, with gcc and qemu-user.
set -euo pipefail
folder=$1 version=$2 here=$(dirname "$0")

mkdir -p "$folder"/apt/{lists,archives}/partial "$folder/root/proc"
touch "$folder/apt/status"
cat > "$folder/apt/config" <<END
APT { Architecture "arm64"; Architectures { "arm64"; }; Install-Recommends "false"; };
Dir::Cache "$folder/apt";
Dir::State { lists "$folder/apt/lists"; status "$folder/apt/status"; };
Debug::NoLocking "true";
END
apt-get -qq -c "$folder/apt/config" update
apt-get -qq -c "$folder/apt/config" --download-only install python3 libstdc++6
find "$folder/apt/archives" -name '*.deb' -exec dpkg-deb --extract {} "$folder/root" \;

python3 -m pip install --quiet --no-deps --upgrade --target "$folder/packages" \
  --python-version 3.11 --only-binary :all: \
  --platform manylinux_2_27_aarch64 --platform manylinux_2_28_aarch64 \
  "ai-edge-litert==$version" numpy ml_dtypes

cc -O2 -shared -fPIC -o "$folder/counter.so" "$here/counter.c"
