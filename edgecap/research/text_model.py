"""A frozen, pretrained BERT (Devlin et al. 2019) from `transformers`, as a source of text vectors."""

import json
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from edgecap.models.hub import download
from edgecap.progress import in_chunks
from edgecap_runtime.errors import EdgecapError

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT = "google-bert/bert-base-uncased"
_REVISIONS = {MINILM: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41", BERT: "86b5e0934494bd15c9632b12f734a8a67f723594"}
_BATCH_TEXTS = 128
_MAX_TOKENS = 128


class TextModel:
    def __init__(self, name: str) -> None:
        try:
            import transformers
        except ModuleNotFoundError:
            raise EdgecapError(
                "This needs the package transformers.", "Install it: pip install 'edgecap[research]'"
            ) from None
        fetch = partial(download, name, revision=_REVISIONS.get(name))
        config = fetch("config.json")
        if json.loads(config.read_bytes()).get("model_type") != "bert":
            raise EdgecapError(f"{name} is not a BERT model.", f"Use one such as {MINILM}.")
        transformers.logging.set_verbosity_error()  # it would list the pretraining heads that go unused
        transformers.logging.disable_progress_bar()
        self._tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_file=str(fetch("tokenizer.json")), pad_token="[PAD]", model_max_length=_MAX_TOKENS
        )
        self._model = transformers.BertModel.from_pretrained(fetch().parent, config=str(config))
        self._model.requires_grad_(False)

    def whole_words(self) -> list[str]:
        """Those that are one token, commonest first."""
        ids = self._tokenizer.get_vocab()
        return sorted((word for word in ids if word.isascii() and word.isalnum()), key=ids.__getitem__)

    def token_ids(self, words: Sequence[str]) -> list[list[int]]:
        return [ids or [0] for ids in self._tokenizer(list(words), add_special_tokens=False).input_ids]

    def input_vectors(self, words: Sequence[str]) -> Tensor:
        """The mean of each word's rows in the embedding table."""
        table = self._model.get_input_embeddings().weight
        return torch.stack([table[ids].mean(dim=0) for ids in self.token_ids(words)])

    def encode(self, texts: Sequence[str]) -> Tensor:
        """A unit vector for each: the mean of the last layer. Batched by length, so that little is padding."""
        vectors = torch.zeros(len(texts), self._model.config.hidden_size)
        for rows in in_chunks(sorted(range(len(texts)), key=lambda row: len(texts[row])), _BATCH_TEXTS):
            batch = self._tokenizer([texts[row] for row in rows], padding=True, truncation=True, return_tensors="pt")
            states = self._model(**batch).last_hidden_state  # [texts, tokens, width]
            vectors[list(rows)] = (states * batch.attention_mask[..., None]).sum(dim=1)
        return nn.functional.normalize(vectors, dim=1)
