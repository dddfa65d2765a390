"""Su Jing's hierarchical attention model of stories, and its two baselines, which tell each photo alone.

A sentence-level LSTM attends over the photos and yields a vector for each sentence. The word-level LSTM is the
captioner's attention decoder, shown a photo's regions with that vector beside each.
"""

import json
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import msgspec
import torch
from torch import Tensor, nn

from edgecap.models.backend import Beams, OnePhoto
from edgecap.models.baselines import ShowAndTell
from edgecap.models.decoder import AttentionDecoder, DecoderShape, SoftAttention
from edgecap.models.heads.alignment import WIDTH
from edgecap.research.model_folder import STORY, read_model
from edgecap.weights import CHECKPOINT_CONFIG, find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.language.en.words import DANGLING_WORDS
from edgecap_runtime.model.backends import BANNED_SCORE
from edgecap_runtime.model.beam_search import beam_search
from edgecap_runtime.model.vocabulary import END, Vocabulary

_USED_WORD_PENALTY = -1.0  # for one that the story has used already
# Both were chosen on validation stories. Left alone, one short stock sentence leads the model to the next.
_LENGTH_EXPONENT = 1.2
_LAST_SENTENCE_WEIGHT = 0.5
_GAIN = WIDTH**0.5  # gives the parts of a region's unit vector a size near 1


class StorySettings(msgspec.Struct, tag_field="task", tag="story", omit_defaults=True):
    kind: str
    width: int
    captioner: str  # whose encoder and alignment give the regions
    alignment_sha256: str
    validation: float = 0.0  # the mean log-probability of a word


def alignment_checksum(checkpoint: Path) -> str:
    return json.loads((checkpoint / CHECKPOINT_CONFIG).read_bytes())["checksums"].get("alignment.safetensors", "")


class Planner(nn.Module):
    """The sentence-level attention LSTM."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project_photo = nn.Linear(WIDTH, width)
        self.project_place = nn.Linear(3, width)
        self.first_state = nn.Linear(width, 2 * width)
        self.embed_sentence = nn.Linear(width, width, bias=False)
        self.attention = SoftAttention(width, 2 * width, width // 2)
        self.lstm = nn.LSTMCell(3 * width, width)

    def start(self, wholes: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
        """From whole views [stories, photos, width]: the photos, their places in the story, and the first state."""
        along = torch.linspace(0, 1, wholes.shape[1], device=wholes.device)  # relative, so that any length will do
        places = self.project_place(torch.stack([along == 0, along, along == 1], dim=1))
        photos = torch.tanh(self.project_photo(wholes) / 2 + places)
        hidden, cell = torch.tanh(self.first_state(photos.mean(dim=1))).chunk(2, dim=1)
        return photos, places, (hidden, cell)

    def step(
        self, photos: Tensor, place: Tensor, last_bag: Tensor, state: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor]:
        place = place.expand_as(state[0])
        context, _ = self.attention(photos, self.attention.key(photos), torch.cat([state[0], place], dim=1))
        return self.lstm(torch.cat([self.embed_sentence(last_bag), context, place], dim=1), state)


class Storyteller(nn.Module):
    def __init__(self, settings: StorySettings, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.settings = settings
        self.vocabulary = vocabulary
        width = settings.width
        self.planner = Planner(width) if settings.kind == "hierarchical" else None
        # One region, as far as positions go: a region's vector is told by its content alone.
        shape = DecoderShape(WIDTH + (width if self.planner else 0), 1, width, width // 2, 0, 1)
        self.decoder = (ShowAndTell if settings.kind == "encoder-decoder" else AttentionDecoder)(shape, len(vocabulary))

    @classmethod
    def load(cls, folder: Path = STORY) -> "Storyteller":
        settings, words, tensors = read_model(folder, StorySettings)
        if alignment_checksum(find_checkpoint(settings.captioner)) != settings.alignment_sha256:
            raise EdgecapError(
                f"{folder} learned from an earlier {settings.captioner}.", "Put that back, or train it again."
            )
        model = cls(settings, Vocabulary(words))
        model.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in tensors.items()})
        return model.eval()

    def bags(self, sentences: Sequence[Sequence[int]]) -> Tensor:
        lengths = torch.tensor([0, *map(len, sentences)], device=self.decoder.embedding.device)
        ids = torch.tensor([word for sentence in sentences for word in sentence], device=lengths.device)
        return (
            nn.functional.embedding_bag(ids, self.decoder.embedding, lengths.cumsum(0)[:-1])
            * self.decoder.embedding_gain
        )

    def forward(self, regions: Tensor, sentences: Sequence[Sequence[int]]) -> Tensor:
        """What the decoder is shown of [stories, photos, windows, width], given the true sentences: a row a photo."""
        regions = self.decoder.dropout(regions * _GAIN)
        if not self.planner:
            return regions.flatten(0, 1)
        bags = self.decoder.dropout(self.bags(sentences)).unflatten(0, regions.shape[:2])
        photos, places, state = self.planner.start(regions[:, :, -1])
        plans = []
        for index, place in enumerate(places):
            state = self.planner.step(photos, place, bags[:, index - 1] * (index > 0), state)
            plans.append(state[0])
        return _beside(regions.flatten(0, 1), torch.stack(plans, dim=1).flatten(0, 1))

    @torch.inference_mode()
    def tell(self, regions: Tensor, reword: Callable[[str], str] = str, banned: Collection[str] = ()) -> list[str]:
        """A sentence for each of [photos, windows, width]. No two are the same, even after `reword`."""
        regions = regions * _GAIN
        told = list[tuple[int, ...]]()
        logit_bias = torch.tensor([BANNED_SCORE if word in banned else 0.0 for word in self.vocabulary.words])
        texts: list[str] = []

        def is_new(words: tuple[int, ...]) -> bool:
            text = reword(self.vocabulary.decode(words))
            content = [word for word in text.split() if word not in DANGLING_WORDS]  # "the field was ... the field"
            return text not in ("", *texts) and len(set(content)) == len(content)

        if self.planner:
            photos, places, state = self.planner.start(regions[None, :, -1])
        for index, shown in enumerate(regions.split(1)):
            if self.planner:
                last_sentence = told[-1] if told else ()
                weight = _LAST_SENTENCE_WEIGHT if told else 0.0
                last_bag = weight * self.bags([(*last_sentence, END)])
                state = self.planner.step(photos, places[index], last_bag, state)
                shown = _beside(shown, state[0])
            beams = Beams(self.decoder, shown)
            beams.logit_bias = logit_bias
            told.append(
                beam_search(OnePhoto(beams), self.vocabulary, allows=is_new, length_exponent=_LENGTH_EXPONENT).words
            )
            texts.append(reword(self.vocabulary.decode(told[-1])))
            for word in told[-1]:
                logit_bias[word] = 0.0 if self.vocabulary.words[word] in DANGLING_WORDS else _USED_WORD_PENALTY
        return texts


def _beside(regions: Tensor, plans: Tensor) -> Tensor:
    return torch.cat([regions, 4 * plans[:, None].expand(-1, regions.shape[1], -1).to(regions.dtype)], dim=2)
