"""What a code is called: by the wearer, or else by the table of products."""

import logging
from collections.abc import Sequence
from typing import Literal, NamedTuple

from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.reading.code import Code, stored_form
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


def ruled_out_by(code: Code, things: ThingStore) -> frozenset[str]:
    """The taught things that cannot be the pack with this barcode, however like it they look."""
    if not code.gtin:
        return frozenset()
    owners = {number: name for number, name in things.read().names_by_code.items() if number.isdigit()}
    return frozenset(name for name in owners.values() if name != owners.get(code.gtin))
