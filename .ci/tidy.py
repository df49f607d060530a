"""Runs clang-tidy once on each C and C++ file of a build.

A file that is built for several instruction sets is checked as the first of them. clang-tidy cannot
parse the CUDA toolkit's device headers, so .cu files rely on nvcc's warnings.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def tidy(source: str, database: str) -> bool:
    command = ["clang-tidy-22", "--quiet", "-p", database, source]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def sources_of(unit: str) -> list[str]:
    """A unit of several files is checked file by file, so that a missing include shows."""
    if not unit.endswith(".unity.cpp"):
        return [unit]
    return re.findall(r'#include "(.*)"', Path(unit).read_text())


def main(build: Path) -> int:
    commands: dict[str, dict[str, str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if entry["file"].endswith((".c", ".cpp")):
            # Without GCC's precompiled header, a missing include shows too.
            command = re.sub(r" -include \S*cmake_pch\.hxx", "", entry["command"])
            for source in sources_of(entry["file"]):
                own = {"file": source, "command": command.replace(entry["file"], source)}
                commands.setdefault(source, entry | own)
    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            clean = list(pool.map(lambda source: tidy(source, database), commands))
    print(f"{sum(clean)} of {len(clean)} files are clean")
    return 0 if clean and all(clean) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
