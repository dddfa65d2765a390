"""Drafts short, COCO-like captions with a SmolVLM or Idefics3 vision-language model."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from edgecap.progress import note
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
_REVISIONS = {DEFAULT_MODEL: "753c1752602b5e739af7a7fa6947a635051897a3"}
_QUESTION = "Describe this photo in one short sentence."
MAX_WORDS, _MAX_TOKENS = 13, 16
_CPU_TILE_PX = 384  # about half the cost of the model's own 512. At 320 it begins to invent things
_BANNED_WORDS = {"image", "photo", "photograph", "close", "blurry", "blurred", "view"}
_CLAUSE_WORDS = {"that", "which"}  # what follows is mostly a sign's text, or a guess
_PERSON = re.compile(
    r"\b(?:persons?|people|(?:wo)?m[ae]n|(?:boy|girl|kid|guy|adult|friend|worker|individual)s?|child(?:ren)?|lady|"
    r"couple(?! of)|family|baby|someone|somebody|chef|cook|mechanic|artist|he|she|his|her|him|their)\b"
)
# A phrase that holds one of these is about the photo, about printed text, or a guess.
_UNWANTED = re.compile(
    r"\b(?:image|photo|th(?:e|is) picture|picture of|subject|background|foreground|words?|letters?(?! opener)|"
    r"numbers?|name|logo|brand|text|phrase|says?|reads?|labell?ed|possibly|probably|likely|appears?|seems?|perhaps)\b"
)
_PHRASE_START = re.compile(
    r",| (?=(?:and|with|in|on|at|near|next to|beside|behind|under|above|against|inside|while|for|from|is|are|"
    r"featuring|showing|displaying|surrounded)\b)"
)
_COPULA = re.compile(r" (?:is|are) (?=\w+(?:ing|ed)\b|(?:in|on|at|next|full|laid|held)\b)")
_DANGLING = re.compile(
    r"(?:,| (?:a|an|the|and|or|of|with|in|on|at|to|by|for|is|are|has|next|filled|covered|placed|sits|topped))+$"
)
_PERSON_USING_HANDS = re.compile(
    r"An? (?:young )?(?:person|man|woman|boy|girl|child|worker)(?:'s (?P<part>hands?)| and an? \w+)? "
    r"(?:is |are )?(?=(?:holding|using|cutting|chopping|slicing|pointing|reaching|touching|opening|pouring|"
    r"washing|cleaning|pulling|picking|putting|placing|writing|drawing|stirring|mixing|painting|typing|"
    r"preparing|cooking|making|sewing|knitting|folding|ironing|peeling|working on|fixing|repairing)\b)"
)


class Hint(NamedTuple):
    """What is known of a photo beforehand."""

    label: str = ""
    first_person: bool = False  # any hands, arms and legs are the wearer's


def tidy(answer: str, first_person: bool = False) -> str:
    """Cut an answer to whole phrases, of at most `MAX_WORDS` words. Empty if nothing usable is left.

    An answer with no full stop ran out of tokens, so its last phrase is dropped.
    """
    if first_person and (match := _PERSON_USING_HANDS.match(answer)):
        action = re.sub(r" (?:in|with) (?:his|her|their) (?:left |right )?hands?", "", answer[match.end() :])
        answer = f"{'Hands' if match['part'] == 'hands' else 'A hand'} {action}"
    text = _COPULA.sub(" ", answer, count=1)
    ends = [match.start() for match in _PHRASE_START.finditer(text)] + [len(text) - 1] * text.endswith(".")
    for end in reversed(ends):
        caption = _DANGLING.sub("", text[:end])
        words = len(caption.split())
        only_adjectives = text[end] == "," and words < 5  # of "A long, wide corridor"
        unwanted = _UNWANTED.search(caption) or (first_person and _PERSON.search(caption))
        if 2 <= words <= MAX_WORDS and not only_adjectives and not unwanted:
            return re.sub(r"^A (?=[aeio])", "An ", caption) + "."
    return ""


def _names(caption: str, label: str) -> bool:
    """Whether a caption holds the stem of the label's last word. The model spells yoghurt without its h."""
    noun = label.lower().rpartition(" ")[2]
    return noun[: max(3, len(noun) - 2)].replace("gh", "g") in caption.lower().replace("gh", "g")


def _opening(label: str) -> str:
    return label[0].upper() + label[1:] if re.search(r"[^su]s$", label) else f"A {label}".strip()


def _attend_by_head(
    module: torch.nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, scaling: float, **_: object
) -> tuple[Tensor, None]:
    """For one photo: [1, heads, patches, width]. On a CPU in bfloat16, this is quicker than the fused kernel."""
    heads = [(q @ k.T).softmax(-1) @ v for q, k, v in zip(query[0] * scaling, key[0], value[0], strict=True)]
    return torch.stack(heads, dim=1)[None], None


def _load(transformers: Any, name: str, dtype: torch.dtype) -> tuple[Any, Any]:
    def read(local_files_only: bool) -> tuple[Any, Any]:
        source = {"revision": _REVISIONS.get(name), "local_files_only": local_files_only, "trust_remote_code": False}
        if transformers.AutoConfig.from_pretrained(name, **source).model_type not in ("idefics3", "smolvlm"):
            raise EdgecapError(f"{name} is not a SmolVLM or Idefics3 model.", f"Use one such as {DEFAULT_MODEL}.")
        model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=dtype, **source)
        return model, transformers.AutoTokenizer.from_pretrained(name, padding_side="left", **source)

    is_folder = Path(name).is_dir()
    try:
        if not is_folder:
            with suppress(OSError, ValueError):  # a copy in the cache needs no network
                return read(local_files_only=True)
            note(f"Downloading {name} from huggingface.co, once{' (1 GB)' if name == DEFAULT_MODEL else ''}.")
            transformers.logging.enable_progress_bar()
        return read(local_files_only=is_folder)
    except EdgecapError:
        raise
    except Exception as error:  # the hub's HTTP client and safetensors have their own
        fix = "Name a folder that holds a whole model." if is_folder else "Check the name, and the network."
        raise EdgecapError(f"Cannot load the model {name} ({type(error).__name__}).", fix) from None


class Labeller:
    def __init__(self, name: str = DEFAULT_MODEL) -> None:
        try:
            import transformers
        except ModuleNotFoundError:
            raise EdgecapError(
                "This needs the package transformers.", "Install it: pip install 'edgecap[label]'"
            ) from None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        on_gpu = torch.cuda.is_available()
        self.device = torch.device("cuda" if on_gpu else "cpu")
        # Emulated bfloat16 is slower than float32.
        native = torch.cuda.is_bf16_supported(False) if on_gpu else torch.cpu._is_avx512_bf16_supported()
        self._dtype = torch.bfloat16 if native else torch.float32
        model, self._tokenizer = _load(transformers, name, self._dtype)
        self._model, self._new_cache = model.to(self.device), transformers.DynamicCache
        if native and not on_gpu:
            transformers.AttentionInterface.register("by_head", _attend_by_head)
            model.model.vision_model.config._attn_implementation = "by_head"

        vision, merged = model.config.vision_config, model.config.scale_factor
        tile_px = vision.image_size if on_gpu else min(vision.image_size, _CPU_TILE_PX)
        side = tile_px // vision.patch_size // merged * merged
        self._tile_px = side * vision.patch_size
        table = model.model.vision_model.embeddings.position_embedding.weight.detach().float()
        grid = table.T.unflatten(1, (vision.image_size // vision.patch_size, -1))[None]
        self._positions = functional.interpolate(grid, size=side, mode="bicubic").to(self._dtype)

        tokens = self._tokenizer.batch_decode([[token] for token in range(model.config.text_config.vocab_size)])

        def where(test: Callable[[str], object]) -> Tensor:
            return torch.tensor([bool(test(token)) for token in tokens], device=self.device)

        self._ends = where(lambda token: token.startswith((".", "\n", "<end_of_utterance>")))
        self._ends |= where(lambda token: token[:1] == " " and token[1:] in _CLAUSE_WORDS)
        # Without capitals, digits and quotes there is little way to spell a brand or to read a sign.
        self._banned = where(lambda token: not re.fullmatch(r" ?[a-z]+|[-,]|'s", token)) & ~self._ends
        self._banned |= where(lambda token: token[:1] == " " and token[1:] in _BANNED_WORDS)
        self._people = where(lambda token: token[:1] == " " and _PERSON.fullmatch(token[1:]))
        self._first = where(lambda token: token[:1] == " " or token == "n")  # a new word, or the end of "An"

    @torch.inference_mode()
    def encode(self, pixels: Pixels) -> Tensor:
        """One squashed tile, as [image tokens, width]."""
        tile = Image.fromarray(pixels[..., ::-1]).resize((self._tile_px,) * 2, Image.Resampling.LANCZOS)
        scaled = torch.from_numpy(np.array(tile)).permute(2, 0, 1)[None] / 127.5 - 1
        vision = self._model.model.vision_model
        patches = vision.embeddings.patch_embedding(scaled.to(self.device, self._dtype)) + self._positions
        hidden = vision.encoder(inputs_embeds=patches.flatten(2).transpose(1, 2)).last_hidden_state
        return self._model.model.connector(vision.post_layernorm(hidden))[0]

    def caption(self, photos: Sequence[Tensor], hints: Sequence[Hint]) -> list[str]:
        """A caption for each encoded photo, or "" where the model gave nothing usable.

        The first try is free, since the model invents things when it is forced. If that misses the label, or calls
        the wearer a person, a second try starts with the label, and cannot use a word for people.
        """
        # Words alone, so that a label is neither a special token in the prompt nor a formula in a spreadsheet.
        labels = [" ".join(re.findall(r"[^\W_][\w'-]*", hint.label)) for hint in hints]
        answers = self._generate(photos, labels, ["A"] * len(photos), [False] * len(photos))
        captions = [tidy(answer, hint.first_person) for answer, hint in zip(answers, hints, strict=True)]
        if failed := [row for row, caption in enumerate(captions) if not (caption and _names(caption, labels[row]))]:
            answers = self._generate(
                [photos[row] for row in failed],
                [labels[row] for row in failed],
                [_opening(labels[row]) for row in failed],
                [hints[row].first_person for row in failed],
            )
            for row, answer in zip(failed, answers, strict=True):
                captions[row] = tidy(answer, hints[row].first_person)
        return captions

    @torch.inference_mode()
    def _generate(
        self, photos: Sequence[Tensor], labels: Sequence[str], openings: Sequence[str], no_people: Sequence[bool]
    ) -> list[str]:
        """Greedy decoding. Unlike the library's `generate`, it drops each row from the batch when it ends."""
        image = f"<fake_token_around_image><global-img>{'<image>' * len(photos[0])}<fake_token_around_image>"
        prompts = [
            f"{self._tokenizer.bos_token}User:{image}{f'Hint: {label}. ' if label else ''}{_QUESTION}"
            f"<end_of_utterance>\nAssistant: {opening}"
            for label, opening in zip(labels, openings, strict=True)
        ]
        batch = self._tokenizer(prompts, padding=True, add_special_tokens=False, return_tensors="pt").to(self.device)
        decoder = self._model.model.text_model
        embed, cache = decoder.get_input_embeddings(), self._new_cache()
        inputs, mask = embed(batch.input_ids), batch.attention_mask
        inputs[batch.input_ids == self._model.config.image_token_id] = torch.cat(list(photos))
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        banned = self._banned | (torch.tensor(no_people, device=self.device)[:, None] & self._people)
        rows = torch.arange(len(photos), device=self.device)
        answers: list[list[int]] = [[] for _ in photos]
        for step in range(_MAX_TOKENS):
            # By position, since the cache's keyword differs between releases of transformers.
            hidden = decoder(None, mask, positions, cache, inputs, use_cache=True).last_hidden_state[:, -1]
            excluded = banned[rows] if step else banned[rows] | ~self._first
            tokens = self._model.lm_head(hidden).masked_fill(excluded, -torch.inf).argmax(-1)
            going = (~self._ends[tokens]).nonzero()[:, 0]
            if len(going) < len(rows):
                cache.batch_select_indices(going)
                rows, tokens, mask, positions = rows[going], tokens[going], mask[going], positions[going]
            if not len(rows):
                break
            for row, token in zip(rows.tolist(), tokens.tolist(), strict=True):
                answers[row].append(token)
            inputs, mask, positions = (
                embed(tokens[:, None]),
                functional.pad(mask, (0, 1), value=1),
                positions[:, -1:] + 1,
            )
        unfinished = set(rows.tolist())
        return [
            opening + self._tokenizer.decode(answer) + ("" if row in unfinished else ".")
            for row, (opening, answer) in enumerate(zip(openings, answers, strict=True))
        ]
