"""Gives stories their photos, then trains the storyteller and, if asked, its two baselines on the same pairs."""

import dataclasses
import hashlib
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import torch
from msgspec import Meta
from msgspec.structs import replace
from torch import Tensor, nn

from edgecap.data.caption_sets import CaptionedPhoto
from edgecap.models.captioner import CaptionModel
from edgecap.models.checkpoint import load_checkpoint
from edgecap.models.config import Size
from edgecap.models.directions import reduced
from edgecap.models.heads.alignment import AlignmentModel
from edgecap.progress import in_chunks, note, track
from edgecap.research.stories.data import SPLITS, Story, read_stories, split_by_album
from edgecap.research.stories.storyteller import StorySettings, Storyteller, alignment_checksum
from edgecap.research.text_model import BERT, TextModel
from edgecap.research.training import PhotoTask, keep_best
from edgecap.training.context import TrainContext
from edgecap.training.corpus import Corpus
from edgecap.training.loop import Loop, claim
from edgecap.training.objective import Photos, teacher_force
from edgecap.training.recipe import Share
from edgecap.weights import find_checkpoint
from edgecap_runtime.camera.photos import find_photos
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.vocabulary import UNKNOWN, Vocabulary
from edgecap_runtime.system.storage import write_file

Stories = dict[str, list[Story]]  # by split
_SHORTLIST = 40  # by the whole view, before every region is scored
_DRAWN_FROM = 3  # best matches, or a stock sentence would get the same photo every time
_BERT_SENTENCES = 2000
_RIDGE = 1.0
# In the run's folder.
_MATCHES = "matches.json"
_TEST_STORIES = "test.jsonl"


class StoryTask(PhotoTask, frozen=True, kw_only=True, tag="story"):
    stories: str
    images: str | None = None  # the stories' own photos. Without them, photos of `data` are matched to the sentences
    captioner: str = "se-resnet50"
    matcher: str = "siglip2-base"
    pool: Size = 24_000
    text_model: str = BERT
    models: Annotated[tuple[Literal["hierarchical", "attention", "encoder-decoder"], ...], Meta(min_length=1)] = (
        "hierarchical",
    )
    width: Size = 256
    dropout: Share = 0.3
    min_word_count: Size = 4

    def corpus(self) -> Corpus:
        if not self.images and not self.data:
            raise EdgecapError(
                "Stories need photos.", "Name their own as `images`, or captioned ones to match as `data`."
            )
        return Corpus([], [], []) if self.images else super().corpus()


def train_storytellers(task: StoryTask, context: TrainContext, output: Path) -> Path:
    stories = split_by_album(read_stories(Path(task.stories)))
    group = context.group
    text_model = TextModel(task.text_model)  # now, so that a missing package or network is told before the long work
    identity = hashlib.sha256(msgspec.json.encode([replace(task, models=()), stories])).hexdigest()
    with claim(group, output) as folder:
        Loop(nn.Identity(), folder, group, identity).save()  # marks the folder as this run's
        if task.images:
            stories = _with_own_photos(stories, Path(task.images))
        else:
            stories = group.from_leader(lambda: _stored_matches(output / _MATCHES, stories, task, context.alone()))
        if group.is_leader:
            write_file(output / _TEST_STORIES, b"\n".join(map(msgspec.json.encode, stories["test"])))
        note(", ".join(f"{len(each)} {split} stories" for split, each in stories.items()) + ".")
        trainer = _Trainer(task, context, text_model, stories["train"], stories["val"])
        folders = [trainer.train(kind, output / kind, identity) for kind in task.models]
    return folders[0]


class _Trainer:
    def __init__(
        self, task: StoryTask, context: TrainContext, text_model: TextModel, train: list[Story], val: list[Story]
    ) -> None:
        self._task = task
        self._context = context
        self._bert = text_model
        self._train = train
        self._val = val
        self._captioner = find_checkpoint(task.captioner)
        self._rows = {
            photo: row for row, photo in enumerate(dict.fromkeys(p for story in train + val for p in story.photos))
        }
        self._regions = _regions_of(load_checkpoint(self._captioner), list(map(Path, self._rows)), context)
        self._sentences = [sentence for story in train for sentence in story.sentences]
        self._vocabulary = Vocabulary().extended(self._sentences, task.min_word_count)

    def train(self, kind: str, path: Path, identity: str) -> Path:
        task = self._task
        group = self._context.group
        settings = StorySettings(kind, task.width, task.captioner, alignment_checksum(self._captioner))
        torch.manual_seed(task.seed)
        model = Storyteller(settings, self._vocabulary)
        model.decoder.dropout.p = task.dropout

        def loss(own: Sequence[Story], batch: Sequence[Story]) -> Tensor:
            return self._loss(model.train(), own, 0.1) / sum(len(story.sentences) for story in batch)

        @torch.no_grad()
        def after_epoch() -> str:
            total = sum(float(self._loss(model.eval(), chunk, 0)) for chunk in in_chunks(self._val))
            words = sum(len(self._vocabulary.encode(text)) for story in self._val for text in story.sentences)
            return keep_best(
                self._context, folder.best, -total / words, settings, self._vocabulary.words, model.state_dict()
            )

        with claim(group, path) as folder:
            loop = Loop(model, folder, group, [identity, settings], task.seed, 0.1)
            if not loop.resumed:
                self._start_from_bert(model)
            model.to(group.device)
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
            bags = model.bags(list(map(self._vocabulary.encode, texts)))
            wanted = reduced(self._bert.encode(texts), width) / 2
            fitted = torch.linalg.solve(bags.T @ bags + _RIDGE * torch.eye(width), bags.T @ wanted)
            planner.embed_sentence.weight.copy_(fitted.T)


def _aligner_of(model: CaptionModel) -> AlignmentModel:
    if "alignment" not in model.heads:
        raise EdgecapError("Stories need a captioner with an alignment model.", "Name a shipped one.")
    return model.heads["alignment"]


@torch.no_grad()
def _regions_of(model: CaptionModel, paths: Sequence[Path], context: TrainContext) -> Tensor:
    """The alignment's regions, [photos, windows, width], in half precision."""
    photos = [CaptionedPhoto(path.name, path, ()) for path in paths]
    features = context.reader(context.cache(model, photos))
    aligner = _aligner_of(model).to(context.group.device)
    return torch.cat(
        [aligner.regions(features(chunk).float()).half() for chunk in track(in_chunks(photos), "Reading regions")]
    )


def _with_own_photos(stories: Stories, folder: Path) -> Stories:
    by_id = {path.stem: str(path.resolve()) for path in find_photos(folder)}
    kept = {
        split: [
            dataclasses.replace(story, photos=tuple(map(by_id.__getitem__, story.photos)))
            for story in each
            if by_id.keys() >= set(story.photos)
        ]
        for split, each in stories.items()
    }
    if not all(kept.values()):
        raise EdgecapError(
            f"{folder} has the photos of too few stories.", "Each must be named by its id, as in 1741642.jpg."
        )
    if missing := sum(map(len, stories.values())) - sum(map(len, kept.values())):
        note(f"{missing} stories lack a photo, and are left out.")
    return kept


def _stored_matches(path: Path, stories: Stories, task: StoryTask, context: TrainContext) -> Stories:
    """Matching is slow, and a resumed run must go on with the same pairs."""
    if not path.exists():
        pool = context.corpus.train[: task.pool]
        matcher = load_checkpoint(find_checkpoint(task.matcher))
        write_file(path, msgspec.json.encode(_with_matched_photos(stories, pool, matcher, context)))
    return msgspec.json.decode(path.read_bytes(), type=Stories)


@torch.no_grad()
def _with_matched_photos(stories: Stories, pool: Photos, matcher: CaptionModel, context: TrainContext) -> Stories:
    """Model-labelled pairs. Each split draws on photos of its own, and no story shows one twice."""
    matched: Stories = {}
    end = 0
    draw = random.Random(0)
    for split, tenths in SPLITS.items():
        start = end
        end = end + len(pool) * tenths // 10
        paths = [photo.path for photo in pool[start:end]]
        if len(paths) < max(len(story.sentences) for story in stories[split]):
            raise EdgecapError(
                f"{len(pool)} photos are too few to match with stories.", "Add photos to `data`, or name `images`."
            )
        rank = _ranker(_aligner_of(matcher), _regions_of(matcher, paths, context))
        matched[split] = []
        for chunk in track(in_chunks(stories[split], 20), f"Matching {split} stories"):
            rankings = iter(rank([sentence for story in chunk for sentence in story.sentences]))
            for story in chunk:
                rows: list[int] = []
                for _ in story.sentences:
                    rows.append(draw.choice([row for row in next(rankings) if row not in rows][:_DRAWN_FROM]))
                matched[split].append(dataclasses.replace(story, photos=tuple(str(paths[row]) for row in rows)))
    return matched


def _ranker(aligner: AlignmentModel, regions: Tensor) -> Callable[[list[str]], list[list[int]]]:
    wholes = regions[:, -1].float()

    def rank(sentences: list[str]) -> list[list[int]]:
        words = aligner.words([aligner.vocabulary.ids(text) or [UNKNOWN] for text in sentences])
        shortlist = (words.sum(dim=1) @ wholes.T).topk(min(_SHORTLIST, len(wholes))).indices  # [sentences, photos]
        dots = regions[shortlist].float().flatten(1, 2) @ words.mT
        scores = dots.unflatten(1, (shortlist.shape[1], -1)).amax(dim=2).sum(dim=2)
        return shortlist.gather(1, scores.argsort(dim=1, descending=True)).tolist()

    return rank
