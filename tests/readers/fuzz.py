"""Runs libFuzzer on the readers, as the preset `sanitize` builds them."""

import argparse
import hashlib
import math
import os
import re
import resource
import subprocess
import sys

from seeds import ROOT, all_seeds

READERS = ["safetensors", "npy", "npz", "manifest", "worker", "report", "known", "corpus"]
BUILD = ROOT / "build-sanitize"
WORK = BUILD / "readers"


def plant_seeds() -> None:
    for reader, seed in all_seeds(BUILD / "bin/mambacheck", WORK / "files"):
        (WORK / reader).mkdir(exist_ok=True)
        (WORK / reader / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(reader: str, seconds: float) -> bool:
    """libFuzzer goes by the clock, so on a busy machine it is started again for what is left."""
    start, inputs = cpu_seconds(), 0
    while True:
        left = math.ceil(start + seconds - cpu_seconds())
        length = f"-max_total_time={left}" if seconds > 0 else "-runs=0"
        flags = [length, "-timeout=120", "-print_final_stats=1", f"-artifact_prefix={WORK}/"]
        done = subprocess.run(
            [BUILD / "bin/fuzz_readers", *flags, WORK / reader],
            cwd=WORK / "files",
            env=os.environ | {"READER": reader},
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode != 0:
            print(f"{reader}: FAILED", *done.stderr.splitlines()[-70:], sep="\n", flush=True)
            return False
        inputs += int(re.findall(r"number_of_executed_units: (\d+)", done.stderr)[-1])
        if (spent := cpu_seconds() - start) >= seconds:
            edges = re.findall(r"cov: (\d+)", done.stderr)[-1]
            print(f"{reader}: {inputs} inputs, {edges} edges, {spent:.0f} s", flush=True)
            return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", help=f"any of {', '.join(READERS)}; default: all")
    parser.add_argument(
        "--time", type=float, default=600, help="CPU-seconds for each; 0 only reads the seeds"
    )
    options = parser.parse_args()
    if unknown := set(options.readers) - set(READERS):
        parser.error(f"unknown reader {unknown.pop()}")
    os.environ["MAMBACHECK_CPU_ISA"] = "avx2"  # the only kernels of that preset
    plant_seeds()
    passed = [fuzz(reader, options.time) for reader in options.readers or READERS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
