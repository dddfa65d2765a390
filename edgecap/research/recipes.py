"""The recipes of the other tasks. docs/meaning.md and docs/stories.md explain each key."""

from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta

from edgecap.models.config import Size
from edgecap.research.text.bert import BERT, MINILM
from edgecap.research.text.data import Kind
from edgecap.research.text.sentence_pairs import Distance, Encoder
from edgecap.training.corpus import Corpus, load_corpus
from edgecap.training.recipe import Rate, Recipe, Share, Source, Stage
from edgecap.weights import DEFAULT_MODEL
from edgecap_runtime.errors import EdgecapError


class Task(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, tag_field="task"):
    epochs: Size = 5
    learning_rate: Rate = 2e-3
    batch_size: Size = 64
    seed: Annotated[int, Meta(ge=0)] = 0

    @property
    def stage(self) -> Stage:
        return Stage(self.epochs, self.learning_rate, self.batch_size)


class PhotoTask(Task, frozen=True, kw_only=True):
    data: tuple[Source, ...] = ()
    val: tuple[Source, ...] = ()

    def corpus(self) -> Corpus:
        if not self.data:
            raise EdgecapError("There is nothing to train on.", "Give the recipe `data`, or pass --data.")
        return load_corpus(Recipe(data=self.data, val=self.val, seed=self.seed))


class WordVectorTask(PhotoTask, frozen=True, kw_only=True, tag="word-vectors"):
    captioner: str = DEFAULT_MODEL  # whose encoder sees the photos
    text_model: str = MINILM
    fewest_photos: Annotated[int, Meta(ge=2)] = 5
    most_photos: Annotated[int, Meta(ge=2)] = 32


class PairTask(Task, frozen=True, kw_only=True, tag="sentence-pairs"):
    kind: Kind
    folder: str
    word_vectors: str
    encoders: Annotated[tuple[Encoder, ...], Meta(min_length=1)] = get_args(Encoder)
    distances: Annotated[tuple[Distance, ...], Meta(min_length=1)] = get_args(Distance)
    dropout: Share = 0.2


class SimilarityTask(PhotoTask, frozen=True, kw_only=True, tag="similarity"):
    word_vectors: str
    folder: str | None = None  # of STS Benchmark
    words: Size = 22_000
    width: Size = 192


class StoryTask(PhotoTask, frozen=True, kw_only=True, tag="story"):
    stories: str
    images: str | None = None  # the stories' own photos. Without them, photos of `data` are matched to the sentences
    captioner: str = DEFAULT_MODEL
    matcher: str = "dinov2-small"
    pool: Size = 24_000
    text_model: str = BERT
    models: Annotated[tuple[Literal["hierarchical", "attention", "encoder-decoder"], ...], Meta(min_length=1)] = (
        "hierarchical",
    )
    width: Size = 256
    dropout: Share = 0.3
    min_word_count: Size = 4


AnyTask = WordVectorTask | PairTask | SimilarityTask | StoryTask
