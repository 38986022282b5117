"""Times jagfeed beside its peers. A ratio above 1 is better than the baseline beside it."""

import argparse
import dataclasses
import importlib
import json
import time
import traceback
from pathlib import Path

from report import OUTPUT, Result

# Each is a module with `run(shrink) -> Report`, where `shrink` divides the size of the job.
SECTIONS = (
    *("stream", "verbs", "views", "plans", "ingest", "files", "latency", "crowd", "delay", "scale"),
    *("spread", "paging", "training"),
)
QUICK_SHRINK = 100


def run_section(name: str, shrink: int, folder: Path) -> None:
    start = time.perf_counter()
    section = importlib.import_module(name)
    print(f"\n== {name}: {(section.__doc__ or '').splitlines()[0]}")
    records, table = [], ""
    for row in section.run(shrink):
        if isinstance(row, str):
            table = row
            print()
        else:
            ratio = {"ratio": row.ratio} if isinstance(row, Result) else {}
            records.append({"table": table} | dataclasses.asdict(row) | ratio)
        print(row, flush=True)
    path = folder / f"{name}.json"
    path.write_text(json.dumps(records, indent=1) + "\n")
    print(f"\nWrote {path} after {time.perf_counter() - start:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--quick", action="store_true", help="tiny inputs, to check that it works")
    args = parser.parse_intermixed_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)} among {', '.join(SECTIONS)}")
    shrink, folder = (QUICK_SHRINK, OUTPUT / "quick") if args.quick else (1, OUTPUT)
    folder.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in args.sections or SECTIONS:
        try:
            run_section(name, shrink, folder)
        except Exception:  # The other sections are still worth having.
            traceback.print_exc()
            failed.append(name)
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
