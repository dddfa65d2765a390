"""What fine-tuning adds to a presence head: a linear classifier that answers only for views like the user's photos."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edgecap_runtime.model.lexicon import Lexicon, Thing

# A score is near 1 for a photo like those that showed the name, and near 0 for any other. Chosen on validation photos.
SUBJECT_FROM = 0.25
_PRESENT_FROM = 0.45
_SHARPNESS = 25.0
# A look-alike that was never taught often wins with a middling score. Below this, the subject is only hedged.
_SURE_FROM = 0.55
_HEDGED_SHARE = 0.8
_FADES_BELOW = 0.2  # many small shares would add up, and make an ordinary scene's own subject less sure


def centred(means: Tensor, centre: Tensor) -> Tensor:  # [photos, width]
    return nn.functional.normalize(means - centre, dim=1)


class AddedNames(nn.Module):
    centre: Tensor
    weight: Tensor
    is_none: Tensor
    may_be_sure: Tensor
    covers: Tensor
    proves: Tensor
    source: Tensor

    def __init__(
        self,
        names: Sequence[str],
        subjects: Sequence[str],
        things: Sequence[Thing],
        width: int,
        confused: Sequence[str] = (),
    ) -> None:
        """`weight` has a row for each of `names` being in view, then one for each of `subjects` being the subject.

        A last row of zeros stands for none of them, which wins unless another scores SUBJECT_FROM. The
        `confused` subjects are always hedged.
        """
        super().__init__()
        lexicon = Lexicon(things)
        self._count = len(names)
        self.register_buffer("centre", torch.zeros(width))  # the average ordinary scene
        self.register_buffer("weight", torch.zeros(len(names) + len(subjects) + 1, width))
        lineages = [*(lexicon.lineage(name) if name in lexicon.things else [] for name in subjects), []]
        proven = map(lexicon.with_implied, lineages)
        columns = {name: column for column, name in enumerate(names)}
        constants = {
            "is_none": torch.tensor([0.0] * len(subjects) + [1.0]),
            "may_be_sure": torch.tensor([float(name not in confused) for name in subjects] + [0.0]),
            "covers": torch.tensor([[float(name in each) for name in names] for each in lineages]),
            "proves": torch.tensor([[float(name in each) for name in names] for each in proven]),
            "source": torch.tensor([columns.get(thing.name, len(names)) for thing in things]),
        }
        for key, tensor in constants.items():
            self.register_buffer(key, tensor, persistent=False)

    def scores(self, features: Tensor) -> Tensor:  # [regions, width] to [1, rows]
        return centred(features.mean(dim=0, keepdim=True), self.centre) @ self.weight.T

    def forward(self, features: Tensor, others: Sequence["AddedNames"] = ()) -> tuple[Tensor, Tensor, Tensor]:
        """The probability that each thing is in view, that it is the subject, and that none of ours is the subject.

        Ours must also beat the subjects of `others`, from other fine-tunings, whose photos this one never saw.
        """
        scores = self.scores(features)
        theirs = [each.scores(features)[:, each._count :] for each in others]
        to_beat = torch.cat([scores[:, -1:], *theirs], dim=1).amax(dim=1, keepdim=True)
        rivals = scores[:, self._count :] + to_beat.clamp(min=SUBJECT_FROM) * self.is_none
        shares = (_SHARPNESS * rivals).softmax(dim=1) * (1 - self.is_none)
        shares = shares * (shares / _FADES_BELOW).clamp(max=1)
        sureness = (_SHARPNESS * (rivals - _SURE_FROM)).sigmoid() * self.may_be_sure
        as_subject = shares * (_HEDGED_SHARE + (1 - _HEDGED_SHARE) * sureness)
        present = (_SHARPNESS * (scores[:, : self._count] - to_beat.clamp(min=_PRESENT_FROM))).sigmoid()
        present, subject = (
            nn.functional.pad(each, (0, 1)).index_select(1, self.source)[0]
            for each in (torch.maximum(present, shares @ self.proves), as_subject @ self.covers)
        )
        return present, subject, 1 - as_subject.sum(dim=1)
