"""What a barcode or a QR code says. This is apart from the decoder, which the running program's main process omits."""

from typing import Literal, NamedTuple

Symbology = Literal["EAN-13", "EAN-8", "UPC-A", "UPC-E", "Code 128", "QR Code", "Data Matrix"]


class Code(NamedTuple):
    symbology: Symbology
    text: str  # a product's digits as they are printed under the bars. Empty if the code holds data that is not text
    gtin: str = ""  # a product's number in its one canonical form. Empty if this is not a product's code
    centre: tuple[float, float] = (0.5, 0.5)  # across and down, as shares of the view


class Scan(NamedTuple):
    codes: tuple[Code, ...] = ()
    near: bool = False  # none was read, but something looks like one
