"""How well taught things are told from their look-alikes, and whether "what am I holding" names what a hand holds."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from edgecap.data.json_lines import read_json_lines
from edgecap.evaluation.narration import Figures, percent
from edgecap.evaluation.wearer import Heard, WearerPhoto
from edgecap.progress import track
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.model.captioner import Captioner, View
from edgecap_runtime.reading.own_things import OwnThings
from edgecap_runtime.scene import questions
from edgecap_runtime.scene.held import Shown, fit_of, in_hand
from edgecap_runtime.scene.own_things import Sample, ThingRecogniser, teach
from edgecap_runtime.scene.resemblance import Recognition
from edgecap_runtime.scene.thing_store import ThingStore
from edgecap_runtime.scene.thing_words import Words


class Thing(msgspec.Struct):
    name: str
    teach: list[str]
    test: list[str]


class Trial(NamedTuple):
    """A photo of the named thing, looked at and read once for all the lessons."""

    name: str
    view: View
    shown: Shown
    words: Words


def taught_report(captioner: Captioner, file: Path, images: Path | None) -> Figures:
    """The wearer's own things are left alone."""
    root = images or file.parent
    lessons: dict[str, list[Sample]] = {}
    trials = []
    with tempfile.TemporaryDirectory() as folder:
        own = OwnThings(captioner, ThingStore(Path(folder)))
        for thing in track(read_json_lines(file, Thing), "Looking"):
            views = [captioner.look(read_photo(root / path)) for path in thing.teach]
            lessons[thing.name] = own.with_words([own.sample(view) for view in views])
            for view in (captioner.look(read_photo(root / path)) for path in thing.test):
                shown = own.closely(own.locate(view))
                trials.append(Trial(thing.name, view, shown, own.words_on(shown.label)))
    heard = _recognised(captioner, lessons, trials)
    untaught = []
    for name, samples in lessons.items():
        untaught += _recognised(captioner, {name: samples}, [each for each in trials if each.name != name])
    pairs = list(zip(heard, trials, strict=True))
    return {
        "photos": len(trials),
        "right": percent(said is not None and said.name == trial.name for said, trial in pairs),
        "right_plain": percent(said == (trial.name, True) for said, trial in pairs),
        "wrong": percent(said is not None and said.name != trial.name for said, trial in pairs),
        "wrong_plain": percent(said is not None and said.is_sure and said.name != trial.name for said, trial in pairs),
        "untaught_named": percent(said is not None for said in untaught),
        "untaught_plain": percent(said is not None and said.is_sure for said in untaught),
    }


def _recognised(
    captioner: Captioner, lessons: dict[str, list[Sample]], trials: Sequence[Trial]
) -> list[Recognition | None]:
    with tempfile.TemporaryDirectory() as folder:
        store = ThingStore(Path(folder))
        for name, samples in lessons.items():
            teach(store, name, samples)
        recogniser = ThingRecogniser(captioner, store)
    return [recogniser.resemblance(each.shown, each.view).given(each.words) for each in trials]


def held_report(captioner: Captioner, file: Path, images: Path | None) -> Figures:
    """Of the first-person photos. It scores the name from sight, which a label may then narrow or follow."""
    photos = [photo for photo in read_json_lines(file, WearerPhoto) if photo.kind == "first-person" and photo.names]
    fit = fit_of(captioner.model.encoder_id)
    heard = []
    for photo in track(photos, "Asking"):
        view = captioner.look(read_photo((images or file.parent) / photo.image))
        reply = questions.held(view, closer=in_hand(view, fit).view).reply
        heard.append(Heard(photo, reply.text if reply.answers else "", reply.is_sure))
    return {
        "photos": len(heard),
        "answered": percent(bool(each.text) for each in heard),
        "named": percent(each.names_subject for each in heard),
        "plain": percent(each.is_plain for each in heard),
    }
