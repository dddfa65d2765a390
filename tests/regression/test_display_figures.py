import json

import pytest

from edgecap_runtime import DisplayReader, read_photo

pytestmark = pytest.mark.slow


def validation_photos(real_data):
    for row in map(json.loads, (real_data / "print/val.jsonl").read_text().splitlines()):
        yield row, real_data / "print" / row["image"]


def test_most_fuel_pumps_are_read_and_hardly_any_is_firmly_misread(real_data):
    reader = DisplayReader()
    pumps = [(row["about"], path) for row, path in validation_photos(real_data) if row["kind"] == "display"]
    outcomes = []
    for about, path in pumps:
        for display in reader.read(read_photo(path))[:1]:
            if display.text:
                outcomes.append((abs(float(display.text.replace(":", "")) - about) <= 1, display.is_firm))
    assert outcomes.count((True, True)) + outcomes.count((True, False)) >= 0.8 * len(pumps)
    assert outcomes.count((True, True)) >= 0.5 * len(pumps)
    assert outcomes.count((False, True)) <= 1
    assert outcomes.count((False, False)) <= 3


def test_packs_receipts_banknotes_and_codes_are_not_taken_for_displays(real_data):
    reader = DisplayReader()
    paths = [path for row, path in validation_photos(real_data) if row["kind"] != "display"]
    found = [display for path in paths for display in reader.read(read_photo(path))]
    assert len(paths) > 100
    assert not any(display.text for display in found)
    assert len(found) <= 4
