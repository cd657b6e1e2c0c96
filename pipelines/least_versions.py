"""Write a pip constraints file that pins each requirement in pyproject.toml to the least version that it allows."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
requirements = [
    line for group in (project["dependencies"], *project["optional-dependencies"].values()) for line in group
]
bounds = [re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement) for requirement in requirements]
Path(sys.argv[1]).write_text("".join(f"{bound[1]}=={bound[2]}\n" for bound in bounds if bound))
