"""Text from names and files, made safe to show."""

import re

# The C0 and C1 controls but the line feed, the characters that reorder a line, and the surrogates
# that stand for a file name's undecodable bytes.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """The text, with an escape in place of each character that a terminal would obey."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
