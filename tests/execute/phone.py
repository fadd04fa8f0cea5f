"""Stand-ins for adb and for `benchmark_model`, written from their documentation and source.

The phone is a folder, and its shell is this machine's. The tool prints the lines that a test gives
it for each delegate, and is quicker on the GPU, and with a tensor named `quicker`.
"""

import os

ADB = """#!/bin/sh
[ "$1" = -s ] && { echo "$2" > "$PHONE/serial"; shift 2; }
[ -e "$PHONE/unplugged" ] && { echo "adb: no devices/emulators found" >&2; exit 1; }
here() { printf %s "$1" | sed "s,/data/local/tmp,$PHONE/tmp,g"; }
case $1 in
push) cp "$2" "$(here "$3")";;
shell) sh -c "$(here "$2")" | sed 's/$/\\r/';;
esac
"""
TOOL = """#!/bin/sh
if [ "$1" = --help ]; then
    for flag in graph num_threads num_runs min_secs max_secs warmup_runs warmup_min_secs \\
        signature_to_run_for input_layer_value_range use_gpu gpu_backend {flags}
    do printf '\\t--%s=\\tbool\\toptional\\n' $flag; done
    exit 1
fi
printf '%s\\n' "$@" > "$PHONE/arguments"
ls >> "$PHONE/files"
us=8000; delegate=cpu
case "$*" in *--use_gpu=true*) us=2000; delegate=gpu;; esac
grep -q quicker "${{1#--graph=}}" && us=$((us / 2))
echo "${{1#--graph=}} $delegate" >> "$PHONE/turns"
echo "INFO: STARTING!"
echo "INFO: Graph: [${{1#--graph=}}]"
[ -e "$PHONE/$delegate.sh" ] && . "$PHONE/$delegate.sh"
echo "INFO: Initialized session in 41.5ms."
echo "INFO: count=1 curr=9000"
echo "INFO: count=9 first=$us curr=$us min=$((us - 9)) max=$((us + 9)) avg=$us std=4 p5=$us"
{ending}
"""
CLASSIC = TOOL.format(
    flags="use_xnnpack use_nnapi input_layer input_layer_shape gpu_precision_loss_allowed",
    ending='echo "INFO: Memory footprint delta from the start of the tool (MB): init=2 overall=3"',
)
CURRENT = TOOL.format(
    flags="use_cpu gpu-precision", ending='echo "INFO: Overall footprint:    3.00 MB" >&2'
)


class StandIn:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        for name in ("bin", "tmp", "tools"):
            (folder / name).mkdir(parents=True)
        for name, text in {"adb": ADB, "getprop": "#!/bin/sh\necho Stand-in 7"}.items():
            (folder / "bin" / name).write_text(text)
            (folder / "bin" / name).chmod(0o755)
        monkeypatch.setenv("PHONE", str(folder))
        monkeypatch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)

    def tool(self, text):
        (path := self.folder / "tools" / "bench mark").write_text(text)
        return path

    def prints(self, delegate, lines, then=""):
        (self.folder / f"{delegate}.sh").write_text(f"cat >&2 <<'END'\n{lines}\nEND\n{then}")

    def lines(self, name):
        return (self.folder / name).read_text().splitlines()

    @property
    def is_clean(self):
        return not any((self.folder / "tmp").iterdir())
