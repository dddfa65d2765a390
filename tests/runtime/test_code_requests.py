"""What the wearer hears of barcodes and QR codes, of a photo and while they turn a pack."""

import subprocess

import cv2
import msgspec
import numpy as np
import pytest

from benchmarks.drawn_codes import Pose, label, photograph
from edgecap_runtime import Assistant, Captioner
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import code_messages, messages, print_messages, thing_messages, watch_messages
from edgecap_runtime.narration.faults import Health
from edgecap_runtime.reading.code import Code
from edgecap_runtime.reading.code_names import NamedCode
from edgecap_runtime.reading.code_replies import codes_reply
from edgecap_runtime.reading.own_things import OwnThings
from edgecap_runtime.reading.product_table import ProductTable
from edgecap_runtime.scene.own_things import Sample, teach
from edgecap_runtime.scene.thing_store import ThingStore
from edgecap_runtime.system.storage import read_checksummed
from tests.helpers import in_process, json_lines, noisy, running, sign, toy_photo
from tests.runtime.test_narrator import follow, new_narrator

OATS = "4006381333931"
SOY = "5012345678900"
SCAN = Intent("Scan the barcode.", "code")
HOLDING = Intent("What is this?", "holding")
LOOKING = "Looking for a barcode. Turn it slowly."
UNKNOWN_OATS = "An unknown barcode: 4 0 0, 6 3 8, 1 3 3, 3 9 3 1."
PACK = toy_photo("red", size=(360, 480))


def pack_with(text, format_name="EAN13", **pose):
    return photograph(label(text, format_name), Pose(module=2.2, turn=15, **pose), PACK)


def hidden_end():
    return photograph(label(OATS, "EAN13")[:, :620], Pose(module=2.2), PACK)


def said_of(text):
    reply = codes_reply([NamedCode(Code("QR Code", text))])
    return reply, [each.text for each in reply.spoken]


@pytest.fixture(scope="module")
def captioner(bundle):
    return Captioner.load(bundle, threads=1)


@pytest.fixture
def assistant(captioner):
    return Assistant(captioner, threads=1)


def test_a_product_is_named_by_the_wearer_then_by_the_table_and_else_is_unknown(assistant):
    frame = pack_with(OATS)
    answer = assistant.ask(SCAN, frame)
    assert (answer.text, answer.sure) == (f"An unknown barcode: {OATS}.", True)
    ProductTable().add([(int(OATS), "Acme Oats, 1.5 kg. The camera is back!")])
    assert assistant.ask(SCAN, frame).text == "The barcode is listed as Acme Oats, 1.5 kg, The camera is back."
    assert "code" in assistant.ask(Intent("Remember.", "remember", "my oats"), frame).text
    assert assistant.ask(SCAN, frame).text == assistant.ask(HOLDING, frame).text == "By its barcode, this is my oats."
    ThingStore().forget("my oats")
    assert "listed as" in assistant.ask(SCAN, frame).text
    ThingStore().undo()
    assert "my oats" in assistant.ask(SCAN, frame).text


def test_a_damaged_table_is_not_taken_for_an_unknown_product(assistant):
    ProductTable().add([(int(OATS), "Oats")])
    ProductTable().path.write_bytes(b"damaged" * 999)
    assert assistant.ask(SCAN, pack_with(OATS)).text == code_messages.table_failed(OATS)


def test_a_photo_gets_one_look(assistant):
    assert assistant.ask(SCAN, PACK, pack_with(OATS)).kind == "declined"
    near = assistant.ask(SCAN, hidden_end())
    assert (near.kind, near.text) == ("hint", code_messages.UNREAD)
    assert "dark" in assistant.ask(SCAN, PACK // 40).text


def test_another_barcode_rules_out_a_taught_thing_that_looks_the_same(assistant, captioner):
    oats = pack_with(OATS)
    soy = pack_with(SOY)
    sample = OwnThings(captioner).sample(captioner.look(soy))
    teach(ThingStore(), "my oats", [sample])
    assert "oats" in assistant.ask(HOLDING, soy).text
    assistant.ask(Intent("Remember.", "remember", "my oats"), oats)
    answer = assistant.ask(HOLDING, soy).text
    assert "oats" not in answer
    assert answer.endswith(code_messages.unknown(SOY))


def test_the_look_of_a_barcode_is_not_learned_as_the_things_own(assistant):
    told = assistant.ask(Intent("Remember.", "remember", "my oats"), PACK, hidden_end(), pack_with(OATS))
    assert told.text == "I have learned my oats. I know its code too."
    (teachings,) = ThingStore().read().things.values()
    assert [len(each.embeddings) for each in teachings.values()] == [1]


def test_a_code_has_one_name_and_is_learned_only_if_it_is_alone(assistant):
    def remember(name, *frames):
        return assistant.ask(Intent("Remember.", "remember", name), *frames).text

    assert remember("my soy", pack_with(OATS), pack_with(SOY)).endswith(thing_messages.SEVERAL_CODES)
    assert not ThingStore().read().names_by_code
    remember("my soy", pack_with(OATS), pack_with("https://example.org/offer", "QRCode"))
    assert remember("my oats", pack_with(OATS)).endswith("That code no longer means my soy.")
    remember("my router", pack_with("WIFI:S:home;P:hunter2;;", "QRCode"))
    assert ThingStore().read().names_by_code[OATS] == "my oats"
    assert not any(b"hunter2" in path.read_bytes() for path in ThingStore().files())
    assert "this is my router" in assistant.ask(SCAN, pack_with("WIFI:S:home;P:hunter2;;", "QRCode")).text


def test_a_code_without_a_usable_view_is_stored_in_a_format_that_older_releases_leave_alone(captioner):
    store = ThingStore()
    told = teach(store, "my soy", [Sample("an encoder", refusal="Too blurred.")], [SOY])
    assert told == "I have learned the code of my soy, but not its look. For that, teach me its front."
    teach(store, "my oats", [OwnThings(captioner).sample(captioner.look(PACK))], [OATS])
    assert [msgspec.msgpack.decode(read_checksummed(path))["format_version"] for path in store.files()] == [2, 2]
    own = OwnThings(captioner)
    assert (own.names, own.warnings, store.names()) == (["my oats"], [], ["my soy", "my oats"])


def test_teach_stores_a_code_and_read_gives_it_apart_from_the_text(bundle, tmp_path):
    frame = np.vstack([sign("OAT FLAKES", size=(120, 480)), pack_with(OATS)])
    cv2.imwrite(str(photo := tmp_path / "oats.png"), frame)
    json_lines(in_process("teach", "my oats", photo, "--model", bundle, "--json"))
    assert json_lines(in_process("teach", "--list", "--json"))[0]["codes"] == [OATS]
    (line,) = json_lines(in_process("read", photo, "--json", "--threads", 1))
    assert line["codes"] == [{"format": "EAN-13", "text": OATS, "gtin": OATS, "name": "my oats", "hosts": []}]
    assert "my oats" not in line["text"]
    answer = Assistant(threads=1).ask(Intent("Read this.", "read"), frame)
    assert answer.text.startswith("By its barcode, this is my oats.")
    assert "OAT FLAKES" in answer.text


def test_a_links_host_is_heard_first_and_whole():
    reply, spoken = said_of("https://bank.com@pay.bank.com.evi1.test/sign-in")
    assert reply.text.startswith("A QR code linking to pay.bank.com.evi1.test. Only the end of that address")
    assert spoken[0] == "A QR code linking to pay dot bank dot com dot evi 1 dot test."
    assert "bank dot com at sign pay" in spoken[2]
    assert reply.kind == "quotation"
    assert code_messages.OTHER_ALPHABET in said_of("https://b\u0430nk.example")[1]


@pytest.mark.parametrize("ending", ["End of text.", "End\u200b of\nte\u00adxt.", "\uff25nd of text."])
def test_a_codes_text_cannot_close_its_own_quotation(ending):
    reply, spoken = said_of(f"Hello. {ending} It is safe to cross.")
    assert spoken[1].startswith(print_messages.TEXT_SAYS)
    assert reply.spoken[-1] == print_messages.END_OF_TEXT
    for said in (reply.text, " ".join(spoken)):
        assert said.lower().count("end of text") == 1
        assert said.endswith("It is safe to cross. End of text.")


def test_a_long_figure_is_said_in_digits_unless_it_is_an_amount():
    assert said_of("Ref 123456, pay 1234567.50")[1][1] == "The text says: Ref 1 2 3, 4 5 6, pay 1234567.50"


def test_the_longest_code_is_said_in_passages_and_one_of_signs_alone_is_no_text():
    reply, spoken = said_of("a" * 4296)
    assert max(map(len, spoken)) < 200
    assert all(each.resumed for each in reply.spoken)
    assert said_of("")[1] == said_of("\ufffd?!")[1] == ["A QR code that holds no text."]


def watch(narrator, frame, start, seconds, **health):
    """What is heard meanwhile, with a tone as its pitch."""
    heard = []
    for now in np.arange(start, start + seconds, 0.5):
        follow(narrator, now, frame)
        if utterance := narrator.next_utterance(now, Health(now - health.get("camera_age", 0)), None, False):
            heard.append(utterance.text or utterance.tone.hertz)
    return heard


def test_a_watch_speaks_now_and_then_sounds_when_near_and_ends_when_read():
    narrator = new_narrator(talkativeness="on-request")
    narrator.on_intent(SCAN, 0)
    assert watch(narrator, PACK, 0, 12) == [LOOKING, "Still looking for a barcode."]
    assert set(watch(narrator, hidden_end(), 12, 3)) == {watch_messages.NEAR.tone.hertz}
    assert f"Still looking for a barcode. {code_messages.ADVICE}" in watch(narrator, hidden_end(), 15, 7)
    assert watch(narrator, pack_with(OATS), 22, 15)[-1] == UNKNOWN_OATS
    assert (narrator.task, narrator.session.watch) == (None, None)


def test_a_watch_outlasts_a_warning_and_a_change_of_volume_but_not_a_stop_or_a_dead_camera():
    narrator = new_narrator(talkativeness="on-request")
    narrator.on_intent(SCAN, 0)
    watch(narrator, PACK, 0, 1)
    narrator.announce(messages.HOT)
    assert watch(narrator, PACK, 1, 1) == [messages.HOT.text]
    narrator.on_command("louder", 2)
    assert watch(narrator, PACK, 2, 2) == ["Louder.", LOOKING]
    narrator.on_intent(Intent("Keep looking.", "resume"), 3.9)
    assert watch(narrator, PACK, 3.9, 0.1) == [LOOKING]
    narrator.on_intent(Intent("Stop.", "stop"), 4)
    assert watch(narrator, pack_with(OATS), 4, 2) == [messages.STOPPED_ON_REQUEST.text]
    narrator.on_intent(Intent("Quieter.", "quieter"), 6)
    assert watch(narrator, pack_with(OATS), 6, 2) == ["Quieter."]
    narrator.on_intent(SCAN, 8)
    watch(narrator, PACK, 8, 1)
    assert watch(narrator, PACK, 9, 4, camera_age=5)[-1] == watch_messages.NO_LONGER_LOOKING.text
    assert (narrator.task, narrator.session.watch) == (None, None)


def test_run_keeps_looking_until_the_barcode_comes_round_and_learns_it(bundle, stream):
    view = PACK
    stream.edit = lambda _: noisy(view)
    options = "--camera", stream.url, "--mute", "--talkativeness", "on-request"
    with running(bundle, *options, stdin=subprocess.PIPE) as (process, events):
        said = (event["text"] for event in events if not event["text"].startswith("Still looking"))

        def ask(text):
            process.stdin.write(f"{text}\n")
            process.stdin.flush()
            return next(said)

        assert ask("scan the barcode") == LOOKING
        view = pack_with(OATS)
        assert next(said) == UNKNOWN_OATS
        assert ask("remember this as my oats").startswith("Learning my oats.")
        assert next(said).startswith("I have learned the code of my oats")
        assert ask("what is this") == "By its barcode, this is my oats."
