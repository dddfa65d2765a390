"""The model that a run starts with."""

import torch

from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint
from edgecap.progress import note
from edgecap.training.corpus import Corpus
from edgecap.training.recipe import Recipe
from edgecap.weights import find_checkpoint
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.preprocess import preprocess
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import SPECIAL_TOKENS, Vocabulary


def first_model(recipe: Recipe, corpus: Corpus) -> CaptionModel:
    torch.manual_seed(recipe.seed)
    captions = (caption for photo in corpus.train for caption in photo.captions)
    if source := recipe.start_from or recipe.decoder_from:
        model = load_checkpoint(find_checkpoint(source))
        if not recipe.keeps_encoder:
            model.heads.clear()
        if recipe.new_decoder:
            model.replace_decoder(recipe.new_decoder)
        known = len(model.vocabulary)
        model.extend_vocabulary(model.vocabulary.extended(captions, recipe.min_word_count))
        note(f"Starting from {source}, with {len(model.vocabulary) - known} new words.")
        return model if recipe.start_from else _on_new_encoder(model, recipe, corpus)
    vocabulary = Vocabulary().extended(captions, recipe.min_word_count)
    if len(vocabulary) == len(SPECIAL_TOKENS):
        raise EdgecapError(
            f"No word is used {recipe.min_word_count} times.", "Add captions, or fine-tune with --from se-resnet50."
        )
    return _new_model(recipe, corpus, vocabulary)


def _on_new_encoder(old: CaptionModel, recipe: Recipe, corpus: Corpus) -> CaptionModel:
    """Keep what the decoder knows of language. Only the layers that read the encoder's features start afresh."""
    model = _new_model(recipe, corpus, old.vocabulary)
    fresh = {name: tensor for name, tensor in model.decoder.state_dict().items() if name.startswith("project_")}
    try:
        model.decoder.load_state_dict({**old.decoder.state_dict(), **fresh})
    except RuntimeError:
        raise EdgecapError(
            f"The decoder of {recipe.decoder_from} has other sizes than [model].", "Copy them from its config.json."
        ) from None
    return model


def _new_model(recipe: Recipe, corpus: Corpus, vocabulary: Vocabulary) -> CaptionModel:
    model = CaptionModel(recipe.model, vocabulary)
    model.encoder.fit(preprocess(read_photo(photo.path), recipe.model.image_size) for photo in corpus.train)
    return model
