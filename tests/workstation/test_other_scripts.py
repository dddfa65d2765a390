import pytest

from edgecap.evaluation.attention_maps import draw_attention
from edgecap.models.backend import torch_captioner
from edgecap.models.checkpoint import load_checkpoint
from tests.helpers import toy_photo


@pytest.mark.slow
def test_a_script_without_spaces_is_learned_and_comes_back_as_written(run_training, world, tmp_path):
    names = {"red": "红", "green": "绿", "blue": "蓝", "yellow": "黄"}
    captions = {colour: f"在灰色墙壁的前面放着一个很大{name}纸箱子" for colour, name in names.items()}  # 18 characters
    rows = [f"{colour}{number}.png,{text}。" for colour, text in captions.items() for number in range(16)]
    (tmp_path / "own.csv").write_text("\n".join(["image,caption", *rows]))
    data = [{"captions": str(tmp_path / "own.csv"), "images": str(world / "photos")}]
    skipped = {stage: {"epochs": 0} for stage in ("gates", "presence", "alignment", "regions")}
    progress = run_training(tmp_path / "run", data=data, **skipped)
    assert progress.best_scores.bleu_4 == pytest.approx(100, abs=0.1)
    frame = toy_photo("blue")
    caption = torch_captioner(load_checkpoint(tmp_path / "run/best")).caption(frame)
    assert caption.text == captions["blue"]
    assert draw_attention(frame, caption).width > 0
