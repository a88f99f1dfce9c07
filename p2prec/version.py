"""The package's version, and a hash that tells two engines of one version apart."""

import ast
import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

__version__ = "0.3.0"

_NO_PART_IN_RESULTS = (
    *("cli/", "results/reporting/", "testing.py"),
    # An audit only chooses runs and reads them.
    *("experiment/auditing.py", "experiment/battery.py", "experiment/scorecard.py"),
)


@cache
def engine_version() -> str:
    """Such as 0.3.0+1a2b3c4d5e6f. Two installs from git can differ under one version number."""
    root = Path(__file__).parent
    names = (path.relative_to(root).as_posix() for path in root.rglob("*.py"))
    files = {n: (root / n).read_bytes() for n in names if not n.startswith(_NO_PART_IN_RESULTS)}
    return f"{__version__}+{code_hash(files)[:12]}"


def code_hash(files: Mapping[str, bytes], entry: str = "") -> str:
    """Of what the source does: comments, docstrings and layout have no part in it."""
    digest = hashlib.sha256(entry.encode())
    for name in sorted(files):
        words: list[object] = [name]
        _spell(ast.parse(files[name]), words)
        digest.update(repr(words).encode())
    return digest.hexdigest()


def _spell(node: object, words: list[object]) -> None:
    if isinstance(node, list):
        for each in node:
            if not (type(each) is ast.Expr and type(each.value) is ast.Constant):
                _spell(each, words)
        words.append(())
    elif isinstance(node, ast.AST):
        words.append(type(node).__name__)
        for name in node._fields:
            # Empty fields are left out, since new versions of Python add some.
            if name != "ctx" and (value := getattr(node, name)) not in (None, []):
                words.append(name)
                _spell(value, words)
    else:
        words.append([node])
