"""Word-level distillation (Kim and Rush 2016): at each word of a caption, learn the teacher's whole distribution."""

import torch
from torch import Tensor, nn

from edgecap.models.captioner import CaptionModel
from edgecap.training.context import FeatureSource
from edgecap.training.objective import Photos, count_words, teacher_force
from edgecap_runtime.model.vocabulary import UNKNOWN, Vocabulary


class Distillation:
    def __init__(self, teacher: CaptionModel, features: FeatureSource, vocabulary: Vocabulary) -> None:
        """`features` are the teacher's, and `vocabulary` is the student's. Only the words that both know are taught."""
        self._decoder = teacher.decoder
        self._features = features
        ids = {word: index for index, word in enumerate(teacher.vocabulary.words)}
        self._ids = [ids.get(word, UNKNOWN) for word in vocabulary.words]
        device = teacher.decoder.embedding.device
        self._columns = torch.tensor(self._ids, device=device)
        self._mask = torch.tensor([0 if word in ids else -torch.inf for word in vocabulary.words], device=device)

    def __call__(self, model: CaptionModel, features: Tensor, own: Photos, batch: Photos) -> Tensor:
        """Each photo counts alike, however many captions it has."""
        captions = [(row, model.vocabulary.encode(text)) for row, photo in enumerate(own) for text in photo.captions]
        with torch.no_grad():
            translated = [(row, [self._ids[word] for word in words]) for row, words in captions]
            taught = teacher_force(self._decoder, self._features(own), translated).logits
            targets = (taught[:, self._columns].float() + self._mask).softmax(dim=1)  # [words, vocabulary]
        logits, _, caption_of_word = teacher_force(model.train().decoder, features, captions)
        losses = nn.functional.cross_entropy(logits.float(), targets, reduction="none")
        weights = losses.new_tensor([1 / len(own[row].captions) for row, _ in captions])
        words = sum(count_words(model, [photo]) / len(photo.captions) for photo in batch)
        return (losses * weights[caption_of_word]).sum() / words
