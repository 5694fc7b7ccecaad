"""Files that `segment` writes, and how it knows them again.

A note in a hidden folder beside each file holds its hash and what it was made from. A file with no
note, or with another hash, is the user's and is never replaced.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lungfeat.atomic import atomic_file
from lungfeat.io.weights import sha256

NOTES = ".lungfeat"


@dataclass(frozen=True)
class Output:
    path: Path

    def is_foreign(self) -> bool:
        """Whether something that `segment` never wrote is in the way."""
        return (self.path.exists() or self.path.is_symlink()) and not (self.path.is_file() and self._notes())

    def is_edited(self) -> bool:
        return self.path.exists() and sha256(self.path) not in self._notes()

    def facts(self, recipe: str) -> dict[str, Any] | None:
        """What `write` was told about the present file, if that was made from `recipe`."""
        note = self._notes().get(sha256(self.path)) if self.path.exists() else None
        return note["facts"] if note and note["recipe"] == recipe else None

    def write(self, save: Callable[[Path], None], recipe: str, facts: dict[str, Any]) -> None:
        """The note goes first and keeps the old file's entry, so a kill between the writes is harmless."""
        present = sha256(self.path) if self.path.exists() else None
        notes = {digest: note for digest, note in self._notes().items() if digest == present}
        with atomic_file(self.path) as scratch:
            save(scratch)
            with atomic_file(self._note_path) as note:
                note.write_text(json.dumps(notes | {sha256(scratch): {"recipe": recipe, "facts": facts}}))

    @property
    def _note_path(self) -> Path:
        return self.path.parent / NOTES / f"{self.path.name}.json"

    def _notes(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._note_path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}
