"""Trains the generator on the phrases that the alignment gives to regions (the paper's section 3.2)."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.models.captioner import CaptionModel
from edgecap.models.heads.alignment import AlignmentModel, RegionGenerator
from edgecap.names import standard_lexicon
from edgecap.progress import in_chunks, note, track
from edgecap.training.alignment_stage import sentences_of
from edgecap.training.context import TrainContext
from edgecap.training.loop import Loop
from edgecap.training.objective import Photos, teacher_force
from edgecap.training.recipe import Recipe
from edgecap.training.run_folder import RunFolder
from edgecap_runtime.language.en.spelling import indefinite_article, is_plural
from edgecap_runtime.language.en.words import ARTICLES, DANGLING_WORDS
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.lexicon import Lexicon
from edgecap_runtime.model.vocabulary import SPECIAL_TOKENS, UNKNOWN, Vocabulary


def best_alignment(scores: Floats, beta: float) -> list[int]:
    """The region a_j of each word that maximises  sum_j scores[j, a_j] + beta * sum_j [a_j == a_j+1].

    `scores` is [words, regions]. At a beta of 0 each word goes its own way; a large one keeps a sentence whole.
    """
    totals = scores[0]
    came_from = []
    for row in scores[1:]:
        stays = totals + beta >= totals.max()  # otherwise the best path to here jumps from the best region so far
        came_from.append(np.where(stays, np.arange(len(row)), totals.argmax()))
        totals = row + np.where(stays, totals + beta, totals.max())
    path = [int(totals.argmax())]
    for previous in reversed(came_from):
        path.append(int(previous[path[-1]]))
    return path[::-1]


_RAREST_SHARE = 2e-4  # of the phrases, that must use a word for the generator to learn it
_LONGEST_PHRASE = 6


def tidy(words: list[str], start: int, end: int, lexicon: Lexicon) -> str:
    """A run of a sentence's words as a phrase that can stand alone: from its first thing, with the article and the
    adjectives, to its last. Empty if it names none."""
    spans = [(first, last) for first, last, _ in lexicon.spans(words) if start < last <= end]
    if not spans:
        return ""
    start = spans[0][0]
    end = spans[-1][1]
    while start and words[start - 1] not in DANGLING_WORDS and not words[start - 1].endswith(("ing", "s")):
        start -= 1
    article = words[start - 1] if start and words[start - 1] in ARTICLES else ""
    if article == "the":  # nothing has been mentioned before
        noun = words[spans[0][1] - 1]
        article = "" if is_plural(noun) else indefinite_article(words[start])
    return " ".join([article, *words[start:end]]).strip()


@torch.inference_mode()
def phrases_of(
    aligner: AlignmentModel, photos: Photos, features: Tensor, beta: float, lexicon: Lexicon
) -> Iterator[tuple[CaptionedPhoto, int, str]]:
    """Each phrase, with its photo and its window."""
    sentences, owners = sentences_of(aligner.vocabulary, photos)
    scores = (aligner.words(sentences) @ aligner.regions(features)[owners].mT).cpu().numpy()
    for ids, owner, by_word in zip(sentences, owners.tolist(), scores, strict=True):
        words = [aligner.vocabulary.words[each] for each in ids]
        start = 0
        for window, run in itertools.groupby(best_alignment(by_word[: len(ids)], beta)):
            end = start + len(list(run))
            phrase = tidy(words, start, end, lexicon)
            if phrase and SPECIAL_TOKENS[UNKNOWN] not in phrase and len(phrase.split()) <= _LONGEST_PHRASE:
                yield photos[owner], window, phrase
            start = end


def train_generator(model: CaptionModel, recipe: Recipe, context: TrainContext, folder: RunFolder) -> None:
    aligner = model.head("alignment")
    presence = model.head("presence")
    stage = recipe.regions
    if not aligner:
        return
    photos = context.corpus.most_captioned(stage.photos)
    features = context.reader(context.cache(model, photos))
    lexicon = Lexicon(presence.things) if presence else standard_lexicon()
    pairs: dict[CaptionedPhoto, list[tuple[int, str]]] = {}
    for chunk in track(in_chunks(photos), "Aligning phrases"):
        for photo, window, phrase in phrases_of(
            aligner, chunk, features(chunk).float(), recipe.phrase_affinity, lexicon
        ):
            pairs.setdefault(photo, []).append((window, phrase))
    texts = [phrase for each in pairs.values() for _, phrase in each]
    if not texts:
        note("No short phrase names a thing, so this model will not describe regions.")
        return
    note(f"{len(texts)} phrases, of {sum(len(text.split()) for text in texts) / len(texts):.1f} words on average.")
    torch.manual_seed(recipe.seed)
    vocabulary = Vocabulary().extended(texts, round(_RAREST_SHARE * len(texts)))
    generator = RegionGenerator(vocabulary).to(context.group.device)
    generator.decoder.dropout.p = 0.1

    def loss(own: Photos, batch: Photos) -> Tensor:
        with torch.no_grad():
            regions = aligner.regions(features(own))
        places = [(index, window) for index, photo in enumerate(own) for window, _ in pairs[photo]]
        phrases = [generator.vocabulary.encode(phrase) for photo in own for _, phrase in pairs[photo]]
        shown = regions[tuple(torch.tensor(places).T)][:, None]
        logits, targets, _ = teacher_force(generator.train().decoder, shown, list(enumerate(phrases)))
        total = nn.functional.cross_entropy(logits.float(), targets, reduction="sum")
        return total / sum(len(pairs[each]) for each in batch)

    identity = [recipe.for_captioner(), recipe.alignment, stage, recipe.phrase_affinity]
    Loop(generator, folder, context.group, identity, recipe.seed).run_stage("regions", stage, list(pairs), loss)
    aligner.generator = generator.eval()
    aligner.config = replace(aligner.config, region_vocabulary=generator.vocabulary.words)
