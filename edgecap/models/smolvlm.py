"""SmolVLM (Marafioti et al. 2025): a SigLIP encoder of one tile, and a Llama decoder with a key-value cache.

Both load from the layout of Hugging Face's transformers.
"""

from collections.abc import Mapping

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

from edgecap.models.config import ModelConfig
from edgecap.models.encoders.vit import VisionTransformer, Weights, layer, load_siglip_blocks, siglip_blocks
from edgecap.models.graph import Graph

_HADAMARD_ORDER = 64
_MASKED = -1e4  # added to the attention logits of later tokens
_EXAMPLE_TOKENS = 5
_EXAMPLE_PAST = 7


class VisionConfig(msgspec.Struct, frozen=True):
    """Hugging Face leaves its own defaults out of a config.json, so these are the same."""

    hidden_size: int = 1152
    num_hidden_layers: int = 12
    num_attention_heads: int = 16
    image_size: int = 224


class TextConfig(msgspec.Struct, frozen=True):
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    vocab_size: int
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10000.0
    rope_parameters: dict[str, float | str] = {}  # where transformers 5 writes rope_theta

    @property
    def head_width(self) -> int:
        return self.hidden_size // self.num_attention_heads


class SmolVlmConfig(msgspec.Struct, frozen=True):
    vision_config: VisionConfig
    text_config: TextConfig
    scale_factor: int = 2  # an image token stands for a square of patches with this side


class TileEncoder(VisionTransformer):
    """From one square tile to the decoder's image tokens."""

    region_pixels = 32
    pixel_mean = pixel_std = (127.5, 127.5, 127.5)

    def __init__(self, config: SmolVlmConfig) -> None:
        vision = config.vision_config
        sizes = ModelConfig(
            encoder="smolvlm",
            trunk_blocks=(vision.num_hidden_layers,),
            trunk_width=vision.hidden_size,
            image_size=vision.image_size,
        )
        super().__init__(sizes, siglip_blocks(vision.num_hidden_layers, vision.hidden_size))
        self.merged = config.scale_factor
        self.connector = nn.Linear(vision.hidden_size * self.merged**2, config.text_config.hidden_size, bias=False)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        patches = self.norm(self.blocks(self.embed_patches(pixels)))  # [1, patches, width]
        side = self.side // self.merged
        squares = patches.reshape(side, self.merged, side, -1).transpose(1, 2).reshape(1, side**2, -1)
        return {"embeddings": self.connector(squares)[0]}  # [image tokens, the decoder's width]

    def load_pretrained(self, weights: Weights) -> None:
        positions = weights["vision_model.embeddings.position_embedding.weight"]
        self.load_stem(layer(weights, "vision_model.embeddings.patch_embedding"), positions)
        load_siglip_blocks(self.blocks, weights, "vision_model")
        self.norm.load_state_dict(layer(weights, "vision_model.post_layernorm"))
        self.connector.weight.copy_(_rotated(weights["connector.modality_projection.proj.weight"].T).T)

    def graph(self) -> Graph:
        """The stem stays in floating point, as it does in the captioner's SigLIP."""
        size = self.config.image_size
        pixels = torch.zeros((1, size, size, 3), dtype=torch.uint8)
        return Graph(self, {"pixels": pixels}, int8=("blocks", "connector"))


def _hadamard() -> Tensor:
    matrix = torch.ones(1, 1, device="cpu")
    while len(matrix) < _HADAMARD_ORDER:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]], device="cpu"), matrix)
    return matrix / _HADAMARD_ORDER**0.5


_HADAMARD = _hadamard()


def _rotated(x: Tensor) -> Tensor:
    """Spreads each channel of the last side over its neighbours, and keeps every dot product (Ashkboos et al. 2024).

    A few of the decoder's channels are far larger than the rest, which would cost the others their 8 bits. The whole
    residual stream is held rotated, which is free: the weights on both sides absorb it, and an RMS norm is unmoved.
    """
    return (x.reshape(-1, _HADAMARD_ORDER) @ _HADAMARD).reshape(x.shape)


def _rms_norm(x: Tensor, epsilon: float) -> Tensor:
    """With no gains: the layer after it holds them."""
    return x / (x.square().mean(dim=-1, keepdim=True) + epsilon).sqrt()


class DecoderBlock(nn.Module):
    def __init__(self, config: TextConfig) -> None:
        super().__init__()
        self.config = config
        width = config.hidden_size
        all_heads = config.num_attention_heads + 2 * config.num_key_value_heads
        self.qkv = nn.Linear(width, all_heads * config.head_width, bias=False)
        self.proj = nn.Linear(width, width, bias=False)
        self.gate_up = nn.Linear(width, 2 * config.intermediate_size, bias=False)
        self.down = nn.Linear(config.intermediate_size, width, bias=False)

    def forward(
        self, x: Tensor, cos: Tensor, sin: Tensor, mask: Tensor, past_keys: Tensor, past_values: Tensor
    ) -> dict[str, Tensor]:
        """`x` is [1, tokens, width]. Keys and values are [past, key heads, head width], and come back longer."""
        config = self.config
        heads = config.num_attention_heads
        key_heads = config.num_key_value_heads
        head_width = config.head_width
        group = heads // key_heads  # of query heads, which share one key head

        qkv = self.qkv(_rms_norm(x, config.rms_norm_eps)).reshape(-1, heads + 2 * key_heads, head_width)
        queries_and_keys, values = qkv.split([heads + key_heads, key_heads], dim=1)
        first, second = queries_and_keys.split(head_width // 2, dim=2)
        queries_and_keys = queries_and_keys * cos + torch.cat([second, first], dim=2) * sin
        queries, keys = queries_and_keys.split([heads, key_heads], dim=1)
        keys = torch.cat([past_keys, keys])
        values = torch.cat([past_values, values])

        # A group's heads become more rows of one product, so that no key is copied for each of them.
        queries = queries.reshape(-1, key_heads, group * head_width).transpose(0, 1).reshape(key_heads, -1, head_width)
        logits = queries @ keys.permute(1, 2, 0) + mask  # [key heads, tokens * group, past + tokens]
        attended = logits.softmax(dim=2) @ values.transpose(0, 1)
        attended = attended.reshape(key_heads, -1, group * head_width).transpose(0, 1)
        x = x + self.proj(attended.reshape(1, -1, config.hidden_size))

        gate, up = self.gate_up(_rms_norm(x, config.rms_norm_eps)).split(config.intermediate_size, dim=2)
        hidden = (functional.silu(gate) * up).reshape(-1, _HADAMARD_ORDER) @ _HADAMARD
        x = x + self.down(hidden.reshape(1, -1, config.intermediate_size))
        return {"next_x": x, "next_keys": keys, "next_values": values}

    def load(self, weights: Weights, source: str) -> None:
        def weight(name: str) -> Tensor:
            return weights[f"{source}.{name}.weight"].float()

        queries = weight("self_attn.q_proj") / self.config.head_width**0.5
        qkv = torch.cat([queries, weight("self_attn.k_proj"), weight("self_attn.v_proj")])
        gate_up = torch.cat([weight("mlp.gate_proj"), weight("mlp.up_proj")])
        self.qkv.weight.copy_(_rotated(qkv * weight("input_layernorm")))
        self.proj.weight.copy_(_rotated(weight("self_attn.o_proj").T).T)
        self.gate_up.weight.copy_(_rotated(gate_up * weight("post_attention_layernorm")))
        self.down.weight.copy_(_rotated(_rotated(weight("mlp.down_proj")).T).T)


class Decoder(nn.Module):
    """One graph reads any number of tokens after any past, so it serves both the prefill and each step."""

    frequencies: Tensor

    def __init__(self, config: TextConfig) -> None:
        super().__init__()
        self.config = config
        self.table = nn.Embedding(config.vocab_size, config.hidden_size)
        self.blocks = nn.ModuleList(DecoderBlock(config) for _ in range(config.num_hidden_layers))
        self.words = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        self.register_buffer("frequencies", torch.zeros(config.head_width))

    def forward(self, embeddings: Tensor, *cache: Tensor) -> list[Tensor]:
        """From [tokens, width] and each block's keys and values, to the next token's log-probabilities and those."""
        x, cos, sin, mask = self.place(embeddings, cache[0]).values()
        longer = []
        for block, past_keys, past_values in zip(self.blocks, cache[::2], cache[1::2], strict=True):
            x, keys, values = block(x, cos, sin, mask, past_keys, past_values).values()
            longer += [keys, values]
        return [self.predict(x)["log_probs"], *longer]

    def place(self, embeddings: Tensor, past_keys: Tensor) -> dict[str, Tensor]:
        """What every block needs to know of where the tokens stand."""
        past = past_keys.shape[0]
        every_position = torch.arange(past + embeddings.shape[0]).float()
        positions = every_position[past:]
        angles = positions[:, None, None] * self.frequencies  # [tokens, 1, head width]
        group = self.config.num_attention_heads // self.config.num_key_value_heads
        rows = positions[:, None].expand(-1, group).reshape(-1, 1)
        mask = torch.where(every_position > rows, _MASKED, 0.0)  # [tokens * group, past + tokens]
        return {"x": embeddings[None], "cos": angles.cos(), "sin": angles.sin(), "mask": mask}

    def predict(self, x: Tensor) -> dict[str, Tensor]:
        logits = self.words(_rms_norm(x[:, -1:], self.config.rms_norm_eps))
        return {"log_probs": logits.log_softmax(dim=2).reshape(-1)}  # TensorRT takes no softmax of a vector

    def load_pretrained(self, weights: Weights) -> None:
        config = self.config
        self.table.weight.copy_(_rotated(weights["text_model.embed_tokens.weight"].float()))
        for index, block in enumerate(self.blocks):
            assert isinstance(block, DecoderBlock)
            block.load(weights, f"text_model.layers.{index}")
        gains = weights["text_model.norm.weight"].float()
        self.words.weight.copy_(_rotated(weights["lm_head.weight"].float() * gains))
        # Rotary positions (Su et al. 2021). A channel turns with the one half a head away, in the opposite sense.
        theta = float(config.rope_parameters.get("rope_theta", config.rope_theta))
        frequencies = theta ** -(torch.arange(0, config.head_width, 2) / config.head_width)
        self.frequencies.copy_(torch.cat([-frequencies, frequencies]))

    def table_graph(self) -> Graph:
        inputs = {"tokens": torch.arange(_EXAMPLE_TOKENS)}
        return Graph(lambda tokens: {"embeddings": self.table(tokens)}, inputs, ("tokens",), "tokens", ("table",))

    def graphs(self) -> tuple[Graph, Graph, Graph]:
        """`forward` in three parts: `place`, the first block and `predict`. The other blocks differ only in weights."""
        embeddings = self.table.weight[:_EXAMPLE_TOKENS]
        shape = (_EXAMPLE_PAST, self.config.num_key_value_heads, self.config.head_width)
        cache = {"keys": torch.zeros(shape), "values": torch.zeros(shape)}
        placed = self.place(embeddings, cache["keys"])
        return (
            Graph(self.place, {"embeddings": embeddings, "keys": cache["keys"]}, free_sides=((0,), (0,))),
            Graph(
                self.blocks[0],
                placed | cache,
                int8=("qkv", "proj", "gate_up", "down"),
                free_sides=((1,), (0,), (0,), (0, 1), (0,), (0,)),
            ),
            Graph(self.predict, {"x": placed["x"]}, int8=("words",), free_sides=((1,),)),
        )


def load_smolvlm(config: SmolVlmConfig, stored: Mapping[str, Tensor]) -> tuple[TileEncoder, Decoder]:
    weights = {name.removeprefix("model."): tensor for name, tensor in stored.items()}
    with torch.device("meta"):  # random weights for 500 million parameters would take seconds
        encoder = TileEncoder(config)
        decoder = Decoder(config.text_config)
    encoder_weights = {name: each.float() for name, each in weights.items() if name.startswith(("vision", "connector"))}
    encoder.to_empty(device="cpu").requires_grad_(False).load_pretrained(encoder_weights)
    decoder.to_empty(device="cpu").requires_grad_(False).load_pretrained(weights)
    return encoder, decoder
