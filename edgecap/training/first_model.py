"""The model that a run starts with."""

import torch

from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint
from edgecap.progress import note
from edgecap.training.corpus import Corpus
from edgecap.training.recipe import Recipe
from edgecap.weights import find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import SPECIAL_TOKENS, Vocabulary


def first_model(recipe: Recipe, corpus: Corpus) -> CaptionModel:
    torch.manual_seed(recipe.seed)
    captions = (caption for photo in corpus.train for caption in photo.captions)
    if source := recipe.start_from or recipe.decoder_from:
        model = load_checkpoint(find_checkpoint(source))
        if not recipe.keeps_encoder:
            model.drop_heads()
        known = len(model.vocabulary)
        model.extend_vocabulary(model.vocabulary.extended(captions, recipe.min_word_count))
        note(f"Starting from {source}, with {len(model.vocabulary) - known} new words.")
        return model if recipe.start_from else _on_new_encoder(model, recipe)
    vocabulary = Vocabulary().extended(captions, recipe.min_word_count)
    if len(vocabulary) == len(SPECIAL_TOKENS):
        raise EdgecapError(
            f"No word is used {recipe.min_word_count} times.", "Add captions, or fine-tune with --from se-resnet50."
        )
    return CaptionModel(recipe.model, vocabulary)


def _on_new_encoder(old: CaptionModel, recipe: Recipe) -> CaptionModel:
    """Keep what the decoder knows of language. Only the layers that read the encoder's features start afresh."""
    model = CaptionModel(recipe.model, old.vocabulary)
    fresh = {name: tensor for name, tensor in model.decoder.state_dict().items() if name.startswith("project_")}
    try:
        model.decoder.load_state_dict({**old.decoder.state_dict(), **fresh})
    except RuntimeError:
        raise EdgecapError(
            f"The decoder of {recipe.decoder_from} has other sizes than [model].", "Copy them from its config.json."
        ) from None
    return model
