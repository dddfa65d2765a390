"""What every format of caption file is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field

# What people call each split, in a column or as a folder.
SPLITS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(slots=True)
class Entry:
    """One photo, as a caption file describes it."""

    id: int | str
    file_name: str
    split: str | None = None
    captions: list[str] = field(default_factory=list)
    flagged: int = 0  # captions that the file itself marks as unfit

    def add(self, caption: str, flags: Sequence[object] = ()) -> None:
        if flags and any(str(flag).strip().lower() in ("true", "1", "yes") for flag in flags):
            self.flagged += 1
        elif caption.strip():
            self.captions.append(" ".join(caption.split()))
