"""SigLIP 2's text tower, which puts a phrase in the same space as the photos' embeddings."""

from collections.abc import Sequence

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from edgecap.models import hub
from edgecap.models.encoders.vit import Siglip2, load_siglip_blocks, siglip_blocks
from edgecap.models.graph import Graph
from edgecap.progress import in_chunks, track
from edgecap_runtime.model.text_encoder import Tokeniser

_DEPTH = 12
_WIDTH = 768
_TOWER = "text_model"


class TextEncoder(nn.Module):
    rows: Tensor

    def __init__(self) -> None:
        """Downloads 1.1 GB on first use. Only the tokens of lower-case English are kept, two fifths of the table."""
        super().__init__()
        name = Siglip2.defaults["trunk"]
        revision = Siglip2.revision
        self.tokeniser_file = hub.download(str(name), "tokenizer.model", revision)
        self.tokeniser = Tokeniser(self.tokeniser_file)
        weights = load_file(hub.download_tensors(str(name), f"{_TOWER}.", revision))
        table = weights[f"{_TOWER}.embeddings.token_embedding.weight"]
        kept = self.tokeniser.possible_ids()
        self.register_buffer("rows", torch.zeros(len(table), dtype=torch.int32))  # of each token id, in `embedding`
        self.rows[kept] = torch.arange(len(kept), dtype=torch.int32)
        self.embedding = nn.Embedding.from_pretrained(table[kept])
        self.position = nn.Parameter(weights[f"{_TOWER}.embeddings.position_embedding.weight"].clone())
        self.blocks = siglip_blocks(_DEPTH, _WIDTH)
        self.norm = nn.LayerNorm(_WIDTH, 1e-6)
        self.head = nn.Linear(_WIDTH, _WIDTH)
        load_siglip_blocks(self.blocks.requires_grad_(False), weights, _TOWER)
        for module, source in ((self.norm, "final_layer_norm"), (self.head, "head")):
            module.load_state_dict({part: weights[f"{_TOWER}.{source}.{part}"] for part in ("weight", "bias")})
        self.requires_grad_(False).eval()

    def forward(self, ids: Tensor) -> dict[str, Tensor]:  # [texts, 64]. The last token sums up a text
        x = self.blocks(self.embedding(nn.functional.embedding(ids, self.rows[:, None])[:, :, 0]) + self.position)
        return {"vectors": nn.functional.normalize(self.head(self.norm(x[:, -1])).float(), dim=1)}

    def graph(self) -> Graph:
        ids = torch.tensor([self.tokeniser("a photo of a red mug.")])
        return Graph(self, {"ids": ids}, int8=("embedding", "blocks"), tolerance=0.05)

    def encode(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors, [texts, 768]."""
        batches = (
            torch.tensor(list(map(self.tokeniser, chunk))) for chunk in track(in_chunks(texts, 16), "Encoding text")
        )
        return torch.cat([self(ids.to(self.rows.device))["vectors"] for ids in batches])
