"""The benchmarks that there are, and the JSON file of what they measured."""
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .figures import Figure, Target


def benchmark_names() -> list[str]:
    return sorted(path.stem for path in (Path(__file__).parent.parent / "benchmarks").glob("*.py"))


@dataclass
class Results:
    hardware: str
    quick: bool
    figures: dict[str, list[Figure]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Results":
        saved = json.loads(path.read_text())
        figures = {
            name: [Figure(**{**entry, "target": entry["target"] and Target(**entry["target"])}) for entry in entries]
            for name, entries in saved["figures"].items()}
        return cls(**{**saved, "figures": figures})

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
        draft.replace(path)

    def forget(self, name: str) -> None:
        self.figures.pop(name, None)
        self.skipped.pop(name, None)

    def of(self, names: list[str]) -> list[Figure]:
        return [figure for name in names for figure in self.figures.get(name, [])]
