import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.virtual_microphone import in_noise, spoken
from edgecap.speech_models import find_speech_model
from edgecap_runtime.errors import EdgecapError, NonFatalError, PhraseError
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en.examples import examples, listed
from edgecap_runtime.language.en.grammar import target_of
from edgecap_runtime.listening import MATCHER
from edgecap_runtime.listening.classifier import Classifier
from edgecap_runtime.listening.interpreter import understand, understand_wav
from edgecap_runtime.listening.matcher import Matcher, match_exactly
from edgecap_runtime.listening.sound import speech_span
from edgecap_runtime.listening.wav import read_wav
from edgecap_runtime.scene.thing_store import key_of
from tests.helpers import CHECKOUT

TIMES = np.arange(3 * 16000) / 16000
NAMES = ["my pills, 5 mg", "my pills, 50 mg", "my pills, morning", "my B+ card", "my B- card", "my 2.5 mg pills"]
HISS = np.random.default_rng(0).normal(size=len(TIMES))


def no_model(name, may_download=True):
    pytest.fail(f"the {name} was asked for")


@pytest.fixture(scope="module")
def matcher(speech_models):
    return Matcher(speech_models(MATCHER))


@pytest.mark.parametrize(
    ("text", "action", "target"),
    [
        ("find my keys", "find", "my keys"),
        ("What am I holding?", "holding", ""),
        ("where am I", "place", ""),
        ("What color is this?", "colour", ""),
        ("Could you read this, please?", "read", ""),
        ("is anyone here", "people", ""),
        ("Remember this as Mum\u2019s Tea.", "remember", "Mum's Tea"),
        ("Forget my mug", "forget", "my mug"),
        *[(word, word, "") for word in ("louder", "slower", "stop", "help")],
        ("Where's my white cane?", "find", "my white cane"),
        ("Is it safe to cross?", "safety", ""),
        ("find a safe crossing", "safety", ""),
        ("forget it", "stop", ""),
        ("shut down", "unable", ""),
        ("Hi, could you tell me what kind of soup this is? Thanks!", "holding", ""),
        ("When does this expire?", "fact", ""),
        ("How much is this note?", "money", ""),
        ("What does the display say?", "fact", ""),
        ("Scan the barcode", "code", ""),
        ("Remember this", "remember", ""),
        ("Carry on", "resume", ""),
        ("Start again", "start_over", ""),
        ("Find the word Total", "find_word", "Total"),
        ("forget the damaged things", "forget", "the damaged things"),
        *[(word, word, "") for word in ("yes", "no", "undo", "next", "back", "spell", "time", "date", "battery")],
        ("Oh no, thanks", "no", ""),
        ("Yeah no", "no", ""),
        ("Thank you very much!", "courtesy", ""),
        (" ?! ", None, ""),
    ],
)
def test_the_commonest_wordings_need_no_model(text, action, target):
    assert understand(text, no_model) == Intent(text, action, target, is_literal=True)


def test_every_example_passes_the_rules_for_its_action():
    assert [(text, action) for text, action in listed() if match_exactly(text).action != action] == []


@pytest.mark.parametrize(
    ("action", "text", "target"),
    [
        ("find", "Where on earth did I put My keys this time?", "my keys"),
        ("find", "Search the room for a cup of tea, please", "a cup of tea"),
        ("find", "Any idea where the watering can has gone?", "the watering can"),
        ("find", "are there any chairs nearby", "chairs"),
        ("find", "find it", ""),
        ("find", "Find my keys and my wallet", "my keys and my wallet"),
        ("find", "Where's the salt and pepper?", "the salt and pepper"),
        ("find", "Find my keys and tell me", "my keys"),
        ("find", "is there milk", "milk"),
        ("remember", 'remember this as "Dr. Pepper 2.5%"', "Dr. Pepper 2.5%"),
        ("find", "Where's the way out?", "the way out"),
        ("remember", "Remember this as my No. 5 perfume", "my No. 5 perfume"),
        ("remember", "This is my pill box, remember it", "my pill box"),
        ("remember", "remember this as my", ""),
        *[("remember", f"Remember this as {name}.", name) for name in NAMES],
        *[("forget", f"Forget {name}, please", name) for name in NAMES],
        ("find", "Find my key two", "my key two"),
        ("find", "Keep an eye out for my vitamin A", "my vitamin A"),
        ("find", "How many are there on my right?", ""),
        ("find", "Guide my hand to it", ""),
        ("find", "Guide my hand to the hand cream", "the hand cream"),
        ("forget", "Take the A4 pad off your list", "the A4 pad"),
    ],
)
def test_the_target_is_cut_from_the_sentence(action, text, target):
    assert target_of(action, text) == target


@given(st.sampled_from(["", "find ", "remember this as ", "forget my "]), st.text(max_size=60))
def test_any_text_gives_an_intent_with_a_target_only_where_one_belongs(matcher, start, rest):
    intent = matcher.match(start + rest)
    assert intent.text == start + rest
    if intent.action != "remember":
        assert bool(intent.target) == (intent.action in ("find", "forget", "find_word"))


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("What shade is this cardigan?", "colour"),
        ("You're speaking much too quickly for me", "slower"),
        ("Are the cars going to let me across?", "safety"),
        ("I can't think where my inhaler went", "find"),
        ("How many cups are there on my right?", "open"),
        ("How many pounds is this joint of beef", "fact"),
        ("Has this yogurt gone past its date?", "fact"),
        ("What did I pay?", "fact"),
        ("What temperature is it?", "fact"),
        ("any allergens", "fact"),
        ("Is this letter for me?", "fact"),
        ("What size are these jeans?", "fact"),
        ("How many rupees is this?", "money"),
        ("What link is in this QR?", "code"),
        ("What ingredients are on the counter?", "open"),
        ("Tell me the shade that this cardigan has", "colour"),
        ("Which button is lit?", "open"),
        ("Is this spotted or plain", "open"),
        ("What is on the mantelpiece?", "open"),
        ("Where is the mute button on this handset?", "open"),
        ("Guide my hand to that", "guide"),
        ("I need my scarf, where is it?", "find"),
        ("I dropped my pen, guide me to it", "find"),
        ("Save this bank statement", "unable"),
        ("How can I get to the town hall?", "unable"),
        ("I can't breathe properly", "emergency"),
        ("My flat is on fire", "emergency"),
        ("Good morning. I turned the tin round. I'd like to know its sell-by date, when is it? Many thanks", "fact"),
        ("No, I don't take sugar", None),
        ("Yes, that film was rubbish", None),
        ("Don't forget my mug", None),
        ("Never delete my keys", None),
        ("I forgot my teapot", None),
        ("Remember to water the roses", None),
        ("She bought a lovely green coat", None),
        ("Forget about my dog, find my keys", "find"),
        ("Forget my yoghurt, no wait, don't", None),
        ("Forget my vitamins for now", None),
        ("Wipe my spectacles", None),
        ("Wipe my old teapot from your memory", "forget"),
        ("Forget my teapot, it broke", "forget"),
        ("Don't find my keys", None),
        ("Is there someone behind me?", "unseen"),
        ("Is the kettle on?", "unseen"),
        ("Are my keys on the table?", "find"),
        ("Can you help me find a zebra crossing?", "find"),
        ("Find the crossing and tell me when to cross", "safety"),
        ("Help, I've fallen over!", "emergency"),
    ],
)
def test_new_wordings_are_matched_by_meaning(matcher, text, action):
    assert text.lower() not in examples()
    assert matcher.match(text).action == action


@pytest.mark.parametrize(
    ("text", "action", "parts"),
    [
        (
            "What is this and what colour is it?",
            "holding",
            [("What is this", "holding"), ("what colour is it?", "colour")],
        ),
        ("What's in this tin? What is in this tin? Thanks.", "holding", []),
        ("When does this expire? When does it expire?", "fact", []),
        ("Where am I? Is it safe to cross?", "safety", [("Where am I?", "place"), ("Is it safe to cross?", "safety")]),
        (
            "Louder. Faster. Where am I? Read this.",
            "louder",
            [("Louder.", "louder"), ("Faster.", "faster"), ("Where am I?", "place")],
        ),
        ("Where am I? Read this. What is this? I can't breathe!", "emergency", None),
        ("Yes. Where am I?", "place", []),
        ("Yes. No.", None, []),
    ],
)
def test_each_different_request_is_a_part(matcher, text, action, parts):
    intent = matcher.match(text)
    assert (intent.text, intent.action) == (text, action)
    assert parts is None or [(part.text, part.action) for part in intent.parts] == parts


def test_only_a_typed_fixed_wording_is_literal(matcher):
    assert matcher.match("Find my keys").is_literal
    assert not matcher.match("I can't think where my inhaler went").is_literal
    assert not matcher.choose([("Find my keys.", 0.9)]).is_literal


def test_yes_is_taken_only_when_no_was_not_heard(matcher):
    assert matcher.choose([("Yes.", 0.9), ("No.", 0.001)]).action == "yes"
    assert matcher.choose([("Yeah.", 0.8), ("Nah.", 0.1)]).action is None
    assert matcher.choose([("Guess.", 0.5), ("Yes.", 0.3)]).action is None


def test_a_question_whose_words_were_not_made_out_is_asked_again(matcher):
    assert matcher.choose([("Is this cushion round?", 0.6)]).action == "open"
    assert matcher.choose([("Is this cushion round?", 0.02), ("Is this mushroom round?", 0.02)]).action is None


def test_a_scrap_of_a_long_request_is_not_elected(matcher):
    heard = [("Describe this card and its orientation. Thank you.", 0.6), ("Thank you.", 0.02)]
    assert matcher.choose(heard).action == "open"


def test_a_number_in_a_name_is_one_vote_however_it_is_written(matcher):
    heard = [("Remember this as key too.", 0.3), ("Remember this as key 2.", 0.2), ("Remember this as key two.", 0.2)]
    assert matcher.choose(heard).target == "key 2"


def test_the_classifier_names_its_own_columns(speech_models, tmp_path):
    for file in speech_models(MATCHER).iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    labels = tmp_path / "labels.json"
    labels.write_text(
        labels.read_text().replace('"place"', '"recap"', 1).replace('"recap","louder"', '"place","louder"')
    )
    scores = Classifier(tmp_path).scores("where am i")
    assert max(scores, key=scores.get) == "recap"


def test_transcripts_vote_and_doubt_is_asked_again(matcher):
    assert matcher.choose([("Laughter.", 0.3), ("Louder.", 0.1)]) == Intent("Louder.", "louder")
    assert matcher.choose([("Find my cup.", 0.45), ("Find my cap.", 0.45)]) == Intent("Find my cup.")
    assert matcher.choose([("Don't delete my mug.", 0.5), ("Delete my mug.", 0.4)]).action is None
    spellings = [("Find my yogurt.", 0.5), ("Find my yoghurt.", 0.4)]
    assert matcher.choose(spellings, ["my yoghurt"]).action == "find"
    doubtful = [("Find my sofa.", 0.4), ("Find my Zofra.", 0.59)]
    assert matcher.choose(doubtful).target == "my sofa"
    assert matcher.choose([(text, 0.9 if "Z" in text else 0.1) for text, _ in doubtful], ["Zofra"]).target == "my Zofra"


def test_a_very_long_text_is_refused():
    with pytest.raises(PhraseError, match="300 characters"):
        understand("find " * 100, no_model)


def test_a_model_is_not_downloaded_unasked_and_a_damaged_one_is_not_used(speech_models, tmp_path, monkeypatch):
    made = speech_models(MATCHER)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (copy := tmp_path / "edgecap/speech" / made.name).mkdir(parents=True)
    for file in made.iterdir():
        (copy / file.name).symlink_to(file)
    assert find_speech_model(MATCHER, may_download=False) == copy
    (copy / "words.txt").unlink()
    with pytest.raises(NonFatalError, match="not downloaded"):
        find_speech_model(MATCHER, may_download=False)


def write_wav(path, samples, rate=16000, kind="<i2", channels=1, extensible=False, size=None):
    """`kind` is a NumPy type, or "<i3"."""
    frames, width = np.repeat(samples, channels), int(kind[-1])
    if "f" in kind:
        data = frames.astype(kind).tobytes()
    else:
        whole = (frames * (2**31 - 1)).astype("<i4").view(np.uint8).reshape(-1, 4)[:, 4 - width :]
        data = (whole ^ (128 if width == 1 else 0)).tobytes()
    code, block = 3 if "f" in kind else 1, channels * width
    header = struct.pack("<HHIIHH", 0xFFFE if extensible else code, channels, rate, rate * block, block, 8 * width)
    if extensible:
        header += struct.pack("<HHIH", 22, 8 * width, 0, code) + bytes.fromhex("000000001000800000aa00389b71")
    chunks = b"LIST\3\0\0\0odd\0fmt " + struct.pack("<I", len(header)) + header
    path.write_bytes(b"RIFF\0\0\0\0WAVE" + chunks + b"data" + struct.pack("<I", size or len(data)) + data)
    return path


@pytest.mark.parametrize(
    ("rate", "kind", "options"),
    [
        (8000, "u1", {}),
        (22050, "<i2", {"size": 0xFFFFFFFF}),
        (44100, "<i3", {"channels": 2, "extensible": True}),
        (96000, "<i4", {"channels": 2}),
        (48000, "<f4", {"extensible": True}),
        (16000, "<f8", {}),
    ],
)
def test_wav_files_are_read_as_people_save_them(tmp_path, rate, kind, options):
    tone = np.sin(2 * np.pi * 440 * np.arange(rate) / rate) / 2
    samples = read_wav(write_wav(tmp_path / "a.wav", tone, rate, kind, **options))
    assert samples.dtype == np.float32
    assert samples == pytest.approx(np.sin(2 * np.pi * 440 * TIMES[:16000]) / 2, abs=0.02)


@given(st.integers(0, 70), st.binary(max_size=4), st.integers(0, 400))
def test_a_damaged_wav_file_is_read_or_refused(tmp_path_factory, place, noise, length):
    path = write_wav(tmp_path_factory.getbasetemp() / "damaged.wav", HISS[:100] / 9)
    content = path.read_bytes()
    path.write_bytes((content[:place] + noise + content[place + len(noise) :])[:length])
    with pytest.raises(EdgecapError):
        understand_wav(path, no_model)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.zeros(0), "heard nothing"),
        (0 * HISS, "heard nothing"),
        (HISS / 9, "any words"),
        (HISS / 9 * (TIMES > 1), "any words"),  # a microphone that wakes late
        (HISS / 9 * (abs(TIMES - 1) < 0.01) + HISS / 999, "any words"),  # a click
        (np.tile(HISS * np.sin(9 * TIMES) / 9, 4), "too long"),
        (np.zeros(31 * 16000), "over 30 seconds"),
    ],
)
def test_sound_that_holds_no_request_is_refused_with_no_model(tmp_path, samples, cause):
    with pytest.raises(EdgecapError, match=cause):
        understand_wav(write_wav(tmp_path / "a.wav", samples), no_model)


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "a.wav").write_bytes(b"ID3" + bytes(99))
    for name, cause in (("a.wav", "not a sound file"), ("b.wav", "Cannot read"), ("", "Cannot read")):
        with pytest.raises(EdgecapError, match=cause):
            understand_wav(tmp_path / name, no_model)


@pytest.mark.parametrize(("margin_s", "gain"), [(0, 1), (1, 1), (1, 0.05)])
def test_speech_is_found_in_noise_wherever_it_starts(margin_s, gain):
    speech = spoken("What am I holding?")
    start, end = speech_span(gain * in_noise(speech, 10, margin_s=margin_s))
    assert (start, end) == pytest.approx((margin_s, margin_s + len(speech) / 16000), abs=0.15)


@pytest.mark.slow
def test_a_recorded_request_is_understood_and_noises_are_not_taken_for_words(speech_models, tmp_path):
    path = write_wav(tmp_path / "a.wav", in_noise(spoken("Where did I put my keys?"), 25))
    intent = understand_wav(path, speech_models, threads=1)
    assert (intent.action, intent.target) == ("find", "my keys")
    assert intent.is_spoken
    intent = understand_wav(CHECKOUT / "tests/fixtures/requests/remember-key-two.wav", speech_models, threads=1)
    assert (intent.action, key_of(intent.target)) == ("remember", key_of("key 2"))
    burst = abs(TIMES - 1.5) < 0.4
    for noise in (HISS * burst, np.sin(2800 * TIMES) * burst, HISS * np.exp(-30 * (TIMES % 0.5))):
        with pytest.raises(PhraseError, match="any words"):
            understand_wav(write_wav(path, noise / 9 + HISS / 999), speech_models, threads=1)
