"""review.csv: the user's decisions on cases, and the mask and scan that each was made on.

The file is the user's. What a decision was made on is noted in the store when a command first sees it, and
a decision that has lapsed is moved to the column `lapsed`, so that it can be made again by hand.
"""

import csv
import io
import json
import logging
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import pandas as pd

from lungfeat.atomic import atomic_file
from lungfeat.cohort.folder import RunFolder, file_version
from lungfeat.cohort.register import Register, read_register
from lungfeat.errors import LungfeatError, TableError
from lungfeat.identifiers import few, restore_ids
from lungfeat.tables import optional_column, write_table
from lungfeat.tables.text import read_text
from lungfeat.tables.writer import GUARDED

logger = logging.getLogger(__name__)

DECISIONS = ("accept", "reject")
COLUMNS = ("case_id", "decision", "note")
_WORDS = {"": "", "accept": "accept", "accepted": "accept", "reject": "reject", "rejected": "reject"}


@dataclass
class Review:
    """The file as it is now. Whoever changes it holds the folder's lock."""

    folder: RunFolder

    @property
    def path(self) -> Path:
        return self.folder.path / "review.csv"

    @cached_property
    def known(self) -> Register:
        return read_register(self.folder)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Every cell as text, with the IDs spelled as the run has them."""
        if not self.path.exists() or not self.path.stat().st_size:
            return pd.DataFrame(columns=COLUMNS, dtype=object)
        rows = _read_rows(self.path)
        rows = rows.rename(
            columns={found: name for name in COLUMNS if (found := optional_column(rows, name))}
        )
        if not {"case_id", "decision"} <= set(rows):
            raise TableError(f"{self.path} needs the headings case_id and decision in its first row.")
        for number, word in rows["decision"].items():
            if word.lower() not in _WORDS:
                raise TableError(
                    f"{self.path}, row {number}: the decision is {word!r}. Write accept or reject."
                )
        regions: dict[str, list[str]] = {}  # a row that names a scan stands for one on each of its regions
        for case_id, entry in self.known.items():
            if entry.scan_id not in self.known and entry.state != "superseded":
                regions.setdefault(entry.scan_id, []).append(case_id)
        ids = [regions.get(name, [name]) for name in restore_ids(rows["case_id"], [*self.known, *regions])]
        rows = rows.assign(case_id=pd.Series(ids, rows.index, object), note=rows.get("note", ""))
        return rows.explode("case_id", ignore_index=True)

    @cached_property
    def bindings(self) -> dict[str, list[str]]:
        """By case: a decision, and the keys of the scan and the mask that it was made on."""
        try:
            return dict(json.loads((self.folder.store / "review.json").read_bytes()))
        except (FileNotFoundError, ValueError):
            return {}

    def stated(self) -> dict[str, str]:
        """The decisions in the file, lapsed or not. Of two on one case, the rejection counts."""
        found: dict[str, str] = {}
        for case_id, word in zip(self.rows["case_id"], self.rows["decision"], strict=True):
            if word and found.get(case_id) != "reject":
                found[case_id] = _WORDS[word.lower()]
        return found

    def decisions(self) -> dict[str, str]:
        """The decisions that hold."""
        return {name: decision for name, decision in self.stated().items() if self._holds(name, decision)}

    def notes(self) -> dict[str, str]:
        return {
            name: note for name, note in zip(self.rows["case_id"], self.rows["note"], strict=True) if note
        }

    def warn_of_slips(self) -> None:
        decided = self.rows[self.rows["decision"] != ""]
        if unknown := sorted(set(decided["case_id"]) - set(self.known)):
            logger.warning("review.csv decides on %s, but the run has no such case_id.", few(unknown))
        words = decided["decision"].str.lower().map(_WORDS).groupby(decided["case_id"]).nunique()
        if both := list(words.index[words > 1]):
            logger.warning("review.csv both accepts and rejects %s, which count as rejected.", few(both))

    def decide(self, case_id: str, decision: str, note: str | None) -> None:
        """Set the decision on the case as it is now, or take it back with "". None keeps the note."""
        if decision not in ("", *DECISIONS):
            raise LungfeatError(f"A decision is accept or reject, not {decision!r}.")
        if case_id not in self.known:
            raise LungfeatError(f"{self.folder.path} has no case {case_id!r}.")
        if case_id not in set(self.rows["case_id"]):
            self.rows = pd.concat(
                [self.rows, pd.DataFrame({"case_id": [case_id]})], ignore_index=True
            ).fillna("")
        mine = self.rows["case_id"] == case_id
        self.rows.loc[mine, "decision"] = decision
        if note is not None:
            self.rows.loc[mine, "note"] = note
        write_table(self.rows, self.path)
        self.bindings.pop(case_id, None)
        self._bind([case_id] if decision else [], just_made=True)

    def settle(self) -> None:
        """Note what new decisions were made on, and set aside those that have lapsed."""
        stated = self.stated()
        self._bind(stated)
        if lapsed := [
            name for name, word in stated.items() if not self._holds(name, word) and self._is_measured(name)
        ]:
            mine = self.rows["case_id"].isin(lapsed) & (self.rows["decision"] != "")
            self.rows.loc[mine, "lapsed"] = self.rows.loc[mine, "decision"]
            self.rows.loc[mine, "decision"] = ""
            write_table(self.rows, self.path)
            self._bind([])
            logger.warning(
                "The mask or the scan of %s has changed since its review. Review it again.", few(lapsed)
            )

    def rename(self, new_ids: dict[str, str]) -> None:
        """What each decision was made on is noted under both IDs first, so that a stop cannot unbind it."""
        if (mine := self.rows["case_id"].isin(new_ids)).any():
            self.bindings |= {new: self.bindings[old] for old, new in new_ids.items() if old in self.bindings}
            self._save_bindings()
            self.rows.loc[mine, "case_id"] = self.rows.loc[mine, "case_id"].map(new_ids)
            write_table(self.rows, self.path)
            self._bind([])

    def forget(self, case_ids: Collection[str]) -> None:
        if (mine := self.rows["case_id"].isin(case_ids)).any():
            self.rows = self.rows[~mine]
            write_table(self.rows, self.path)
        self._bind([])

    def _bind(self, case_ids: Iterable[str], just_made: bool = False) -> None:
        stated = self.stated()
        found = {name: self._binding(name, stated[name], just_made) for name in case_ids}
        self.bindings = {
            name: each for name, each in (self.bindings | found).items() if each and name in stated
        }
        self._save_bindings()

    def _save_bindings(self) -> None:
        if self.bindings or (self.folder.store / "review.json").exists():
            with atomic_file(self.folder.store / "review.json") as scratch:
                scratch.write_text(json.dumps(self.bindings))

    def _binding(self, case_id: str, decision: str, just_made: bool = False) -> list[str]:
        """A decision that is older than an edit was made on the mask that was measured before it."""
        if (noted := self.bindings.get(case_id)) and noted[0] == decision:
            return noted
        if case_id not in self.known or not (keys := _keys(self.folder, case_id)):
            return []
        scans, masks, measured = keys
        if measured not in masks and not just_made:
            is_older = self.path.stat().st_mtime_ns < self.folder.mask(case_id).stat().st_mtime_ns
            masks = (measured,) if is_older else masks
        return [decision, scans[0], masks[0]]

    def _is_measured(self, case_id: str) -> bool:
        """Until its file has been read, a mask that was only saved again looks like an edit."""
        keys = _keys(self.folder, case_id)
        return keys is not None and keys[2] in keys[1]

    def _holds(self, case_id: str, decision: str) -> bool:
        binding = self._binding(case_id, decision)
        keys = _keys(self.folder, case_id) if binding else None
        return not keys or (binding[1] in keys[0] and binding[2] in keys[1])


def _read_rows(path: Path) -> pd.DataFrame:
    """By row number. Typed rows are often shorter or longer than the first, which `read_table` would refuse."""
    try:
        text = read_text(path).lstrip()
        lines = list(
            csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.split("\n")[0].count), strict=True)
        )
    except (TableError, csv.Error) as error:
        raise TableError(
            f"{path} cannot be read. Save it as CSV UTF-8, and close any quotation mark."
        ) from error
    width = max(map(len, lines), default=0)
    first, *rows = [
        [re.sub(GUARDED, r"\1", cell.strip()) for cell in line] + [""] * (width - len(line))
        for line in lines or [[]]
    ]
    headings = [
        name if name and name not in first[:at] else f"column {at + 1}" for at, name in enumerate(first)
    ]
    filled = {number: row for number, row in enumerate(rows, 2) if any(row)}
    return pd.DataFrame(list(filled.values()), list(filled), headings, dtype=object)


Keys = tuple[tuple[str, ...], tuple[str, ...], str]


def _keys(folder: RunFolder, case_id: str) -> Keys | None:
    """What stands for a case's scan, for its mask as it is now, and for the mask that was measured."""
    return _read_keys(folder, case_id, file_version(folder.record_file(case_id), folder.mask(case_id)))


@lru_cache(maxsize=2**14)
def _read_keys(folder: RunFolder, case_id: str, _version: object) -> Keys | None:
    if (record := folder.record(case_id)) is None or not record.labels:
        return None
    file = folder.mask_sha256(case_id)
    masks = (record.labels, record.mask_sha256) if file in ("", record.mask_sha256) else (file,)
    return tuple(filter(None, (record.voxels, record.fingerprint))), masks, record.labels
