"""Pushes the paragraphs of text files as rows of bytes, and streams them back shuffled."""

import argparse
import re
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np

import jagfeed

BATCH_SIZE = 64
BLANK_LINES = re.compile(rb"\n\s*\n")


def standard_library() -> list[Path]:
    sources = Path(sysconfig.get_path("stdlib")).rglob("*.py")
    return sorted(path for path in sources if "site-packages" not in path.parts and path.is_file())


def paragraphs(path: Path) -> list[bytes]:
    """With plain newlines, whichever way the file's lines end."""
    try:
        text = path.read_text("utf-8-sig", "surrogateescape").encode("utf-8", "surrogateescape")
    except OSError as error:
        sys.exit(f"cannot read {path}: {error.strerror}")
    if b"\0" in text:
        sys.exit(f"{path} holds NUL bytes, so it is binary or UTF-16; save it as UTF-8")
    return [part.strip(b"\n") for part in BLANK_LINES.split(text) if part.strip()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: Python's standard library")
    files = parser.parse_args().files or standard_library()
    rows = [row for path in files for row in paragraphs(path)]
    if not rows:
        sys.exit("the files hold no text")

    with jagfeed.serve() as server:
        client = jagfeed.connect(server.address)
        dataset = client.create("paragraphs", {"text": jagfeed.Field("uint8", (-1,))})
        dataset.extend({"text": rows})
        real = sum(map(len, rows))
        print(f"Pushed {len(rows):,} paragraphs, {real:,} bytes, from {len(files):,} files.")

        loader = dataset.batches(batch_size=BATCH_SIZE, shuffle=True)
        seen = np.zeros(len(rows), np.int64)
        for batch in loader:
            np.add.at(seen, batch.row_ids, 1)
            for row_id, text, mask in zip(
                batch.row_ids, batch["text"], batch.mask("text"), strict=True
            ):
                if text[mask].tobytes() != rows[row_id] or text[~mask].any():
                    sys.exit(f"row {row_id} came back changed")
        if (seen != 1).any():
            sys.exit(f"{(seen != 1).sum()} rows did not come back exactly once")
        print(f"Each came back once and intact, in {len(loader):,} shuffled batches.")

        # An epoch of its own, so that the time is jagfeed's and not the check's.
        start = time.perf_counter()
        padded = sum(batch["text"].size for batch in loader)
        rate = len(rows) / (time.perf_counter() - start)
        print(f"{rate:,.0f} rows a second; {1 - real / padded:.1%} of the batches is padding.")


if __name__ == "__main__":
    main()
