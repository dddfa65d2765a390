"""A random Idefics3 of SmolVLM's shape, which can only babble from a few words."""

WORDS = ["red", "box", "on", "wall", "with", "man", "person", "cup", "Valio", "42", "image"]
_SPECIAL = [
    "<pad>",
    "<|im_start|>",
    "<unk>",
    "<image>",
    "<end_of_utterance>",
    "<fake_token_around_image>",
    "<global-img>",
]


def write_tiny_vlm(folder):
    """As Hugging Face's own library stores one."""
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    vocabulary = {token: index for index, token in enumerate([*_SPECIAL, ".", '"', *(f"Ġ{word}" for word in WORDS)])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(_SPECIAL)
    vision = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = {"hidden_size": 128, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.Idefics3Config(
        vision_config={**vision, "image_size": 64, "patch_size": 16},
        text_config={
            **text,
            "model_type": "llama",
            "num_key_value_heads": 2,
            "vocab_size": len(vocabulary),
            "pad_token_id": 0,
            "rope_theta": 100.0,
        },
        image_token_id=vocabulary["<image>"],
        pad_token_id=0,
        scale_factor=2,
    )
    torch.manual_seed(0)
    network = transformers.Idefics3ForConditionalGeneration(config)
    for name, weight in network.named_parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)  # enough for the photo to matter
        elif name.endswith("weight"):
            torch.nn.init.uniform_(weight, 0.5, 1.5)  # so that a norm's gains must be folded in the right place
    network.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
