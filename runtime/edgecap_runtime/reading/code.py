"""What a barcode or a QR code says. This is apart from the decoder, which the running program's main process omits."""

import hashlib
from typing import Literal, NamedTuple

Symbology = Literal["EAN-13", "EAN-8", "UPC-A", "UPC-E", "Code 128", "QR Code", "Data Matrix"]
_HELD_WITHIN = 0.4  # of the middle, as a share of the view


class Code(NamedTuple):
    symbology: Symbology
    text: str  # a product's digits as they are printed under the bars. Empty if the code holds data that is not text
    gtin: str = ""  # a product's number in its one canonical form. Empty if this is not a product's code
    centre: tuple[float, float] = (0.5, 0.5)  # across and down, as shares of the view

    @property
    def is_held(self) -> bool:
        """A code at the edge of the view may be the next pack's."""
        return all(abs(share - 0.5) <= _HELD_WITHIN for share in self.centre)


class Scan(NamedTuple):
    codes: tuple[Code, ...] = ()
    near: bool = False  # none was read, but something looks like one
    extent: float = 0.0  # the width of the largest, read or not, as a share of the view's longer side


def stored_form(code: Code) -> str:
    """A product's number, or else a hash: the text may be a ticket, or a network's password."""
    return code.gtin or hashlib.sha256(code.text.encode(errors="replace")).hexdigest()
