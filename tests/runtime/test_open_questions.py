"""Open questions in the narrator, in `Assistant` and in the running program, with a tiny model and a server."""

import base64
import http.server
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

from edgecap_runtime import Assistant, Captioner, EdgecapError
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import open_messages
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.model.heads.windows import WHOLE
from edgecap_runtime.model.vlm_folder import DECODER, IN_BUNDLE, cached_folder, weights_of
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests import table, vlm
from edgecap_runtime.requests.codes import Told
from edgecap_runtime.requests.steps import Listen, Look, Say, TakeFrame, Work
from edgecap_runtime.scene.held import Label
from edgecap_runtime.scene.questions import Held
from edgecap_runtime.settings import ServerSettings, load_settings
from edgecap_runtime.vlm.answerer import Answerer
from edgecap_runtime.vlm.confidence import Guess
from tests.helpers import running, toy_photo
from tests.runtime.test_narrator import CAMERA_STOPPED, DOG, finish_work, follow, hear, new_narrator
from tests.runtime.test_vlm_checks import CARTON, MUG

ON_THE_TABLE = "What is on the table?"
KEY = "sesame-4711"


@pytest.fixture
def narrator():
    narrator = new_narrator(talkativeness="on-request")
    narrator.session.vlm.folder = Path("never opened")
    return narrator


def ask(narrator, now, text, action, looked=None):
    """Returns what is heard once the look, if it takes one, has given `looked`."""
    narrator.on_intent(Intent(text, action), now)
    heard = hear(narrator, now, None)
    if isinstance(narrator.step, Look):
        heard = hear(narrator, now, replace(DOG, query=narrator.query, result=looked))
    return heard


def test_descriptions_and_faults_go_on_while_it_thinks_and_a_press_cancels_it():
    narrator = new_narrator()
    narrator.session.vlm.folder = Path("never opened")
    ask(narrator, 0, ON_THE_TABLE, "open", MUG)
    thinking = narrator.step
    heard = [hear(narrator, now / 4, DOG) for now in range(1, 20)]
    assert heard.index("A dog.") >= 4  # not at once, when a quick answer would have to wait for it
    assert hear(narrator, 6, None, camera_age=3) == CAMERA_STOPPED
    assert narrator.step is thinking
    narrator.on_button_down(7)
    narrator.on_done(thinking, Guess("Cup.", 0.99), 7)
    assert (narrator.step, hear(narrator, 9, None, camera_age=6)) == (None, None)


def test_a_follow_up_is_about_the_last_view_says_so_and_lapses(narrator):
    ask(narrator, 0, ON_THE_TABLE, "open", MUG)
    first = narrator.step.job
    finish_work(narrator, Guess("Cup.", 0.999), 1)
    assert hear(narrator, 1, None) == "Cup."
    ask(narrator, 100, "And what colour is it?", "colour")
    frame, question = narrator.step.job.args
    assert (frame is first.args[0], question) == (True, "And what colour is the cup?")
    finish_work(narrator, Guess("Blue.", 0.999), 101)
    assert hear(narrator, 101, None) == "The colour. Of the last view: Blue."
    hear(narrator, 125, None)
    assert ask(narrator, 125, "And what colour is it?", "colour", Reply("answer", "Red.")) == "The colour. Red."
    assert narrator.session.vlm.last is None


def test_a_follow_up_is_not_about_a_view_from_before_another_request(narrator):
    ask(narrator, 0, ON_THE_TABLE, "open", MUG)
    finish_work(narrator, Guess("Cup.", 0.999), 1)
    assert hear(narrator, 1, None) == "Cup."
    ask(narrator, 5, "Where am I?", "place", Reply("answer", "Looks like a kitchen."))
    assert ask(narrator, 9, "And what colour is it?", "colour", Reply("answer", "Red.")) == "The colour. Red."


def test_the_view_is_prefilled_at_the_press_only_while_the_model_is_loaded(narrator, monkeypatch):
    monkeypatch.setattr(vlm, "cores", lambda: 2)
    narrator.on_command("listen", 0)
    assert isinstance(narrator.step, Listen)
    ask(narrator, 1, ON_THE_TABLE, "open", MUG)
    finish_work(narrator, Guess("Cup.", 0.999), 1)
    narrator.on_command("listen", 10)
    at_press = toy_photo("red")
    narrator.on_done(narrator.step, at_press, 10)
    assert (narrator.step.job.args[0] is at_press, narrator.step.is_awaited) == (True, False)
    follow(narrator, 10)
    narrator.on_done(narrator.step, Intent(ON_THE_TABLE, "open"), 12)
    narrator.on_done(narrator.step, None, 12)  # the model has started
    narrator.on_done(narrator.step, at_press.copy(), 12)
    hear(narrator, 12, replace(DOG, query=narrator.query, result=MUG))
    assert narrator.step.job.args[0] is at_press
    narrator.on_command("listen", 200)
    assert isinstance(narrator.step, Listen)


def test_the_view_of_the_press_will_not_do_once_it_has_changed_or_steadied():
    red = toy_photo("red")
    assert vlm._will_do_for(red, np.roll(red, 1, axis=1))
    assert not vlm._will_do_for(red, toy_photo("blue"))
    assert not vlm._will_do_for(cv2.blur(red, (5, 5)), red)


def test_the_model_adds_only_what_our_heads_and_the_label_have_not_told(narrator):
    def heard(question, own, label, guess, seen=CARTON):
        held = Held(own, wants_label=True), None, Label(toy_photo("red"), WHOLE)
        said = [ask(narrator, 0, question, "holding", (held, seen))]
        outcomes = {"_read_label": label, "_guess": guess, "_read_lines": [label]}
        while isinstance(narrator.step, Work):
            job = narrator.step.job.func.__name__
            assert guess or job != "_guess"
            finish_work(narrator, outcomes[job], 0)
            follow(narrator, 0)
        said += [hear(narrator, 0, None) for _ in range(3)]
        return " ".join(filter(None, said)).removeprefix("What you are holding. ")

    carton = Reply("answer", "A carton.")
    milk = Guess("Milk.", 0.99)
    kind = "What kind of drink is this?"
    assert heard("What is this?", Reply("answer", "A cup."), "", None, seen=MUG) == "A cup."
    assert heard("What is this?", carton, "Arla", milk) == "A carton. It says Arla. Maybe milk."
    assert heard("What brand is this?", carton, "", Guess("Dole.", 0.1)) == "A carton. I could not read a name."
    assert heard(kind, carton, "Arla", milk) == "A carton. It says Arla. Maybe milk."
    assert heard(kind, carton, "Whole milk", milk) == "A carton. It says Whole milk."
    assert heard(kind, Reply("answer", "My juice.", source="taught"), "", None) == "My juice."
    assert heard(kind, Reply("declined", "I cannot tell."), "", milk) == "Maybe milk."
    assert heard(kind, Reply("declined", "I cannot tell."), "", Guess("Milk.", 0.1)) == "I cannot tell."


@pytest.mark.parametrize(
    ("names_a_product", "jobs", "said"),
    [
        (False, ["_own_name", "_held_code", "_guess"], ["A carton.", "Code.", "Maybe milk."]),
        (True, ["_own_name", "_held_code"], ["Code."]),
    ],
)
def test_what_is_this_looks_and_scans_once_and_a_named_barcode_spares_the_model(narrator, names_a_product, jobs, said):
    held = Held(Reply("answer", "A carton.")), None, Label(toy_photo("red"), WHOLE)
    outcomes = {
        "_own_name": (held, CARTON),
        "_held_code": Told(Reply("answer", "Code."), names_a_product, frozenset()),
        "_guess": Guess("Milk.", 0.99),
    }
    steps = table.handle(Intent("What is this?", "holding"), narrator.session)
    done = []
    heard = []
    outcome = None
    with suppress(StopIteration):
        while step := steps.send(outcome):
            outcome = toy_photo("red") if isinstance(step, TakeFrame) else None
            if isinstance(step, Say):
                heard.append(step.reply.text)
            elif isinstance(step, Look | Work) and step.job:
                done.append((step.job.function if isinstance(step, Look) else step.job.func).__name__)
                outcome = outcomes[done[-1]]
    assert (done, heard) == (jobs, said)


def test_each_sentence_of_more_is_spoken_while_the_next_is_made(narrator):
    ask(narrator, 0, "Tell me more", "more", ("A cup.", MUG))
    finish_work(narrator, "cup on a table beside a dog.", 1)
    assert hear(narrator, 1, None) == "Looks like a table."
    assert isinstance(narrator.step, Work)


def test_the_running_program_asks_before_it_downloads_and_a_press_does_not_end_that(monkeypatch):
    downloads = []
    monkeypatch.setattr(vlm, "_start_download", lambda: downloads.append(Future()) or downloads[-1])
    narrator = new_narrator(talkativeness="on-request")
    assert ask(narrator, 0, "Is this clean?", "open") == Refusal.YES_OR_NO.value
    assert ask(narrator, 0, ON_THE_TABLE, "open") == open_messages.CONFIRM_DOWNLOAD
    assert ask(narrator, 1, "No", "no") == open_messages.NOT_DOWNLOADED
    assert not downloads
    ask(narrator, 2, ON_THE_TABLE, "open")
    assert ask(narrator, 3, "Yes", "yes") == open_messages.DOWNLOADING
    narrator.on_button_down(4)
    assert ask(narrator, 10, ON_THE_TABLE, "open") == open_messages.DOWNLOADING
    (download,) = downloads
    download.set_result(Path("ready"))
    assert open_messages.DOWNLOADED in [hear(narrator, now, None) for now in (12, 13)]
    assert narrator.session.vlm.folder == Path("ready")


@pytest.fixture(scope="module")
def captioner(bundle):
    return Captioner.load(bundle, threads=1)


def test_without_the_model_common_requests_are_answered_and_nothing_is_downloaded(captioner, monkeypatch):
    assistant = Assistant(captioner, threads=1)
    for text, action in (("What is this?", "holding"), ("What colour is this box?", "colour"), ("More", "more")):
        assert assistant.ask(Intent(text, action), toy_photo("red")).text
        assert assistant.session.confirmation is None
    assert not cached_folder().exists()
    monkeypatch.setattr("edgecap_runtime.requests.open_questions.can_prepare", lambda: False)  # as on a wearable
    assert assistant.ask(Intent(ON_THE_TABLE, "open"), toy_photo("red")).text == open_messages.NOT_INSTALLED


def test_a_name_that_the_wearer_suggests_is_not_judged_but_the_thing_is_named(captioner):
    assistant = Assistant(captioner, threads=1)
    named = assistant.ask(Intent("What is this?", "holding"), toy_photo("red")).text
    suggested = assistant.ask(Intent("Is this shampoo or soap?", "open"), toy_photo("red"))
    assert (suggested.text, suggested.sure) == (f"{open_messages.ONLY_WHAT_I_SEE} {named}", False)
    assert assistant.ask(Intent("Is this striped or plain?", "open"), toy_photo("red")).text == Refusal.CHOICE.value


def test_a_photo_is_encoded_once_for_all_its_questions_and_damage_is_refused(tiny_vlm, tmp_path):
    answerer = Answerer(tiny_vlm.folder, threads=1)
    red = answerer.prefill(toy_photo("red"))
    assert answerer.prefill(toy_photo("red")) is red
    assert answerer.prefill(toy_photo("blue")) is not red
    damaged = shutil.copytree(tiny_vlm.folder, tmp_path / "damaged")
    with (damaged / weights_of(DECODER)).open("r+b") as file:
        file.write(b"\1\2\3")
    with pytest.raises(EdgecapError, match="checksum is wrong"):
        Answerer(damaged)


def test_the_model_runs_without_pytorch(tiny_vlm):
    check = (
        "import sys, pathlib, numpy; from edgecap_runtime.vlm.answerer import Answerer;"
        "Answerer(pathlib.Path(sys.argv[1])).guess(numpy.zeros((9, 9, 3), 'uint8'), 'What?');"
        "exit(bool({'torch', 'transformers', 'onnx'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", check, tiny_vlm.folder], check=True)


def test_run_starts_the_bundles_model_only_for_an_open_question(bundle, tiny_vlm, stream, speech_models, tmp_path):
    speech_models("matcher")
    carried = shutil.copytree(bundle, tmp_path / "bundle")
    shutil.copytree(tiny_vlm.folder, carried / IN_BUNDLE)
    options = "--camera", stream.url, "--mute", "--talkativeness", "on-request"
    with running(carried, *options, stdin=subprocess.PIPE, env=speech_models.environment) as (process, events):

        def answer_to(request):
            print(request, file=process.stdin, flush=True)
            return next(events)["text"]

        def children_with_the_model():
            children = psutil.Process(process.pid).children()
            return sum(any(f"/{IN_BUNDLE}/" in each.path for each in child.memory_maps()) for child in children)

        assert answer_to("what colour is this") == "The colour. Red."
        assert children_with_the_model() == 0
        assert answer_to("what is this made of") == open_messages.NOT_SURE  # a random model is sure of nothing
        assert children_with_the_model() == 1


@pytest.fixture
def server(tmp_path):
    """On loopback. It answers with `status` and `body`, or never if that is None, and keeps its `requests`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.requests.append((self.path, self.headers["Authorization"], sent))
            if mock.body is None:
                closed.wait()
                return
            self.send_response(mock.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(mock.body.encode())

        def log_message(self, *_):
            pass

    closed = threading.Event()
    (tmp_path / "key").write_text(f"{KEY}\n")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.requests = []
        mock.status = 200
        mock.body = completion("Yes.")
        mock.settings = ServerSettings(f"http://127.0.0.1:{mock.server_port}/v1", "large", str(tmp_path / "key"))
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        yield mock
        closed.set()
        mock.shutdown()


def completion(text, reason="stop"):
    return json.dumps({"choices": [{"message": {"content": text}, "finish_reason": reason}]})


def test_a_server_gets_one_frame_and_only_for_a_question_that_is_routed_to_it(captioner, server):
    assistant = Assistant(captioner, threads=1, server=server.settings)
    kept_here = {"What is this?": "holding", "What colour is the box?": "colour", "More": "more", "Read": "read"}
    for text, action in (*kept_here.items(), ("Is this aspirin?", "open")):
        assistant.ask(Intent(text, action), toy_photo("red"))
    assert server.requests == []
    answer = assistant.ask(Intent("Is this a box?", "open"), toy_photo("red"))
    assert (answer.text, answer.sure) == (open_messages.server_says("yes"), False)
    ((path, authorisation, sent),) = server.requests
    assert (path, authorisation, sent["model"]) == ("/v1/chat/completions", f"Bearer {KEY}", "large")
    picture, _ = sent["messages"][0]["content"]
    jpeg = np.frombuffer(base64.b64decode(picture["image_url"]["url"].partition(",")[2]), np.uint8)
    assert cv2.absdiff(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), toy_photo("red")).mean() < 8


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, None),
        (200, "<html>"),
        (200, '{"choices": []}'),
        (200, completion("A box that is", "length")),
        (200, completion("\x1b[2J")),
        (200, completion(f"Your key is {KEY}")),
        (401, f"{KEY} is wrong"),
        (307, ""),
    ],
)
def test_a_slow_or_garbled_server_falls_back_says_so_and_shows_no_key(
    captioner, tiny_vlm, server, caplog, status, body
):
    server.status = status
    server.body = body
    settings = ServerSettings(server.settings.url, key_file=server.settings.key_file, timeout_s=5 if body else 0.5)
    assistant = Assistant(captioner, threads=1, server=settings)
    assistant.session.vlm.folder = tiny_vlm.folder
    answer = assistant.ask(Intent("What is it made of?", "open"), toy_photo("red"))
    assert answer.text == f"{open_messages.SERVER_FAILED.text} {open_messages.NOT_SURE}"
    assert assistant.session.vlm.asked_at > 0  # our own model had its turn
    assert len(server.requests) <= 1
    assert "server" in caplog.text
    assert KEY not in caplog.text


def test_a_dead_server_leaves_our_own_refusal(captioner, server):
    server.shutdown()
    server.server_close()
    answer = Assistant(captioner, server=server.settings).ask(Intent("Is this a box?", "open"), toy_photo("red"))
    assert answer.text == f"{open_messages.SERVER_FAILED.text} {Refusal.YES_OR_NO.value}"


@pytest.mark.parametrize("url", [f"http://me:{KEY}@localhost/v1", f"http://localhost/v1?key={KEY}", "localhost:8080"])
def test_no_server_is_set_by_default_and_its_address_cannot_hold_a_key(url):
    assert load_settings(None, {}).server.url is None
    with pytest.raises(EdgecapError, match=r"server\.url") as error:
        load_settings(None, {"server": {"url": url}})
    assert KEY not in str(error.value)
