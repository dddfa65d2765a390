"""The decoder of Tang et al.: for each word, soft attention over the regions (Xu et al. 2015), then a Mogrifier LSTM
(Melis, Kocisky and Blunsom 2020).
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from edgecap.models.graph import Graph
from edgecap_runtime.model.backends import BANNED_SCORE
from edgecap_runtime.model.steering import ban_spent, spend
from edgecap_runtime.model.vocabulary import END, SPECIAL_TOKENS
from edgecap_runtime.settings import MAX_BEAM


class DecoderShape(NamedTuple):
    feature_width: int
    region_count: int
    width: int
    attention_width: int
    mogrifier_rounds: int
    mogrifier_rank: int


class ChannelDropout(nn.Dropout):
    """Drops whole channels of [photos, regions, channels]: neighbouring regions are too alike to miss single values."""

    def forward(self, features: Tensor) -> Tensor:
        return features * super().forward(torch.ones_like(features[:, :1])) if self.training else features


class SoftAttention(nn.Module):
    """e_i = v . tanh(K a_i + Q q);  alpha = softmax(e);  z = sum_i alpha_i a_i"""

    def __init__(self, region_width: int, query_width: int, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(region_width, width)  # K a_i is the same at every word, so callers keep it
        self.query = nn.Linear(query_width, width, bias=False)
        self.energy = nn.Linear(width, 1, bias=False)

    def forward(
        self, regions: Tensor, keys: Tensor, query: Tensor, is_real: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`regions` and `keys` are [photos, 49, width]. `query` has the same number of rows for each photo."""
        queries = self.query(query).unflatten(0, (len(keys), -1))
        e = self.energy((keys[:, None] + queries[:, :, None]).tanh_()).squeeze(3)  # [photos, captions of each, 49]
        if is_real is not None:  # [photos, regions]: false for padding
            e = e.masked_fill(~is_real[:, None], -torch.inf)
        alpha = torch.softmax(e, dim=2)
        return (alpha @ regions).flatten(0, 1), alpha.flatten(0, 1)


class LowRank(nn.Module):
    """A matrix stored as the product of two thin ones. It starts at zero, where its round changes nothing."""

    def __init__(self, in_width: int, out_width: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Linear(in_width, rank, bias=False)
        self.up = nn.Linear(rank, out_width, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.up(self.down(x))


class MogrifierLSTMCell(nn.Module):
    """An LSTM whose input and state gate each other before the step. With no rounds it is a plain LSTM."""

    def __init__(self, input_width: int, width: int, rounds: int, rank: int) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(
            LowRank(width, input_width, rank) if number % 2 else LowRank(input_width, width, rank)
            for number in range(1, rounds + 1)
        )
        self.gates = nn.Linear(input_width + width, 4 * width)

    def mogrify(self, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        for number, matrix in enumerate(self.rounds, start=1):
            if number % 2:
                x = 2 * torch.sigmoid(matrix(h)) * x  # equation 1, with Q
            else:
                h = 2 * torch.sigmoid(matrix(x)) * h  # equation 2, with R
        return x, h

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        i, f, o, g = self.gates(torch.cat(self.mogrify(x, h), dim=1)).chunk(4, dim=1)  # each [captions, width]
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        return torch.sigmoid(o) * torch.tanh(c), c


class DecoderState(NamedTuple):
    """What was computed once for each photo, and the state of the captions being written about them.

    Each photo has the same number of captions, and they follow one another.
    """

    regions: Tensor  # [photos, 49, width]
    keys: Tensor  # [photos, 49, attention_width]
    hidden: Tensor  # [captions, width]
    cell: Tensor

    def with_captions(self, rows: Tensor) -> "DecoderState":
        return self._replace(hidden=self.hidden[rows], cell=self.cell[rows])


class Decoder(nn.Module):
    def __init__(self, width: int, vocabulary_size: int) -> None:
        super().__init__()
        # One table reads words in and scores them on the way out (Press and Wolf 2017).
        self.embedding = nn.Parameter(torch.randn(vocabulary_size, width) * width**-0.5)
        self.word_bias = nn.Parameter(torch.zeros(vocabulary_size))
        self.embedding_gain = width**0.5 / 2  # brings words to the size of the regions beside them
        self.readout = nn.Linear(2 * width, width)
        self.dropout = nn.Dropout(0.0)  # the trainer sets both rates
        self.feature_dropout = ChannelDropout(0.0)

    def init_state(self, features: Tensor) -> DecoderState:  # [photos, 49, features]
        raise NotImplementedError

    def step(self, state: DecoderState, word: Tensor) -> tuple[DecoderState, Tensor, Tensor]:
        """Read one embedded word. Returns the new state, the context vector, and the attention [captions, 49]."""
        raise NotImplementedError

    def embed(self, words: Tensor) -> Tensor:
        return self.dropout(nn.functional.embedding(words, self.embedding) * self.embedding_gain)

    def logits(self, hidden: Tensor, context: Tensor) -> Tensor:
        """The deep output layer of Xu et al. 2015, equation 7. Returns [captions, vocabulary]."""
        summary = torch.tanh(self.readout(torch.cat([self.dropout(hidden), context], dim=1)))
        return nn.functional.linear(self.dropout(summary), self.embedding, self.word_bias)

    def forward(self, features: Tensor, photo_of_caption: Tensor, previous_words: PackedSequence) -> Tensor:
        """Teacher forcing, longest caption first. Returns logits in the order of `previous_words.data`."""
        state = DecoderState(*(part.index_select(0, photo_of_caption) for part in self.init_state(features)))
        words = self.embed(previous_words.data).to(state.regions.dtype)
        hiddens = []
        contexts = []
        for word in words.split(previous_words.batch_sizes.tolist()):
            if len(word) < len(state.hidden):  # captions that have ended drop out
                state = DecoderState(*(part[: len(word)] for part in state))
            state, context, _ = self.step(state, word)
            hiddens.append(state.hidden)
            contexts.append(context)
        return self.logits(torch.cat(hiddens), torch.cat(contexts))

    def beam_step(
        self, state: DecoderState, words: Tensor, scores: Tensor, logit_bias: Tensor, width: int
    ) -> dict[str, Tensor]:
        """Advance every beam by one word, and keep each photo's best `width`. `words` and `scores` are [beams]."""
        photos = len(state.regions)
        size = len(self.embedding)
        state, context, attention = self.step(state, self.embed(words))
        log_probs = self.logits(state.hidden, context).log_softmax(dim=1)  # [beams, vocabulary]
        totals = log_probs + scores[:, None]
        banned = logit_bias.new_tensor([BANNED_SCORE] * len(SPECIAL_TOKENS) + [0] * (size - len(SPECIAL_TOKENS)))
        next_scores, best = (totals + (logit_bias + banned)).view(photos, -1).topk(width)
        best = best.flatten().to(words.dtype)
        rows = parents = best // size  # within each photo. Not through a float, which an FP16 graph would round
        if photos > 1:
            rows = parents + torch.arange(0, len(words), len(words) // photos).to(parents).repeat_interleave(width)
        return {
            "next_hidden": state.hidden.index_select(0, rows),
            "next_cell": state.cell.index_select(0, rows),
            "next_words": best - parents * size,
            "next_scores": next_scores.flatten(),
            "parents": parents,
            "end_scores": totals[:, END],
            "attention": attention,
            "log_probs": log_probs,
        }

    @torch.no_grad()
    def grow_vocabulary(self, size: int) -> None:
        """Add words that start as average ones, with enough noise to tell them apart."""
        added = size - len(self.embedding)
        rows = self.embedding.mean(dim=0) + torch.randn(added, self.embedding.shape[1]) * self.embedding.std()
        self.embedding = nn.Parameter(torch.cat([self.embedding, rows]))
        self.word_bias = nn.Parameter(torch.cat([self.word_bias, self.word_bias.mean().expand(added)]))


class AttentionDecoder(Decoder):
    def __init__(self, config: DecoderShape, vocabulary_size: int) -> None:
        width = config.width
        super().__init__(width, vocabulary_size)
        self.config = config
        self.project_region = nn.Linear(config.feature_width, width)
        self.project_whole = nn.Linear(config.feature_width, width)
        self.position = nn.Parameter(torch.zeros(config.region_count, width))
        self.region_norm = nn.LayerNorm(width)
        self.first_state = nn.Linear(width, 2 * width)
        self.attention = SoftAttention(width, 2 * width, config.attention_width)
        self.lstm = MogrifierLSTMCell(2 * width, width, config.mogrifier_rounds, config.mogrifier_rank)

    def init_state(self, features: Tensor) -> DecoderState:
        features = self.feature_dropout(features)
        whole = self.project_whole(features.mean(dim=1, keepdim=True))  # tells each region its surroundings
        regions = self.project_region(features) + whole
        regions = torch.relu(self.region_norm(regions + self.position.to(regions.dtype)))
        hidden, cell = torch.tanh(self.first_state(regions.mean(dim=1))).chunk(2, dim=1)
        return DecoderState(regions, self.attention.key(regions), hidden, cell)

    def step(self, state: DecoderState, word: Tensor) -> tuple[DecoderState, Tensor, Tensor]:
        context, alpha = self.attention(state.regions, state.keys, torch.cat([word, state.hidden], dim=1))
        context = self.dropout(context)
        hidden, cell = self.lstm(torch.cat([word, context], dim=1), state.hidden, state.cell)
        return state._replace(hidden=hidden, cell=cell), context, alpha

    def graphs(self, features: Tensor, fixed_shapes: bool = False) -> tuple[Graph, Graph]:
        """`init_state` and `beam_step` for one photo, [regions, features]. A step always gives its best MAX_BEAM.

        TensorRT wants `fixed_shapes`: its step also reads that many beam slots, and a mask sinks the unwanted ones.
        That step rules out repeats too, so that the GPU can run it many times with no word from the host.
        """
        size = len(self.embedding)
        slots = MAX_BEAM if fixed_shapes else 1

        def start(features: Tensor) -> dict[str, Tensor]:
            regions, keys, hidden, cell = self.init_state(features[None])
            hidden = hidden.expand(slots, -1)
            cell = cell.expand(slots, -1)
            return {"regions": regions[0], "keys": keys[0], "hidden": hidden, "cell": cell}

        def step(*inputs: Tensor) -> dict[str, Tensor]:
            regions, keys, hidden, cell, words, scores, logit_bias = inputs
            state = DecoderState(regions[None], keys[None], hidden, cell)
            return self.beam_step(state, words, scores, logit_bias, min(MAX_BEAM, size * slots))

        def fixed_step(*inputs: Tensor) -> dict[str, Tensor]:
            *state, logit_bias, mask, groups, spent = inputs
            outputs = step(*state, ban_spent(logit_bias, groups, spent > 0, torch.where))
            inherited = spent.index_select(0, outputs["parents"]) > 0
            next_spent = spend(groups, inherited, groups.index_select(0, outputs["next_words"]))
            return outputs | {"next_scores": outputs["next_scores"] + mask, "next_spent": next_spent.int()}

        with torch.no_grad():
            inputs = start(features)
            beams = torch.arange(MAX_BEAM, device=features.device)
        inputs |= {name: inputs[name][:1] * beams.cos()[:, None] for name in ("hidden", "cell")}
        inputs |= {"words": (beams % size).int(), "scores": -beams.float(), "penalties": features.new_zeros(size)}
        if fixed_shapes:
            groups = torch.arange(size, dtype=torch.int32, device=features.device)
            inputs |= {"lane_mask": beams.float(), "groups": groups, "spent": groups.new_zeros(MAX_BEAM, size)}
            return Graph(start, {"features": features}), Graph(fixed_step, inputs)
        return Graph(start, {"features": features}), Graph(step, inputs, ("hidden", "cell", "words", "scores"), "beams")
