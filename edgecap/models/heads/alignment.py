"""Regions and words in one space (Karpathy and Fei-Fei 2015, section 3.1), and the generator of region phrases."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from edgecap.models.decoder import AttentionDecoder, ChannelDropout, DecoderShape
from edgecap.models.encoders import Encoder
from edgecap.models.graph import Graph
from edgecap.models.heads import Head
from edgecap_runtime.model import bundle
from edgecap_runtime.model.heads.windows import pooling
from edgecap_runtime.model.vocabulary import Vocabulary

WIDTH = 256  # of the shared space
_CELL_WIDTH = 320
_WORD_WIDTH = 128
_MARGIN = 0.05
_SOFTNESS = 0.04


class AlignmentModel(Head):
    name = "alignment"
    config_type = bundle.Alignment
    config: bundle.Alignment
    pooling: Tensor

    def __init__(self, config: bundle.Alignment, encoder: Encoder, vocabulary: Vocabulary) -> None:
        super().__init__(config, encoder, vocabulary)
        vocabulary = self.vocabulary = Vocabulary(vocabulary.words[: config.words])
        self.project_cell = nn.Linear(encoder.feature_width, _CELL_WIDTH)
        self.cell_norm = nn.LayerNorm(_CELL_WIDTH)
        self.project_window = nn.Linear(_CELL_WIDTH, WIDTH)
        self.embedding = nn.Embedding(len(vocabulary), _WORD_WIDTH)
        self.recurrent = nn.GRU(_WORD_WIDTH, _WORD_WIDTH, batch_first=True, bidirectional=True)
        self.project_word = nn.Linear(3 * _WORD_WIDTH, WIDTH)
        # The trainer sets both rates.
        self.feature_dropout = ChannelDropout(0.0)
        self.dropout = nn.Dropout(0.0)
        self.register_buffer("pooling", torch.from_numpy(pooling(config.grid)), persistent=False)
        self.generator = RegionGenerator(Vocabulary(config.region_vocabulary)) if config.region_vocabulary else None

    def regions(self, features: Tensor) -> Tensor:
        """v_i, equation 1: from [photos, cells, features] to unit vectors [photos, windows, width]."""
        cells = torch.relu(self.cell_norm(self.project_cell(self.feature_dropout(features))))
        return nn.functional.normalize(self.project_window(self.pooling @ cells).float(), dim=2)

    def words(self, sentences: Sequence[Sequence[int]]) -> Tensor:
        """s_t, equations 2 to 6: [sentences, longest, width], and zero past a sentence's end.

        A word's length is its weight in the score: the model learns to shrink "the". A sentence's lengths add up
        to 1, or a long one would outscore a short one on every photo.
        """
        lengths = torch.tensor(list(map(len, sentences)))
        device = self.pooling.device
        ids = pad_sequence(list(map(torch.tensor, sentences)), batch_first=True).to(device)
        embedded = self.dropout(self.embedding(ids))
        with torch.autocast(device.type, enabled=False):
            packed = pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False)
            context, _ = pad_packed_sequence(self.recurrent(packed)[0], batch_first=True)
            is_word = (torch.arange(ids.shape[1]) < lengths[:, None]).to(device)[:, :, None]
            return _lengths_to_one(self._project_words(embedded, context) * is_word)

    def _project_words(self, embedded: Tensor, context: Tensor) -> Tensor:
        return self.project_word(torch.cat([embedded, self.dropout(context)], dim=2))

    def _sentence(self, ids: Tensor) -> dict[str, Tensor]:
        """`words` for one sentence, which needs no packing."""
        embedded = self.embedding(ids)[None]
        vectors = _lengths_to_one(self._project_words(embedded, self.recurrent(embedded)[0]))
        return {"vectors": vectors[0]}

    def graphs(self, features: Tensor) -> dict[str, Graph]:
        ids = torch.arange(len(self.vocabulary), device=features.device)[-8:]
        graphs = {
            bundle.ALIGN_REGIONS: Graph(
                lambda features: {"regions": self.regions(features[None])[0]},
                {"features": features},
                int8=("project_cell",),
            ),
            bundle.ALIGN_WORDS: Graph(self._sentence, {"ids": ids}, ("ids",), "words", tolerance=0.001),
        }
        if self.generator:
            region = self.regions(features[None])[0, :1].detach()
            graphs[bundle.REGION_ENCODER], graphs[bundle.REGION_STEP] = self.generator.decoder.graphs(region)
        return graphs


def _lengths_to_one(vectors: Tensor) -> Tensor:
    return vectors / vectors.norm(dim=2, keepdim=True).sum(dim=1, keepdim=True)


def pair_scores(regions: Tensor, words: Tensor) -> Tensor:
    """S_kl = sum_t max_i v_i . s_t, equation 8. Returns [photos, sentences]."""
    sentence, place = words.any(dim=2).nonzero().T  # without the padding, which is nearly half
    dots = words[sentence, place] @ regions.flatten(0, 1).T
    best = dots.unflatten(1, regions.shape[:2]).max(dim=2).values.float()
    return best.new_zeros(len(words), len(regions)).index_add(0, sentence, best).T


def ranking_loss(scores: Tensor, photo_of_sentence: Tensor) -> Tensor:
    """Equation 9, summed: a true pair should beat other photos of its sentence, and other sentences of its photo.

    The paper adds up the hinges of all wrong pairs. A smooth maximum of them (after Faghri et al. 2018) spends the
    gradient on the near misses, and retrieves far better.
    """
    is_pair = photo_of_sentence == torch.arange(len(scores), device=scores.device)[:, None]  # [photos, sentences]
    true = scores.gather(0, photo_of_sentence[None]).T
    wrong = scores.masked_fill(is_pair, -9)  # scores lie within 1 of 0
    worst = torch.cat(
        [((others - true + _MARGIN) / _SOFTNESS).logsumexp(dim=1) for others in (wrong.T, wrong[photo_of_sentence])]
    )
    return _SOFTNESS * nn.functional.softplus(worst).sum()


class RegionGenerator(nn.Module):
    """The captioner's kind of decoder, small, and shown one region's vector in place of a photo."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        shape = DecoderShape(WIDTH, 1, width=128, attention_width=8, mogrifier_rounds=0, mogrifier_rank=1)
        self.decoder = AttentionDecoder(shape, len(vocabulary))
