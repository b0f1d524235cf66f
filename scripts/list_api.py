"""Lists the public Rust and Python API in `api/`, so that a change to it shows in the diff.

    python scripts/list_api.py [--check]

The Rust listing is read from rustdoc's pages. Their spelling changes between releases of Rust, so it is left alone
under any but the workspace's `rust-version`.
"""

import argparse
import difflib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bs4 import BeautifulSoup, Tag

ROOT = Path(__file__).resolve().parents[1]
LIBRARIES = ["protocol", "translation", "learn", "catalog", "ledger", "libsy", "llm-client", "server"]
MEMBERS = ", ".join(
    [
        "#implementations-list .method > .code-header",
        "#implementations-list .associatedconstant > .code-header",
        "#trait-implementations-list .impl > .code-header",
    ]
)
# A change to these breaks programs too, though no line of ours names them.
MARKERS = re.compile(r"impl(<.*>)? !(Send|Sync) ")


def output(*command: str | Path) -> str:
    environment = {**os.environ, "RUSTDOCFLAGS": "--deny warnings"}
    return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)


def code(element: Tag) -> str:
    for fold in element.select("summary"):
        fold.decompose()
    # These stand in blocks of their own, with no white space around them.
    text = element.get_text().replace("ⓘ", "").replace("#[non_exhaustive]pub", "#[non_exhaustive] pub")
    return re.sub(r"(?<!\s)where\b", " where", text).strip()


def rust_item(page: Path, pages: Path) -> Iterator[str]:
    html = BeautifulSoup(page.read_text(), "html.parser")
    if declaration := html.select_one("pre.item-decl"):  # a redirect has none
        yield "// " + "::".join([*page.parent.relative_to(pages).parts, page.name.split(".")[1]])
        yield code(declaration)
        markers = filter(MARKERS.match, map(code, html.select("#synthetic-implementations-list .code-header")))
        for member in [*map(code, html.select(MEMBERS)), *markers]:
            yield "    " + " ".join(member.split()).replace("( ", "(").replace(", )", ")")
        yield ""


def workspace() -> dict:
    metadata: dict = json.loads(output("cargo", "metadata", "--format-version=1", "--no-deps"))
    return metadata


def document() -> tuple[Path, list[str]]:
    """Runs rustdoc, and returns the folder of its pages with the names of the libraries."""
    output("cargo", "doc", "--locked", "--no-deps", "--workspace", "--lib", "--exclude=switchyard-python")
    return Path(workspace()["target_directory"]) / "doc", [f"switchyard_{it.replace('-', '_')}" for it in LIBRARIES]


def rust() -> str | None:
    pages, libraries = document()
    if not output("rustc", "--version").startswith(f"rustc {workspace()['packages'][0]['rust_version']}."):
        return None
    folders = (pages / name for name in libraries)
    items = (page for folder in folders for page in sorted(folder.rglob("*.*.html")))
    return "\n".join(line for page in items for line in rust_item(page, pages))


def python() -> str:
    with tempfile.TemporaryDirectory() as folder:
        stubgen = Path(sys.executable).with_name("stubgen")
        output(stubgen, "--quiet", "--parse-only", "--output", folder, "python/switchyard")
        stubs = {stub.relative_to(folder): stub.read_text() for stub in sorted(Path(folder).rglob("*.pyi"))}
    stubs.pop(Path("switchyard/_native.pyi"), None)
    sources = "".join(path.read_text() for path in (ROOT / "python/switchyard").rglob("*.py"))
    exported = set(re.findall(r"\w+", "".join(re.findall(r"^__all__ = \[(.*?)\]", sources, re.MULTILINE | re.DOTALL))))
    # Of a private module, only the classes that a public one exports.
    for path in [path for path in stubs if path.name.startswith("_") and path.stem != "__init__"]:
        classes = re.finditer(r"^(?:@.*\n)*class (\w+).*\n(?:    .*\n)*", stubs[path], re.MULTILINE)
        stubs[path] = "".join(found[0] for found in classes if found[1] in exported)
    return "\n".join(f"# {path.as_posix()}\n{text}" for path, text in stubs.items() if text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a listing is out of date")
    is_check = parser.parse_args().check
    for path, listing in {ROOT / "api/rust.txt": rust(), ROOT / "api/python.txt": python()}.items():
        if listing is None:
            print(f"{path.name} is skipped: this is not the workspace's `rust-version`")
        elif not is_check:
            path.write_text(listing)
        elif changes := list(difflib.unified_diff(path.read_text().splitlines(), listing.splitlines(), lineterm="")):
            sys.exit("\n".join([*changes, "The API has changed. If that is meant, run `python scripts/list_api.py`."]))


if __name__ == "__main__":
    main()
