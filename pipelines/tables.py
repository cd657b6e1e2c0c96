"""Writes measured tables into the docs, between `<!-- table: NAME -->` and `<!-- end -->`."""

import re
import sys
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def publish(name, header, rows):
    """Print each row as it is measured, then put the table in the page that has its marker."""
    lines = ["| " + " | ".join(header) + " |", "|" + "---|" * len(header)]
    print(f"\n{name}", *lines, sep="\n")
    for row in rows:
        lines.append("| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
        print(lines[-1], flush=True)
    marker = re.compile(f"(?<=<!-- table: {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    for page in DOCS.glob("*.md"):
        if marker.search(text := page.read_text()):
            page.write_text(marker.sub(lambda _: "\n" + "\n".join(lines) + "\n\n", text, count=1))


def run_named(functions):
    """Call the functions that the command line names, or else all of them."""
    by_name = {function.__name__: function for function in functions}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"nothing is called {', '.join(unknown)}: choose from {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
