"""Reads docs/promises.md."""

import re
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parents[1] / "docs" / "promises.md"


class Promise(NamedTuple):
    """`code` holds the names in its third column, and `tests` the node ids of the tests in its fourth."""

    number: int
    code: list[str]
    tests: list[str]


def promises():
    rows = (line.split("|")[1:-1] for line in PAGE.read_text(encoding="utf-8").splitlines())
    return [
        Promise(
            int(row[0]), re.findall(r"`([^`]+)`", row[2]), [f"test/{test}" for test in re.findall(r"`([^`]+)`", row[3])]
        )
        for row in rows
        if row and row[0].strip().isdigit()
    ]
