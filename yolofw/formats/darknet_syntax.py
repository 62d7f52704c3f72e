"""The line grammar of Darknet's cfg files: sections of key=value."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from yolofw.errors import InputError

_ALIASES = {"network": "net", "conv": "convolutional", "max": "maxpool", "conn": "connected", "avg": "avgpool"}
# Darknet reads a number's longest prefix: "18(classes+5)*3" is 18. A decimal comma would lose its fraction.
_NUMBER = re.compile(r"([-+]?(?:\d{1,15}(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,2})?)(?:[^\d,.].*|,)?")


@dataclass
class Section:
    """One [name] and its options. It remembers which were read, so that the rest can be looked into."""

    path: Path
    name: str
    line: int
    values: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)

    def place(self, key: str = "") -> str:
        return f"{self.path}, line {self.lines.get(key, self.line)}"

    def fault(self, message: str, key: str = "") -> InputError:
        return InputError(f"{self.place(key)}: {message}")

    def text(self, key: str, default: str | None = None) -> str:
        self.used.add(key)
        value = self.values.get(key, default)
        if value is None:
            raise self.fault(f"[{self.name}] needs {key}=.")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        return self._parse(key, self.text(key, None if default is None else str(default)))

    def integer(self, key: str, default: int | None = None) -> int:
        return int(self.number(key, default))

    def flag(self, key: str) -> bool:
        return self.integer(key, 0) != 0

    def numbers(self, key: str) -> list[float]:
        return [self._parse(key, item) for item in self.text(key).rstrip(",").split(",")]

    def _parse(self, key: str, text: str) -> float:
        if match := _NUMBER.fullmatch(text):
            return float(match[1])
        raise self.fault(f"{key}= needs a number such as 3 or 0.5, not {text[:40]!r}.", key)


def parse_sections(text: str, path: Path) -> list[Section]:
    sections: list[Section] = []
    for number, raw_line in enumerate(text.splitlines(), 1):
        line = "".join(raw_line.partition("#")[0].split()).lower()
        if not line or line.startswith(";"):
            continue
        key, equals, value = line.partition("=")
        if header := re.fullmatch(r"\[(\w+)\](;.*)?", line):
            sections.append(Section(path, _ALIASES.get(header[1], header[1]), number))
        elif equals and sections:
            sections[-1].values.setdefault(key, value)  # as in Darknet, the first of a repeated key wins
            sections[-1].lines.setdefault(key, number)
        else:
            expected = "key=value or a [section]" if sections else "[net], which opens a Darknet cfg"
            raise InputError(f"{path}, line {number}: expected {expected}, found {raw_line.strip()[:40]!r}.")
    if not sections or sections[0].name != "net":
        raise InputError(f"{path} is not a Darknet cfg: its first section must be [net].")
    return sections
