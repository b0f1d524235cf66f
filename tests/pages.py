"""The pages of the manual, and the examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
NOT_RUN = "# Not run by the tests"


def text_of(page):
    """`page` is a file's name in `docs/`, or a whole path."""
    return (ROOT / "docs" / page).read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)
