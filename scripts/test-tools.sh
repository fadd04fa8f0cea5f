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
    [mediapipe]="mediapipe==1.5.0"
    [old_runtime]="tflite-runtime==2.14.0 numpy<2"
    [old_gpu]="--no-deps ai-edge-litert==2.1.4 numpy"
    [tensorflow]="tensorflow==2.22.1 --editable .[test]"
)
if [[ $(uname -m) == x86_64 ]]; then
    pins[qualcomm]="--no-deps ai-edge-litert==2.2.0 onnxruntime-qnn==2.7.0"
    pins[classic_gpu]="--no-deps mediapipe==0.10.21"
    pins[intel_npu]="--no-deps ai-edge-litert==2.4.1 openvino==2026.5.0"
fi

# The oldest Python that a runner may have, or the nearest to it. tflite-runtime has none past 3.11.
oldest_python() {
    for version in 3.9 3.10 3.11; do
        for python in "python$version" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python; do
            "$python" -c "import ensurepip" 2>/dev/null && echo "$python" && return
        done
    done
    echo python3
}

(($#)) || set -- "${!pins[@]}"
for name; do
    read -ra arguments <<<"${pins[$name]:?is no tool for this machine}"
    SECONDS=0
    python=python3
    [[ $name != old_runtime ]] || python=$(oldest_python)
    "$python" -m venv ".tools/$name"
    ".tools/$name/bin/python" -m pip install --quiet --no-compile "${arguments[@]}"
    # Its first import compiles thousands of files, which should not count against a time limit.
    [[ $name != tensorflow ]] || TF_CPP_MIN_LOG_LEVEL=2 ".tools/$name/bin/python" -c "import $name"
    echo "Installed $name in $SECONDS s"
done
