# ruff: noqa: RUF001
import re
import string
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime.model.vocabulary import END, MAX_WORDS, UNKNOWN, Vocabulary, tokenise


def test_tokens_are_lower_case_letters_and_digits():
    assert tokenise("A Man's 2 dogs,\r\nat the CAFÉ!") == ["a", "mans", "2", "dogs", "at", "the", "café"]


@given(st.text())
def test_no_text_can_spell_a_special_token(text):
    assert not any("<" in word or " " in word for word in tokenise(f"<end> {text}"))


def test_rare_words_are_unknown_and_known_words_keep_their_ids():
    first = Vocabulary().extended(["a dog", "a dog", "a yak"], min_count=2)
    assert first.encode("a yak dog") == [3, UNKNOWN, 4, END]
    assert first.extended(["yak yak a"], min_count=2).encode("a yak dog") == [3, 5, 4, END]


def test_a_cut_caption_does_not_teach_ending():
    vocabulary = Vocabulary().extended(["dog"], 1)
    assert vocabulary.encode("dog " * MAX_WORDS) == [3] * MAX_WORDS + [END]
    assert vocabulary.encode("dog " * (MAX_WORDS + 1)) == [3] * MAX_WORDS


@given(st.text(string.printable + "éïÑ\u2019\u201c\u2014\u2026\u00b4\u00bd\ufb01\u2764\ufe0f\u20e3\u200d"))
def test_english_is_split_into_runs_of_letters_and_digits(text):
    plain = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).lower())
    assert tokenise(text) == re.findall(r"[^\W_]+", plain)


@pytest.mark.parametrize(
    ("caption", "count"),
    [
        ("桌子上有3个usb杯子", 9),
        ("テーブルの上にコーヒーカップが一つ置いてあります", 24),
        ("แมวดำนั่งอยู่ที่ประตูหน้าบ้าน", 20),
        ("ឆ្មាខ្មៅ", 4),
        ("ཞི་མི་ནག་པོ", 5),
        ("मेज़ पर एक बिल्ली बैठी है", 6),
        ("மேசையில் ஒரு பூனை", 3),
        ("قِطَّة سوداء", 2),
        ("گربه\u200cها روی میز", 3),
        ("검은 고양이 한 마리", 4),
        ("м'яч на траві", 3),
    ],
)
def test_any_script_is_learned_as_words_or_characters_and_comes_back_as_written(caption, count):
    vocabulary = Vocabulary().extended([caption], 1)
    *ids, end = vocabulary.encode(caption)
    assert (len(ids), end, vocabulary.decode(ids)) == (count, END, caption)
