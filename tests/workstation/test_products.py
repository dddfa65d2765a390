"""`edgecap products`, and the table that it fills."""

import gzip
import json
import sqlite3
import tracemalloc
from contextlib import closing

import pytest

from edgecap.cli.products import products
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.reading import gtin
from edgecap_runtime.reading.code import Code
from edgecap_runtime.reading.product_table import ProductTable
from tests.helpers import edgecap

CLEAN = "code,name\n4006381333931,Crème fraîche\n012345678905,Oats\n"
BOTH = {4006381333931: "Crème fraîche", 12345678905: "Oats"}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))

    def load(content, **options):
        path = tmp_path / "products.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        products(path, **options)
        return dict(ProductTable().rows())

    return load


def valid(number):
    return next(code for digit in range(10) if gtin.has_check_digit(code := f"{number}{digit}"))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        gzip.compress(CLEAN.encode(), mtime=0),
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "My shopping, 2026\n\n" + CLEAN.replace("\n", "\n,\n") + CLEAN,
        "Item code,Product Name, EAN-13 \n1,Crème fraîche,4006381333931\n2,Oats,12345678905",
        "4006381333931,Crème fraîche\n012345678905,Oats\n",
        "Crème fraîche;4 006381 333931\nOats;0-12345-67890-5\n",
        'barcode,name\n="4006381333931",Crème fraîche\n\'012345678905,Oats\n',
        "gtin,name\n4.006381333931E+12,Crème fraîche\n12345678905.0,Oats\n",
        'upc,name,quantity\n"4,006,381,333,931","Crème\nfraîche",3\n00012345678905,Oats,12\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_same_table(load, content):
    assert load(content) == BOTH


def test_open_food_facts_export_is_read_despite_its_faults(load, capsys):
    rows = [
        ["code", "url", "creator", "product_name", "generic_name", "quantity", "brands", "ingredients_text"],
        ["4006381333931", "u", "c", '"Best oat drink', "", "1 l", "Acme,Acme Ltd", "oats, " * 50_000],
        ["0012345678905", "u", "c", "Acme salt &amp; pepper", 'a 12" mill', "", "ACME", "\0"],
        [valid(500000000001), "u", "a stray\ttab", "Shifted", "", "", "", ""],
        [valid(500000000002), "u", "c", "Milk\rfree", "", "", "", ""],
        [valid(500000000003), "u", "c", "", "", "", "Nameless", ""],
        ["2000000000000000000012", "u", "c", "A shop's own", "", "", "", ""],
    ]
    export = gzip.compress("\n".join(map("\t".join, rows)).encode() + b"\xff\n")
    assert load(export, as_json=True) == {4006381333931: 'Acme "Best oat drink, 1 l', 12345678905: "Acme salt & pepper"}
    assert json.loads(capsys.readouterr().out)["left_out"] == 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "5.01E+12,Beans\n", r"line 4: the row of 5.01E\+12 has a code that a spreadsheet has rounded"),
        (CLEAN.encode("cp1252"), "line 2: .* not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        ('code,name\n96385074,"Tea\n4006381333931,Pizza 12"\n', "line 2: a quotation mark is not closed"),
        ("name,code\nBeans, baked,96385074\n", "line 2: there are more cells"),
        ("code,name\n400638133393,Cream\n01234567890,Oats\n", "wrong check digit"),
        ("ean,upc,name\n", "two columns of codes"),
        ("96385074,Acme,Tea\n", "no header"),
        ("code,name\n", "no row"),
        ("", "no header"),
        (b"SQLite format 3\0" + bytes(200), "Cannot read"),
    ],
)
@pytest.mark.parametrize("replace", [False, True])
def test_a_bad_file_is_named_and_loses_nothing(load, content, cause, replace):
    load("code,name\n96385074,Mints\n")
    table = ProductTable().path
    before = table.read_bytes()
    with pytest.raises(EdgecapError, match=cause):
        load(content, replace=replace)
    assert table.read_bytes() == before
    assert not list(table.parent.glob(".*draft*"))


def test_imports_add_up_unless_one_replaces(load, capsys):
    load(CLEAN)
    later = "code,name\n012345678905,Porridge\n12345678905,Porridge, rolled\n96385075,Mistyped\n"
    assert load(later) == BOTH | {12345678905: "Porridge, rolled"}
    notes = " ".join(capsys.readouterr().err.split())
    assert 'with a wrong check digit. The first is line 4, "96385075"' in notes
    assert "1 of the codes came with two different names" in notes
    assert load("code,name\n96385074,Mints\n", replace=True) == {96385074: "Mints"}


@pytest.mark.parametrize("printed", ["01234565", "04252614"])
def test_upc_e_is_found_however_it_is_listed(load, printed):
    code = Code("UPC-E", printed, gtin.from_upc_e(printed))
    for listed in (printed, printed[1:], code.gtin, code.gtin[1:]):
        load(f"code,name\n{listed},Gum\n", replace=True)
        assert ProductTable().name_of(code) == "Gum"


def test_a_newer_or_damaged_table_is_left_as_it_is(load):
    load(CLEAN)
    path = ProductTable().path
    with closing(sqlite3.connect(path)) as table:
        table.execute("PRAGMA user_version = 2")
    for content, cause in ((path.read_bytes(), "newer edgecap"), (b"damaged" * 999, "--replace")):
        path.write_bytes(content)
        with pytest.raises(EdgecapError, match=cause):
            load(CLEAN)
        assert path.read_bytes() == content
    assert load(CLEAN, replace=True) == BOTH


def test_memory_does_not_grow_with_the_rows(load, tmp_path):
    load(CLEAN)
    path = tmp_path / "many.csv"
    path.write_text("code,name\n" + "".join(f"{valid(500000000000 + n)},{'x' * 150}\n" for n in range(10_000)))
    tracemalloc.start()
    products(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ProductTable().count() == 10_002
    assert peak < path.stat().st_size / 4


def test_a_table_is_carried_to_another_machine(load, tmp_path):
    load(CLEAN)
    board = {"XDG_DATA_HOME": tmp_path / "board"}
    assert edgecap("products", ProductTable().path, env=board).stdout.startswith("Imported 2.")
    found = edgecap("products", "--look-up", "0012345678905", "--json", env=board)
    assert json.loads(found.stdout) == {"code": "0012345678905", "name": "Oats"}
