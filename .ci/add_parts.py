"""Adds the examples of docs/architecture.md to a scratch copy of the tree, for .ci/thorough."""

import re
from pathlib import Path

page = Path("docs/architecture.md").read_text("utf-8")


def append(path, text):
    with open(path, "a", encoding="utf-8") as file:
        file.write(f"\n{text}\n")


for path, code in re.findall(r"`(fastbp/\S+\.pxd)`.*?```cython\n(.*?)```", page, re.DOTALL):
    append(path, code)
append("fastbp/rules/batch.py", re.findall(r"```py\n(.*?)```", page, re.DOTALL)[0])
append("fastbp/__init__.pyi", re.findall(r"`(from \.rules.*?)`", page)[0])
for entry, table, path in re.findall(r"add `(.*?)`.*? to `(\w+)` in\s`(\S+)`", page):
    source = Path(path).read_text("utf-8")
    Path(path).write_text(source.replace(f"{table} = {{", f"{table} = {{{entry},"), "utf-8")
