"""Trains the storyteller and, if asked, its two baselines on the same pairs."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from edgecap.models.checkpoint import load_checkpoint
from edgecap.models.directions import reduced
from edgecap.progress import in_chunks, note
from edgecap.research.model_folder import write_model
from edgecap.research.recipes import StoryTask
from edgecap.research.stories.data import TEST_STORIES, Story, read_stories, split_by_album
from edgecap.research.stories.photos import regions_of, with_matched_photos, with_own_photos
from edgecap.research.stories.storyteller import StorySettings, Storyteller, alignment_checksum
from edgecap.research.text.bert import Bert
from edgecap.training.context import Quantiser, TrainContext
from edgecap.training.corpus import Corpus
from edgecap.training.distributed import ProcessGroup
from edgecap.training.loop import Loop, claim, stored
from edgecap.training.objective import teacher_force
from edgecap.weights import find_checkpoint
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import Vocabulary
from edgecap_runtime.system.storage import write_file

_BERT_SENTENCES = 2000
_RIDGE = 1.0


def train_storytellers(
    task: StoryTask, team: ProcessGroup, output: Path, cache_root: Path, quantiser: Quantiser
) -> Path:
    if not task.images and not task.data:
        raise EdgecapError("Stories need photos.", "Name their own as `images`, or captioned ones to match as `data`.")
    stories = split_by_album(read_stories(Path(task.stories)))
    context = TrainContext(Corpus([], [], []) if task.images else task.corpus(), team, cache_root, quantiser)
    identity = hashlib.sha256(msgspec.json.encode([replace(task, models=()), stories])).hexdigest()
    with claim(team, output) as folder:
        Loop(nn.Identity(), folder, team, identity).save()  # marks the folder as this run's
        if task.images:
            stories = with_own_photos(stories, Path(task.images))
        else:
            matcher = load_checkpoint(find_checkpoint(task.matcher))
            stories = team.from_leader(
                lambda: with_matched_photos(stories, context.corpus.train[: task.pool], matcher, context.alone())
            )
        if team.is_leader:
            write_file(output / TEST_STORIES, b"\n".join(map(msgspec.json.encode, stories["test"])))
        note(", ".join(f"{len(each)} {split} stories" for split, each in stories.items()) + ".")
        lessons = _Lessons(task, context, stories["train"], stories["val"])
        folders = [lessons.teach(kind, output / kind, identity) for kind in task.models]
    return folders[0]


class _Lessons:
    def __init__(self, task: StoryTask, context: TrainContext, train: list[Story], val: list[Story]) -> None:
        self._task, self._team, self._train, self._val = task, context.team, train, val
        self._captioner = find_checkpoint(task.captioner)
        self._rows = {
            photo: row for row, photo in enumerate(dict.fromkeys(p for story in train + val for p in story.photos))
        }
        self._regions = regions_of(load_checkpoint(self._captioner), list(map(Path, self._rows)), context)
        self._sentences = [sentence for story in train for sentence in story.sentences]
        self._vocabulary = Vocabulary().extended(self._sentences, task.min_word_count)
        self._bert = Bert(task.text_model)

    def teach(self, kind: str, path: Path, identity: str) -> Path:
        task, team = self._task, self._team
        settings = StorySettings(kind, task.width, task.captioner, alignment_checksum(self._captioner))
        torch.manual_seed(task.seed)
        model = Storyteller(settings, self._vocabulary)
        self._start_from_bert(model)
        model.to(team.device).decoder.dropout.p = task.dropout

        def loss(own: Sequence[Story], batch: Sequence[Story]) -> Tensor:
            return self._loss(model.train(), own, 0.1) / sum(len(story.sentences) for story in batch)

        @torch.no_grad()
        def after_epoch() -> str:
            total = sum(float(self._loss(model.eval(), chunk, 0)) for chunk in in_chunks(self._val))
            words = sum(len(self._vocabulary.encode(text)) for story in self._val for text in story.sentences)
            return loop.keep_best(
                -total / words, lambda best: write_model(best, settings, self._vocabulary.words, stored(model))
            )

        with claim(team, path) as folder:
            loop = Loop(model, folder, team, [identity, settings], task.seed, 0.1)
            loop.run_stage(kind, task.stage, self._train, loss, after_epoch)
        return folder.best

    def _loss(self, model: Storyteller, stories: Sequence[Story], smoothing: float) -> Tensor:
        regions = self._regions[torch.tensor([[self._rows[photo] for photo in story.photos] for story in stories])]
        sentences = [self._vocabulary.encode(text) for story in stories for text in story.sentences]
        logits, targets, _ = teacher_force(model.decoder, model(regions.float(), sentences), list(enumerate(sentences)))
        return nn.functional.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=smoothing)

    @torch.no_grad()
    def _start_from_bert(self, model: Storyteller) -> None:
        """BERT is too large to ship, so the sentence embedding starts as the linear map that comes closest to it."""
        width = self._task.width
        model.decoder.embedding.copy_(reduced(self._bert.input_vectors(self._vocabulary.words), width) * width**-0.5)
        if planner := model.planner:
            texts = self._sentences[:: max(1, len(self._sentences) // _BERT_SENTENCES)]
            bags, wanted = (
                model.bags(list(map(self._vocabulary.encode, texts))),
                reduced(self._bert.encode(texts), width) / 2,
            )
            fitted = torch.linalg.solve(bags.T @ bags + _RIDGE * torch.eye(width), bags.T @ wanted)
            planner.embed_sentence.weight.copy_(fitted.T)
