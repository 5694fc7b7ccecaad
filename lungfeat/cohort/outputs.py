"""Files that we write where users may change them, and how we know them again.

A note holds each file's hash and what it was made from. A file with no note, or with another hash, is the
user's.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lungfeat.atomic import atomic_file
from lungfeat.io.weights import sha256

NOTES = ".lungfeat"


@dataclass(frozen=True)
class Output:
    path: Path
    notes: Path | None = None  # their folder, which by default is hidden beside the file

    def is_foreign(self) -> bool:
        """Whether something that we never wrote is in the way."""
        return (self.path.exists() or self.path.is_symlink()) and not (self.path.is_file() and self._notes())

    def is_edited(self) -> bool:
        return self.path.exists() and sha256(self.path) not in self._notes()

    def facts(self, recipe: str) -> dict[str, Any] | None:
        """What `write` was told about the present file, if that was made from `recipe`."""
        note = self._notes().get(sha256(self.path)) if self.path.exists() else None
        return note["facts"] if note and note["recipe"] == recipe else None

    def write(
        self, save: Callable[[Path], None], recipe: str = "", facts: dict[str, Any] | None = None
    ) -> None:
        """The note goes first and keeps the old file's entry, so a kill between the writes is harmless."""
        present = sha256(self.path) if self.path.exists() else None
        notes = {digest: note for digest, note in self._notes().items() if digest == present}
        with atomic_file(self.path) as scratch:
            save(scratch)
            self._write_notes(notes | {sha256(scratch): {"recipe": recipe, "facts": facts or {}}})

    def adopt(self) -> None:
        """Take the present file for ours, once what the user put there is safe elsewhere."""
        self._write_notes({sha256(self.path): {"recipe": "", "facts": {}}})

    def _write_notes(self, notes: dict[str, Any]) -> None:
        """Without them, as in a read-only run, the file counts as the user's."""
        with suppress(OSError), atomic_file(self._note_path) as scratch:
            scratch.write_text(json.dumps(notes))

    @property
    def _note_path(self) -> Path:
        return (self.notes or self.path.parent / NOTES) / f"{self.path.name}.json"

    def _notes(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._note_path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}
