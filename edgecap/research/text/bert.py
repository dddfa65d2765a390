"""A frozen BERT (Devlin et al. 2019), as a source of text vectors. MiniLM has the same layout."""

import json
from collections.abc import Sequence

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn

from edgecap.models.hub import download
from edgecap_runtime.errors import EdgecapError

MINILM, BERT = "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"
_BATCH_TOKENS, _LONGEST = 2048, 128


class Bert:
    def __init__(self, name: str) -> None:
        self._config = json.loads(download(name, "config.json").read_bytes())
        if self._config.get("model_type") != "bert":
            raise EdgecapError(f"{name} is not a BERT model.", f"Use one such as {MINILM}.")
        self._tokenizer = Tokenizer.from_file(str(download(name, "tokenizer.json")))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_LONGEST)
        self._tensors = {
            key.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
            for key, tensor in load_file(download(name)).items()
        }

    def whole_words(self) -> list[str]:
        """Those that are one token, commonest first."""
        ids = self._tokenizer.get_vocab()
        return sorted((word for word in ids if word.isascii() and word.isalnum()), key=ids.__getitem__)

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        return [each.ids or [0] for each in self._tokenizer.encode_batch(list(words), add_special_tokens=False)]

    def input_vectors(self, words: Sequence[str]) -> Tensor:
        """The mean of each word's rows in the embedding table."""
        table = self._tensors["embeddings.word_embeddings.weight"]
        return torch.stack([table[ids].mean(dim=0) for ids in self.pieces(words)])

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Tensor:
        """A unit vector for each: the mean of the last layer. Texts of one length go together, so none is padded."""
        tokens = [each.ids for each in self._tokenizer.encode_batch(list(texts))]
        by_length: dict[int, list[int]] = {}
        for index, ids in enumerate(tokens):
            by_length.setdefault(len(ids), []).append(index)
        vectors = torch.zeros(len(texts), self._config["hidden_size"])
        for length, indices in by_length.items():
            for batch in torch.tensor(indices).split(_BATCH_TOKENS // length):
                vectors[batch] = self._last_layer(torch.tensor([tokens[each] for each in batch.tolist()])).mean(dim=1)
        return nn.functional.normalize(vectors, dim=1)

    def _last_layer(self, ids: Tensor) -> Tensor:  # [texts, tokens] to [texts, tokens, width]
        words, positions, kinds = (
            self._tensors[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        x = self._norm("embeddings", words[ids] + positions[: ids.shape[1]] + kinds[0])
        heads = self._config["num_attention_heads"]
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            queries, keys, values = (
                self._linear(f"{layer}.attention.self.{part}", x).unflatten(2, (heads, -1)).transpose(1, 2)
                for part in ("query", "key", "value")
            )
            mixed = nn.functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
            x = self._norm(f"{layer}.attention.output", x + self._linear(f"{layer}.attention.output.dense", mixed))
            wide = nn.functional.gelu(self._linear(f"{layer}.intermediate.dense", x))
            x = self._norm(f"{layer}.output", x + self._linear(f"{layer}.output.dense", wide))
        return x

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"])

    def _norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = (self._tensors[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return nn.functional.layer_norm(x, weight.shape, weight, bias, self._config["layer_norm_eps"])
