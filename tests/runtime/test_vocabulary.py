from hypothesis import given
from hypothesis import strategies as st

from edgecap_runtime.model.vocabulary import END, MAX_WORDS, UNKNOWN, Vocabulary, tokenise


def test_tokens_are_lower_case_letters_and_digits():
    assert tokenise("A Man's 2 dogs,\r\nat the CAFÉ!") == ["a", "mans", "2", "dogs", "at", "the", "café"]


@given(st.text())
def test_no_text_can_spell_a_special_token(text):
    assert all(word.isalnum() for word in tokenise(f"<end> {text}"))


def test_rare_words_are_unknown_and_known_words_keep_their_ids():
    first = Vocabulary().extended(["a dog", "a dog", "a yak"], min_count=2)
    assert first.encode("a yak dog") == [3, UNKNOWN, 4, END]
    assert first.extended(["yak yak a"], min_count=2).encode("a yak dog") == [3, 5, 4, END]


def test_a_cut_caption_does_not_teach_ending():
    vocabulary = Vocabulary().extended(["dog"], 1)
    assert vocabulary.encode("dog " * MAX_WORDS) == [3] * MAX_WORDS + [END]
    assert vocabulary.encode("dog " * (MAX_WORDS + 1)) == [3] * MAX_WORDS
