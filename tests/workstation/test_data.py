import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecap.data.caption_sets import CaptionSet
from edgecap.data.formats import read_entries
from edgecap.training.corpus import load_corpus
from edgecap.training.recipe import load_recipe
from edgecap_runtime import EdgecapError
from tests.helpers import toy_photo, write_video

EXPECTED = {"a.jpg": ["A dog, running", "A café"], "b c.jpg": ["Two cats"]}
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "b c.jpg"}, {"id": 3, "file_name": "none.jpg"}],
    "annotations": [
        {"image_id": 1, "caption": "A dog,\r\nrunning"},
        {"image_id": "2", "caption": "Two\u2028cats\n"},
        {"image_id": 1, "caption": "A café"},
    ],
}
KARPATHY = {
    "images": [
        {"filename": name, "split": "restval", "sentences": [{"raw": text} for text in texts]}
        for name, texts in EXPECTED.items()
    ]
}
FILES = {
    "coco": json.dumps(COCO),
    "karpathy": json.dumps(KARPATHY),
    "tokens": "a.jpg#0\tA dog, running\r\n\r\nb c.jpg#0\tTwo cats\r\na.jpg#1\tA café",
    "tokens from a spreadsheet": '"a.jpg#0";"A dog, running"\n"b c.jpg#0";"Two cats"\n"a.jpg#1";"A café"\n',
    "csv": 'image,caption\na.jpg,"A dog,\nrunning"\nb c.jpg,Two cats\na.jpg,A café\n',
    "csv without quotes": "image,caption\na.jpg,A dog, running\nb c.jpg, Two cats\na.jpg,A café\n",
    "spreadsheet": "\ufeffMy photos;;\r\n;;\r\nCaption;Notes;IMAGE \r\nA dog, running;x;a.jpg\r\n;;\r\n"
    "A café;;a.jpg\r\nTwo cats;;b c.jpg\r\n",
    "tabs": '"image"\t"caption"\na.jpg\tA dog, running\na.jpg\tA café\nb c.jpg\tTwo cats\n',
    "flickr30k csv": "image_name| comment_number| comment\na.jpg| 0| A dog, running\na.jpg| 1| A café\n"
    "b c.jpg| 0| Two cats\n",
    "tagged tokens": "a.jpg#en#0 A dog, running\nb c.jpg#en#0 Two cats\na.jpg#en#1 A café",
    "imagefolder csv": 'file_name,text\na.jpg,"A dog, running"\nb c.jpg,Two cats\nfile_name,text\na.jpg,A café\n',
    "json lines": "\n".join(json.dumps({"file_name": name, "text": texts}) for name, texts in EXPECTED.items()),
    "json list": json.dumps([{"image": name, "caption": text} for name in EXPECTED for text in EXPECTED[name]]),
}


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / next(iter(files))


@pytest.mark.parametrize("name", FILES)
def test_every_format_reads_alike(tmp_path, name):
    entries = read_entries(make(tmp_path, {"captions.txt": FILES[name]}))
    assert {entry.file_name: entry.captions for entry in entries} == EXPECTED


@given(st.lists(st.text(" ,;|\t\n\"'aé#1").filter(str.strip), min_size=1), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_saves_is_read_back(tmp_path_factory, captions, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("image", "caption"), *(("a.jpg", each) for each in captions)])
    (entry,) = read_entries(make(tmp_path_factory.mktemp("csv"), {"c.csv": text.getvalue()}))
    assert entry.captions == [" ".join(caption.split()) for caption in captions]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "header line: image,caption"),
        ("a.jpg,A dog", "header line: image,caption"),
        ("image,caption\n", "holds no captions"),
        ('image,caption\na.jpg,"A dog\nb.jpg,A cat\n', "line 2: unexpected end"),
        ("caption,image\nA dog, running,a.jpg\n", "line 2: more cells"),
        ("image,caption\na.jpg,A dog\n,A hound\n", "line 3: a caption has no image"),
        ("image,caption,caption\na.jpg,A dog,A hound\n", "more than one caption column"),
        ("image,caption,notes\na.jpg,A blue door, with a handle\n", "line 2: it is unclear whether the caption ends"),
        ("image,caption,split\na.jpg,A dog,train\nb.jpg,A cat,\n", 'line 3: the split is ""'),
        ("image,caption,split\na.jpg,A dog,holdout\n", 'line 2: the split is "holdout"'),
        ("image,caption,split\na.jpg,A dog,train\na.jpg,A cat,test\n", "line 3: a.jpg is in both train and test"),
        ("a.jpg#0\tA dog\nb.jpg A cat\n", "line 2: expected"),
        ("a.jpg#0\tA dog\tchecked\n", "line 1: a second tab"),
        ("image,caption\na.jpg,café".encode("cp1252"), "Save it as UTF-8"),
        ("image,caption\na.jpg,A dog".encode("utf-16"), "Save it as UTF-8"),
        ('{"image": "a.jpg", "text": "A dog"}\n{"image": "b.jpg"}', "line 2, has no caption"),
        ('{"image": "a.jpg", "text": "A dog"}\n{"image": "b.jpg", "text": 3}', "line 2: .* not text"),
        (json.dumps(COCO)[:-9], "truncated"),
        (json.dumps({**COCO, "images": COCO["images"][:1]}), "caption for image 2, but no such image"),
    ],
)
def test_unclear_files_name_the_cause(tmp_path, text, message):
    with pytest.raises(EdgecapError, match=message):
        read_entries(make(tmp_path, {"captions": text}))


@pytest.mark.parametrize("folder", ["set", "set/My Photos", "train2014", "Flicker8k_Dataset"])
def test_photos_are_found_where_sets_keep_them(tmp_path, folder):
    photos = {f"{folder}/{name}": "" for name in EXPECTED}
    file = make(tmp_path, {"set/captions_train2014.json": FILES["coco"], **photos})
    assert [photo.path for photo in CaptionSet(file).photos("train")] == [tmp_path / name for name in photos]


def test_two_possible_folders_are_not_guessed_between(tmp_path):
    file = make(tmp_path, {"c.csv": "image,caption\na.jpg,A dog", "old/a.jpg": "", "new/a.jpg": ""})
    with pytest.raises(EdgecapError, match="Choose with --images"):
        CaptionSet(file).photos("train")
    assert CaptionSet(file, tmp_path / "old").photos("train")[0].path == tmp_path / "old/a.jpg"


def test_missing_photos_stop_the_work_unless_skipped(tmp_path):
    file = make(tmp_path, {"c.csv": FILES["csv"], "a.jpg": ""})
    with pytest.raises(EdgecapError, match=r"1 of the 2 photos.*b c\.jpg.*--skip-missing"):
        CaptionSet(file).photos("train")
    assert [photo.id for photo in CaptionSet(file, skip_missing=True).photos("train")] == ["a.jpg"]


def test_mixed_sets_never_train_on_validation_or_test_photos(tmp_path):
    files = {"tokens.txt": "".join(f"{name}.jpg#0\tphoto {name}\n" for name in "abcd")}
    files |= {"x.trainImages.txt": "a.jpg", "x.devImages.txt": "b.jpg\nc.jpg", "x.testImages.txt": "d.jpg"}
    files |= {"own.csv": "image,caption\na.jpg,again\nb.jpg,leak\ne.jpg,new"} | {f"{n}.jpg": "" for n in "abcde"}
    make(tmp_path, files)
    data = [{"captions": str(tmp_path / name)} for name in ("tokens.txt", "own.csv")]
    corpus = load_corpus(load_recipe(None, {"data": data}))
    assert {photo.path.stem: photo.captions for photo in corpus.train} == {"a": ("photo a", "again"), "e": ("new",)}
    assert [photo.path.stem for photo in corpus.val] == ["b", "c"]


def test_flickr8k_has_its_official_splits(real_data):
    flickr = CaptionSet(real_data / "flickr8k/Flickr8k.token.txt")
    assert [len(flickr.photos(split)) for split in ("train", "val", "test")] == [6000, 1000, 1000]


def captions_of(photos, folder):
    return {str(photo.path.relative_to(folder)): list(photo.captions) for photo in photos}


@pytest.mark.parametrize(
    "files",
    [
        {"metadata.jsonl": FILES["json lines"]},
        {"metadata.csv": FILES["imagefolder csv"]},
        {"a.txt": "A dog, running\r\nA café\n", "b c.jpg.txt": "Two cats", "bare.jpg": ""},
    ],
)
def test_a_folder_is_read_by_its_metadata_or_its_sidecars(tmp_path, files):
    make(tmp_path, {**files, **dict.fromkeys(EXPECTED, "")})
    assert captions_of(CaptionSet(tmp_path).photos("train"), tmp_path) == EXPECTED


def test_an_imagefolders_subfolders_are_its_splits(tmp_path):
    for split in ("train", "validation"):
        make(tmp_path / split, {"metadata.csv": f"file_name,text\n1.jpg,{split}", "1.jpg": ""})
    assert captions_of(CaptionSet(tmp_path).photos("val"), tmp_path) == {"validation/1.jpg": ["validation"]}


def test_what_is_no_caption_file_is_called_what_it_is(tmp_path):
    with pytest.raises(EdgecapError, match="is a video, not a text file"):
        read_entries(write_video(tmp_path / "walk.mp4", [toy_photo("red")] * 2))
    with pytest.raises(EdgecapError, match=r"is a folder .* Name the caption file"):
        read_entries(tmp_path)


@pytest.mark.parametrize(
    "prefix",
    ["C:\\Users\\me\\set\\", "/home/me/set/", "../../set/", "s3://bucket/", "export/", "/data/upload/3/0a1b2c3d-"],
)
@pytest.mark.parametrize("images", ["photos", None])
def test_paths_from_another_machine_are_found_by_their_last_parts(tmp_path, prefix, images):
    records = [{"image": prefix + name, "caption": texts} for name, texts in EXPECTED.items()]
    file = make(tmp_path, {"c.json": json.dumps(records), **{f"photos/{name}": "" for name in EXPECTED}})
    assert captions_of(CaptionSet(file, images and tmp_path / images).photos("train"), tmp_path / "photos") == EXPECTED


def test_a_caption_never_goes_to_another_photo_of_the_same_name(tmp_path):
    rows = "image,caption\n{0}cats/1.jpg,A cat\n{0}dogs/1.jpg,A dog"
    file = make(tmp_path, {"c.csv": rows.format("/elsewhere/"), "cats/1.jpg": "", "dogs/1.jpg": "", "1.jpg": ""})
    assert captions_of(CaptionSet(file).photos("train"), tmp_path) == {"cats/1.jpg": ["A cat"], "dogs/1.jpg": ["A dog"]}
    with pytest.raises(EdgecapError, match="would both be"):
        CaptionSet(file, tmp_path / "cats").photos("train")
    file.write_text(rows.format(""))
    (tmp_path / "dogs/1.jpg").unlink()
    with pytest.raises(EdgecapError, match="1 of the 2 photos"):
        CaptionSet(file).photos("train")


FLAGGED = [
    {"image_id": 1, "image": "a.jpg", "caption": "A dog", "is_rejected": False, "is_precanned": False},
    {"image_id": 1, "image": "a.jpg", "caption": "Spam", "is_rejected": True},
    {"image_id": 1, "image": "a.jpg", "caption": "Too blurry", "is_precanned": 1},
]


@pytest.mark.parametrize(
    ("text", "noted"),
    [
        (json.dumps({"images": COCO["images"][:1], "annotations": FLAGGED}), "2 of the captions, marked is_rejected"),
        (json.dumps(FLAGGED), "2 of the captions, marked is_rejected"),
        ("image,caption,is_rejected\na.jpg,A dog,FALSE\na.jpg,Spam,TRUE", "1 of the captions, marked is_rejected"),
        ("image_name| comment_number| comment\na.jpg| 0| A dog\na.jpg| 1   A hound", "line 3: left out"),
        ("image,caption\nb.jpg A cat\na.jpg,A dog", "line 2: left out"),
        ('{"image": "a.jpg", "text": "A dog"}\n{"image": "a.jpg", "text": null}', "line 2: left out"),
        ("image,caption\na.jpg,A dog\na.jpg,NULL", "line 3: left out"),
        ("image,text,description\na.jpg,A dog,A hound", "description is not read"),
        ("b.jpg A cat\na.jpg#0\tA dog", "line 1: left out"),
        ('{"a.jpg": ["A dog"], "b.jpg": [" "]}', "no caption, such as b.jpg"),
    ],
)
def test_whatever_is_left_out_is_noted(tmp_path, capsys, text, noted):
    (entry,) = read_entries(make(tmp_path, {"captions": text}))
    assert entry.captions == ["A dog"]
    assert noted in capsys.readouterr().err


TWO = ["A blue door", "It's shut"]


@pytest.mark.parametrize(
    ("text", "captions"),
    [
        ("Photo,Description,Comment\na.jpg,A blue door,checked by me", TWO[:1]),
        ("image,caption,Caption 2,caption_3\na.jpg,A blue door,It's shut,", TWO),
        ("image;text10;text2\na.jpg;It's shut;A blue door", TWO),
        (json.dumps([{"image": "a.jpg", "caption": TWO[0], "caption2": TWO[1]}]), TWO),
        (f"image\tcaptions\na.jpg\t{TWO}", TWO),
        (f"image\tcaptions\na.jpg\t{json.dumps(TWO)}", TWO),
        (f"image\tcaptions\na.jpg\t[{TWO[0]!r} {TWO[1]!r}]", TWO),  # NumPy's
        ("image,captions\na.jpg,\"['A door', 'A gate']\"", ["A door", "A gate"]),
        ("image,caption\na.jpg,[unclear] A door", ["[unclear] A door"]),
        ('image\tcaption\na.jpg\t"Exit" on a sign\na.jpg\tA door', ['"Exit" on a sign', "A door"]),
        ('image,caption,notes\n"a.jpg","Exit" or "Out","new, good"', ['"Exit" or "Out"']),
        ("image_id,caption\na.jpg,A blue door", TWO[:1]),
        ("image, caption, notes\na.jpg, A blue door, checked", TWO[:1]),
        ('image,caption,notes\na.jpg,"A blue door", checked', TWO[:1]),
        ("image,caption,set\na.jpg,A blue door,hallway", TWO[:1]),
    ],
)
def test_a_table_reads_as_its_writer_meant(tmp_path, text, captions):
    (entry,) = read_entries(make(tmp_path, {"captions": text}))
    assert (entry.file_name, entry.captions, entry.split) == ("a.jpg", captions, None)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", "image,caption,Split\na.jpg,A dog,Training\nb.jpg,A cat,test"),
        ("c.csv", "set;image;caption\ntrain;a.jpg;A dog\nTEST;b.jpg;A cat"),
        ("metadata.jsonl", '{"image":"a.jpg","text":"A","split":"train"}\n{"image":"b.jpg","text":"B","split":"test"}'),
    ],
)
def test_a_split_column_keeps_test_rows_out_of_training(tmp_path, name, text):
    file = make(tmp_path, {name: text, "a.jpg": "", "b.jpg": ""})
    captions = CaptionSet(tmp_path if name.startswith("metadata") else file)
    assert [[photo.id for photo in captions.photos(split)] for split in ("train", "test")] == [["a.jpg"], ["b.jpg"]]


@pytest.mark.parametrize(
    ("written", "on_disk"),
    [
        ("\u00e9t\u00e9/caf\u00e9.jpg", "\u00e9t\u00e9/cafe\u0301.jpg"),
        ("cafe\u0301.jpg", "photos/caf\u00e9.jpg"),
        ("img_1.jpg", "IMG_1.JPG"),
        ("door", "door.png"),
        ("139", "000000000139.jpg"),
    ],
)
def test_a_photo_is_found_under_another_spelling_of_its_name(tmp_path, written, on_disk):
    file = make(tmp_path, {"c.csv": f"image_id,caption\n{written},A door", on_disk: ""})
    assert [photo.path for photo in CaptionSet(file).photos("train")] == [tmp_path / on_disk]


def test_an_id_that_two_photos_share_is_not_guessed_at(tmp_path):
    file = make(tmp_path, {"c.csv": "image_id,caption\ndoor,A door", "door.jpg": "", "door.png": ""})
    with pytest.raises(EdgecapError, match="missing"):
        CaptionSet(file).photos("train")
