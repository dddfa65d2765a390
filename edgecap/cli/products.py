"""`edgecap products`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgecap.cli.options import Json
from edgecap.cli.output import print_json, print_row
from edgecap.progress import note, track_reading
from edgecap_runtime.errors import EdgecapError

if TYPE_CHECKING:
    from edgecap_runtime.reading.product_table import ProductTable


def products(
    path: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Open Food Facts' export, or a CSV of codes and names.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Drop the products that were imported before.")] = False,
    look_up: Annotated[str | None, Option(metavar="CODE", help="Print the name that the table has for a code.")] = None,
    as_json: Json = False,
) -> None:
    """Import the names of products, by their barcodes. With no file, tell how many there are."""
    from edgecap_runtime.reading.product_table import ProductTable

    if (path and look_up is not None) or (replace and not path):
        raise EdgecapError("Give a file to import, with or without --replace, or else --look-up CODE.")
    table = ProductTable()
    if path:
        _import(table, path, replace, as_json)
    elif look_up is not None:
        _look_up(table, look_up, as_json)
    elif as_json:
        print_json({"table": str(table.path), "products": table.count()})
    else:
        print_row(f"Products in {table.path}: {table.count():,}.")


def _import(table: "ProductTable", path: Path, replace: bool, as_json: bool) -> None:
    from edgecap.data.product_files import ProductFile
    from edgecap_runtime.reading.product_table import SQLITE_MAGIC, ProductTable

    with path.open("rb") as file:
        source = ProductFile(path, file)
        if file.peek().startswith(SQLITE_MAGIC):  # a table that was made on another machine
            rows = ProductTable(path).rows()
        else:
            rows = track_reading(source.rows(), file, "Importing")
        done = table.add(rows, replace)
    for fault, left in source.left_out.items():
        example = f'line {left.first_line}, "{left.first_code}"'
        note(f"{path}: left out {left.rows:,} of the rows, with {fault}. The first is {example}.")
    if done.disputed:
        note(f"{path}: {done.disputed:,} of the codes came with two different names. The last is used.")
    if as_json:
        left_out = sum(left.rows for left in source.left_out.values())
        print_json({"table": str(table.path), "products": done.total, "imported": done.products, "left_out": left_out})
    else:
        print_row(f"Imported {done.products:,}. Products in {table.path}: {done.total:,}.")


def _look_up(table: "ProductTable", written: str, as_json: bool) -> None:
    from edgecap_runtime.reading import gtin

    digits = "".join(written.replace("-", " ").split())
    if not (digits.isascii() and digits.isdigit() and len(digits) <= gtin.LONGEST):
        raise EdgecapError(f'"{written}" is not a barcode\'s number.', "Give the digits under the bars.")
    name = table.look_up(digits)
    if name is None and len(digits) == 8 and digits.startswith("0"):
        name = table.look_up(gtin.from_upc_e(digits))
    if as_json:
        print_json({"code": digits, "name": name})
    elif name:
        print_row(digits, name)
    else:
        note(f"{digits} is not in {table.path}.")
