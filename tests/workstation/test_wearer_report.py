"""The measures of `eval --report wearer`, on cases that are small enough to score by hand."""

import json

import cv2
import pytest

from edgecap.evaluation.wearer import Heard, WearerPhoto, naming_figures
from edgecap_runtime.scene.thing_store import ThingStore
from tests.helpers import in_process, json_lines, toy_photo


def heard(text, names=(), kind="groceries", is_plain=True, **facts):
    return Heard(WearerPhoto("", kind, list(names), **facts), text, is_plain)


@pytest.mark.parametrize(
    ("text", "names", "is_named", "is_broader"),
    [
        ("a carton of milk", ["milk"], True, False),
        ("a carton", ["milk"], False, True),
        ("a container", ["milk"], False, False),
        ("a hand holding a carton of milk", ["milk"], True, False),
        ("a table with a carton of milk", ["milk"], False, False),
        ("looks like strawberries", ["strawberry"], True, False),
        ("a pineapple", ["apple"], False, False),
        ("fruit", ["apple"], False, True),
        ("a courgette", ["zucchini", "courgette"], True, False),
        ("", ["apple"], False, False),
    ],
)
def test_only_the_first_thing_counts_and_a_broader_name_is_one_level_up(text, names, is_named, is_broader):
    assert (heard(text, names).names_subject, heard(text, names).names_broader) == (is_named, is_broader)


def test_the_figures_match_sums_done_by_hand():
    figures = naming_figures(
        [
            heard("apples", ["apple"]),
            heard("fruit", ["apple"]),
            heard("bananas", ["asparagus"]),
            heard("looks like bananas", ["asparagus"], is_plain=False),
            heard("a shirt", ["shirt"], "clothes"),
            heard("a kitchen", ["corridor"], "places"),
            heard("a hand holding a mug", ["mug"], "first-person", other_people=False),
            heard("a person holding a mug", ["mug"], "first-person", other_people=False),
            heard("a person", [], "first-person", other_people=True),
            heard("a car, and several people", kind="street", present=["car", "person"]),
            heard("a car", kind="street", present=["person"]),
            heard("a car", kind="street", present=["car"]),
        ]
    )
    expected = {
        "photos": 12,
        "named": (25 + 100 + 0) / 3,
        "named_groceries": 25,
        "named_clothes": 100,
        "named_places": 0,
        "named_first_person": 50,
        "plain": 80,
        "plain_wrong": 25,
        "person_invented": 50,
        "person_found": 50,
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_a_measure_with_no_photos_has_no_figure():
    assert set(naming_figures([heard("a car", kind="street")]).values()) == {1, None}


def test_the_taught_report_counts_a_twin_as_an_untaught_thing_that_is_named(bundle, tmp_path):
    cv2.imwrite(str(tmp_path / "box.png"), toy_photo("red"))
    lines = [json.dumps({"name": name, "teach": ["box.png"], "test": ["box.png"]}) for name in ("my tin", "my jar")]
    (tmp_path / "things.jsonl").write_text("\n".join(lines))
    options = "--report", "taught", "--data", tmp_path / "things.jsonl", "--model", bundle, "--threads", 1, "--json"
    (figures,) = json_lines(in_process("eval", *options))
    assert [figures[name] for name in ("right", "wrong", "right_plain", "untaught_named")] == [50, 50, 0, 100]
    assert ThingStore().names() == []
