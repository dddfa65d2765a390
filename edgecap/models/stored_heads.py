"""The files that the heads add to a checkpoint: for each, its tensors and a description."""

from collections.abc import Collection
from pathlib import Path

import msgspec
from safetensors.torch import load_file, save
from torch import Tensor

from edgecap.models.captioner import CaptionModel
from edgecap.models.heads.alignment import AlignmentModel, RegionGenerator
from edgecap.models.heads.presence import PresenceHead
from edgecap_runtime.model.bundle import Alignment, Presence
from edgecap_runtime.model.vocabulary import Vocabulary

_PRESENCE, _PRESENCE_WEIGHTS = "presence.json", "presence.safetensors"
_ALIGNMENT, ALIGNMENT_WEIGHTS = "alignment.json", "alignment.safetensors"
HEAD_FILES = (_PRESENCE, _PRESENCE_WEIGHTS, _ALIGNMENT, ALIGNMENT_WEIGHTS)


def in_half_precision(tensors: dict[str, Tensor]) -> bytes:
    return save({name: tensor.half().cpu() for name, tensor in tensors.items()})


def describe_alignment(aligner: AlignmentModel) -> Alignment:
    return Alignment(
        aligner.grid, len(aligner.vocabulary), aligner.generator.vocabulary.words if aligner.generator else []
    )


def head_files(model: CaptionModel) -> dict[str, bytes]:
    files = {}
    if head := model.presence:
        files[_PRESENCE] = msgspec.json.encode(Presence(head.things, head.curve))
        files[_PRESENCE_WEIGHTS] = in_half_precision(head.state_dict())
    if aligner := model.alignment:
        files[_ALIGNMENT] = msgspec.json.encode(describe_alignment(aligner))
        files[ALIGNMENT_WEIGHTS] = in_half_precision(aligner.state_dict())
    return files


def load_heads(model: CaptionModel, folder: Path, names: Collection[str]) -> None:
    width = model.config.feature_width
    if _PRESENCE in names:
        presence = msgspec.json.decode((folder / _PRESENCE).read_bytes(), type=Presence)
        model.presence = PresenceHead(width, presence.things)
        model.presence.curve = presence.curve
        model.presence.load_state_dict(load_file(folder / _PRESENCE_WEIGHTS))
    if _ALIGNMENT in names:
        alignment = msgspec.json.decode((folder / _ALIGNMENT).read_bytes(), type=Alignment)
        model.alignment = AlignmentModel(width, alignment.grid, Vocabulary(model.vocabulary.words[: alignment.words]))
        if alignment.region_vocabulary:
            model.alignment.generator = RegionGenerator(Vocabulary(alignment.region_vocabulary))
        model.alignment.load_state_dict(load_file(folder / ALIGNMENT_WEIGHTS))
