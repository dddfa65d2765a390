"""The encoders and heads, by the names that recipes and checkpoints use.

Another package adds one with an entry point in the group `edgecap.encoders` or `edgecap.heads`.
"""

from importlib.metadata import entry_points
from typing import TypeVar

from edgecap.models.encoders import Encoder, se_resnet, vit
from edgecap.models.heads import Head, alignment, presence
from edgecap_runtime.errors import EdgecapError

T = TypeVar("T")
ENCODERS: dict[str, type[Encoder]] = {"se-resnet": se_resnet.SEResNet, "dinov2": vit.Dinov2, "siglip2": vit.Siglip2}
HEADS: dict[str, type[Head]] = {"presence": presence.PresenceHead, "alignment": alignment.AlignmentModel}


def encoder_type(name: str) -> type[Encoder]:
    return _look_up("encoder", ENCODERS, name)


def head_type(name: str) -> type[Head]:
    return _look_up("head", HEADS, name)


def _look_up(kind: str, registry: dict[str, T], name: str) -> T:
    if name in registry:
        return registry[name]
    plugins = entry_points(group=f"edgecap.{kind}s")
    if name not in plugins.names:
        known = ", ".join([*registry, *plugins.names])
        raise EdgecapError(f"There is no {kind} {name!r}.", f"Choose one of {known}, or install its package.")
    return plugins[name].load()
