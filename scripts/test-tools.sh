#!/usr/bin/env bash
# Installs the outside tools against which some tests check Unseam. Their versions conflict, so each
# gets an environment of its own under .tools, where the tests look for it. For Linux.
#
#     scripts/test-tools.sh [NAME...]
#
# TensorFlow has to share an interpreter with Unseam, so its tests are run from its environment:
#
#     .tools/tensorflow/bin/pytest -m tensorflow
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A pins=(
    [vela]="ethos-u-vela==5.2.0"
    [quantizer]="ai-edge-quantizer==0.10.0"
    [model_explorer]="ai-edge-model-explorer==0.1.34"
    [tensorflow]="tensorflow==2.22.1 --editable .[test]"
)
if [[ $(uname -m) == x86_64 ]]; then
    pins[qualcomm]="--no-deps ai-edge-litert==2.2.0 onnxruntime-qnn==2.7.0"
    pins[intel_npu]="--no-deps ai-edge-litert==2.4.1 openvino==2026.5.0"
fi

(($#)) || set -- "${!pins[@]}"
for name; do
    read -ra arguments <<<"${pins[$name]:?is no tool for this machine}"
    SECONDS=0
    python3 -m venv ".tools/$name"
    ".tools/$name/bin/python" -m pip install --quiet --no-compile "${arguments[@]}"
    # Its first import compiles thousands of files, which should not count against a time limit.
    [[ $name != tensorflow ]] || TF_CPP_MIN_LOG_LEVEL=2 ".tools/$name/bin/python" -c "import $name"
    echo "Installed $name in $SECONDS s"
done
