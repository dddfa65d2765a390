"""What a handler can do. It is a generator, which yields a step and is sent the step's result.

A handler does no I/O and never blocks. So the running program can drive it between two frames and drop it at a press,
and `Assistant` can drive the same handler straight through, on a photo. Handlers use the functions at the end of this
file, with `yield from`.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import PhraseError
from edgecap_runtime.intent import Intent
from edgecap_runtime.reply import Reply
from edgecap_runtime.scene.observation import Job, Observation
from edgecap_runtime.utterance import Utterance

if TYPE_CHECKING:  # they load ONNX Runtime, which the running program's main process does without
    from edgecap_runtime.model.captioner import View
    from edgecap_runtime.scene.answers import Answers

Engine = TypeVar("Engine")
Result = TypeVar("Result")


class FaultError(PhraseError):
    """Raised in a handler whose step cannot be done, such as a look with no camera."""

    def __init__(self, utterance: Utterance) -> None:
        super().__init__(utterance.text)
        self.utterance = utterance


@dataclass(frozen=True)
class Service(Generic[Engine]):
    """A slow engine. The running program keeps it in a child process, and `Assistant` opens it in its own."""

    name: str
    open: Callable[[int | None], Engine]  # takes the threads. It is pickled, and imports its libraries when called
    failure: Utterance
    deadline_s: float = 30.0  # for one job
    kept_s: float = 60.0  # after the last job
    computes: bool = True  # and never waits, so that a job that leaves the processor idle has hung


# Steps are told apart by identity, so that a late result cannot pass for that of a later, equal step.
@dataclass(frozen=True, eq=False)
class Begin:
    intent: Intent
    echo: str  # said ahead of the answer on the wearable, so that a misheard question shows


@dataclass(frozen=True, eq=False)
class Say:
    reply: Reply
    is_repeatable: bool


@dataclass(frozen=True, eq=False)
class Background:
    describes: bool
    is_endless: bool
    after_s: float


@dataclass(frozen=True, eq=False)
class Look:
    job: Job | None  # None for the observation itself


@dataclass(frozen=True, eq=False)
class TakeFrame:
    pass


@dataclass(frozen=True, eq=False)
class Wait:
    seconds: float
    moves_on: bool = False  # to the next photo, where there are photos in place of a camera


@dataclass(frozen=True, eq=False)
class UntilSaid:
    pass


@dataclass(frozen=True, eq=False)
class Work:
    service: Service[Any]
    job: Callable[[Any], Any] | None  # None only starts the service
    is_awaited: bool = True


@dataclass(frozen=True, eq=False)
class Do:
    function: Callable[[], Any]
    failure: Utterance


@dataclass(frozen=True, eq=False)
class Listen:
    text: str | None  # None opens the microphone
    is_held: bool = False


Waiting = Look | TakeFrame | Wait | UntilSaid | Work | Do | Listen
Step = Begin | Say | Background | Waiting
Steps = Generator[Step, Any, Result]


def say(reply: Reply, is_repeatable: bool = True) -> Steps[None]:
    """Queues it, and goes on at once."""
    yield Say(reply, is_repeatable)


def tell(*utterances: Utterance) -> Steps[None]:
    """What became of a command, such as "Paused". It is not what "repeat" repeats."""
    yield Say(Reply.of(*utterances), is_repeatable=False)


def decline(text: str) -> Steps[None]:
    yield Say(Reply("declined", text), is_repeatable=True)


def cue(utterance: Utterance) -> Steps[None]:
    """A tone or a word about work that goes on, such as "Reading". It is no part of a photo's answer."""
    yield Say(Reply("hint", "", spoken=(utterance,)), is_repeatable=False)


def in_background(describes: bool = True, is_endless: bool = False, after_s: float = 0.0) -> Steps[None]:
    """For the rest of this request. Nothing waits for one that `is_endless`: not a video's end, nor a piped request."""
    yield Background(describes, is_endless, after_s)


def look(job: Callable[["Answers", "View"], Result], closely: bool = False) -> Steps[Result]:
    """Runs `job` on a fresh view, in the model's process, once all that was queued has been said.

    The job is pickled, and must take well under a second. With `closely`, `view.frame` is the camera's full
    frame, in which `view.closer` sees more.
    """
    result: Result = yield Look(Job(job, closely))
    return result


def observe() -> Steps[Observation]:
    """The running program's next look, with its search."""
    observation: Observation = yield Look(None)
    return observation


def take_frame() -> Steps[Pixels]:
    """The sharpest of the newest frames, at the camera's full size."""
    frame: Pixels = yield TakeFrame()
    return frame


def wait(seconds: float) -> Steps[None]:
    """For the camera to steady, say. A photo is not waited for."""
    yield Wait(seconds)


def next_view(after_s: float) -> Steps[bool]:
    """Moves on to a later frame, or to the next photo. Returns False if there is none."""
    has_more: bool = yield Wait(after_s, moves_on=True)
    return has_more


def until_said() -> Steps[None]:
    yield UntilSaid()


def start(service: Service[Engine], job: Callable[[Engine], None] | None = None) -> Steps[None]:
    """Lets its engine load, and do a job that may save time later, while the handler goes on."""
    yield Work(service, job, is_awaited=False)


def work(service: Service[Engine], job: Callable[[Engine], Result]) -> Steps[Result]:
    """Runs `job`, which is pickled, on the service's engine. A PhraseError that it raises is raised here."""
    result: Result = yield Work(service, job)
    return result


def do(function: Callable[[], Result], failure: Utterance) -> Steps[Result]:
    """Quick I/O, such as a change to the stored things. The wearer hears `failure` if it fails."""
    result: Result = yield Do(function, failure)
    return result


def listen(text: str | None = None, is_held: bool = False) -> Steps[Intent]:
    """What a typed text means, or with None what the wearer says next."""
    intent: Intent = yield Listen(text, is_held)
    return intent


def replies_of(steps: Steps[None], holds_back: bool = False) -> Steps[list[Reply]]:
    """Runs another handler, and returns what it said. With `holds_back`, its refusals are returned unsaid."""
    replies: list[Reply] = []
    outcome: object = None
    with closing(steps):
        while True:
            try:
                step = steps.throw(outcome) if isinstance(outcome, PhraseError) else steps.send(outcome)
            except StopIteration:
                return replies
            outcome = None
            if isinstance(step, Say) and step.reply.text:
                replies.append(step.reply)
                if holds_back and step.reply.kind == "declined":
                    continue
            try:
                outcome = yield step
            except PhraseError as error:
                outcome = error
