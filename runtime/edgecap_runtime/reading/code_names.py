"""What a code is called: by the wearer, or else by the table of products."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.reading.code import Code
from edgecap_runtime.reading.product_table import ProductTable
from edgecap_runtime.scene.thing_store import ThingStore

log = logging.getLogger(__name__)


class NamedCode(NamedTuple):
    code: Code
    name: str | None = None
    source: Literal["taught", "table"] | None = None
    table_has_failed: bool = False


def with_names(codes: Sequence[Code], things: ThingStore, table: ProductTable | None = None) -> list[NamedCode]:
    taught = things.read().names_by_code if codes else {}
    return [_named(code, taught, table or ProductTable()) for code in codes]


def _named(code: Code, taught: dict[str, str], table: ProductTable) -> NamedCode:
    if name := taught.get(stored_form(code)):
        return NamedCode(code, name, "taught")
    try:
        name = table.name_of(code) if code.gtin else None
    except EdgecapError as error:
        log.warning("%s", error)
        return NamedCode(code, table_has_failed=True)
    return NamedCode(code, name, "table") if name else NamedCode(code)


def stored_form(code: Code) -> str:
    """A product's number, or else a hash: the text may be a ticket, or a network's password."""
    return code.gtin or hashlib.sha256(code.text.encode(errors="replace")).hexdigest()


def codes_to_learn(seen: Iterable[Code]) -> list[str]:
    """The distinct codes of a lesson. A product's number comes before a QR code, which a whole brand may share."""
    codes = [code for code in seen if code.text]
    products = [code for code in codes if code.gtin]
    return list(dict.fromkeys(map(stored_form, products or codes)))
