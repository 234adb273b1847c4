"""Fuzz the project's own parsers with atheris, one after another: `python scripts/fuzz.py [TARGET...]`.

A target runs on after a failure, and keeps the shortest input for each line that failed. Turn each into a case in
tests/faults/test_parsers.py. The inputs that reached new code stay in the folder too, for the next run to start from.
"""

import argparse
import subprocess
import sys
import traceback
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

NAMES = ("framing", "jsonc", "shapes", "yaml", "typing", "sql", "shrinking", "cursors")
MOST_SECONDS_AN_INPUT = 20


def fuzz(name: str, folder: Path, seconds: int) -> None:
    """Never returns: the fuzzer ends the process."""
    # The token counter has few branches, and would take most of the time.
    with atheris.instrument_imports(include=["mcp_guard"], exclude=["mcp_guard.core.tokens"]):
        from faults.targets import TARGETS

        for seed in TARGETS[name].seeds:  # some modules are imported only when they are needed
            keeping_failures(TARGETS[name].check, folder)(seed)
    corpus = folder / "corpus"
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", f"-timeout={MOST_SECONDS_AN_INPUT}", f"-artifact_prefix={folder}/failed-"]
    atheris.Setup([name, str(corpus), "-max_len=3000", *options], keeping_failures(TARGETS[name].check, folder))
    atheris.Fuzz()


def keeping_failures(check, folder: Path):
    def run(data: bytes) -> None:
        try:
            check(data)
        except Exception as error:
            ours = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if Path(frame.filename).is_relative_to(ROOT)
            ]
            kept = folder / f"failed-{type(error).__name__}-{Path(ours[-1].filename).stem}-{ours[-1].lineno}"
            if not kept.exists() or len(data) < kept.stat().st_size:
                kept.write_bytes(data)

    return run


def run_apart(name: str, folder: Path, seconds: int) -> bool:
    """Whether the target held."""
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("failed-*"):
        (folder / "corpus").mkdir(exist_ok=True)
        old.replace(folder / "corpus" / old.name)
    command = [sys.executable, __file__, name, "--child", f"--seconds={seconds}", f"--folder={folder}"]
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    failures = sorted(folder.glob("failed-*"))
    print(f"{name}: {ended.stderr.strip().splitlines()[-1]}", *failures, sep="\n  ", flush=True)
    return not (failures or ended.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=NAMES, help=f"of {', '.join(NAMES)}")
    parser.add_argument("--seconds", type=int, default=180, help="for each target")
    parser.add_argument("--folder", type=Path, default=ROOT / ".tools" / "fuzz")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        fuzz(given.targets[0], given.folder, given.seconds)
    held = [run_apart(name, given.folder.resolve() / name, given.seconds) for name in given.targets]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
