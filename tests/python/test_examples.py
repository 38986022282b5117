"""The demo, and the code in the docs."""

import re
import subprocess
import sys

import pytest
from support import ROOT, shared_file


def code_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


def run(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def demo(*files):
    return run(ROOT / "examples" / "demo.py", *files)


def test_readme():
    result = run("-c", code_in("README.md"))
    assert (result.stderr, result.stdout) == (
        "",
        "[[7, 0], [5, 6]] [1 2] [0 1]\n[[8, 9, 10]] [3] [1]\n",
    )


@pytest.mark.parametrize("page", ["api.md", "views.md", "training.md"])
def test_sdk_page(page):
    code = code_in(f"docs/{page}")
    assert "assert" in code
    result = run("-c", code)
    assert (result.returncode, result.stderr) == (0, "")


def test_demo_on_the_standard_library():
    assert re.search(r"once and intact.*\n[\d,]+ rows a second; [\d.]+% ", demo().stdout)


def test_demo_on_a_treebank():
    assert "Pushed 2,001 paragraphs" in demo(shared_file("corpus/ud_ewt_dev.upos.tsv")).stdout


@pytest.mark.parametrize(
    "saved", [b"ab\nc\n\nd\n", b"\xef\xbb\xbfab\r\nc\r\n\r\nd", b"\n\na\xe9\nc\n \n\n\nd\n\n"]
)
def test_demo_reads_text_however_it_was_saved(tmp_path, saved):
    (tmp_path / "text").write_bytes(saved)
    output = demo(tmp_path / "text").stdout
    assert "Pushed 2 paragraphs, 5 bytes" in output
    assert "37.5% of the batches is padding" in output


def test_demo_names_a_file_that_it_cannot_use(tmp_path):
    (tmp_path / "wide").write_text("text", encoding="utf-16")
    assert "wide holds NUL bytes" in demo(tmp_path / "wide").stderr
    assert "absent: No such file" in demo(tmp_path / "absent").stderr
