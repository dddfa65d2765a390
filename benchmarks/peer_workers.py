"""What `peers.py` compares edgecap with. Each runs in a process of its own."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from edgecap.evaluation.bench.worker_process import Work, captioning
from edgecap_runtime import Captioner
from edgecap_runtime.camera.preprocess import Pixels, preprocess
from edgecap_runtime.language.en.open_questions import Prompt
from edgecap_runtime.model.backends import Floats, Step
from edgecap_runtime.model.backends.onnxruntime import open_session
from edgecap_runtime.model.bundle import DECODER_STEP, ENCODER
from edgecap_runtime.model.vocabulary import START
from edgecap_runtime.vlm.answerer import Answerer

RESNET = "microsoft/resnet-50"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
RESNET_INPUT = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
_PROMPT = "Write a short caption for this photo."
_MAX_NEW_TOKENS = 24


def _forward_pass(run: Callable[[], object]) -> Work:
    def work(_frame: Pixels) -> tuple[str, dict[str, float]]:
        run()
        return "", {}

    return work


def eager_resnet(threads: int) -> Work:
    import torch
    from transformers import ResNetModel

    torch.set_num_threads(threads)
    network = ResNetModel.from_pretrained(RESNET).eval()
    pixels = torch.from_numpy(RESNET_INPUT)
    return _forward_pass(torch.inference_mode()(lambda: network(pixels)))


def int8_resnet(threads: int, graph: Path) -> Work:
    session = open_session(graph, threads)
    return _forward_pass(lambda: session.run(None, {"pixels": RESNET_INPUT}))


def smolvlm(threads: int) -> Work:
    """Set up to be quick: one tile, greedy decoding, and bfloat16 where the processor has it."""
    import torch
    from PIL import Image
    from transformers import AutoModelForImageTextToText, AutoProcessor

    torch.set_num_threads(threads)
    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    processor = AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False, size={"longest_edge": 512})
    model = AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=dtype).eval()
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": _PROMPT}]}]
    prompt = processor.apply_chat_template(chat, add_generation_prompt=True)

    def work(frame: Pixels) -> tuple[str, dict[str, float]]:
        inputs = processor(text=prompt, images=[Image.fromarray(frame[..., ::-1])], return_tensors="pt").to(dtype)
        (tokens,) = model.generate(**inputs, max_new_tokens=_MAX_NEW_TOKENS, do_sample=False)
        answer = processor.decode(tokens[inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return answer.strip().partition(". ")[0], {}

    return work


def exported_smolvlm(threads: int, folder: Path) -> Work:
    """The same model and prompt in our own INT8 export, which stops at the first sentence."""
    answerer = Answerer(folder, threads)
    prompt = Prompt(question=_PROMPT, opening="", spoken="")
    return lambda frame: (answerer.sentence(frame, prompt), {})


class _OpenVinoBackend:
    def __init__(self, graphs: Path, threads: int) -> None:
        import openvino

        options = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
        self._encoder, self._step = (
            openvino.Core().compile_model(graphs / f"{name}.xml", "CPU", options).create_infer_request()
            for name in (ENCODER, DECODER_STEP)
        )
        self._state: dict[str, Any] = {}

    def encode(self, pixels: Pixels) -> None:
        outputs = self._encoder.infer({"pixels": pixels[np.newaxis]})
        self._first = {name: outputs[name] for name in ("regions", "keys", "hidden", "cell")}
        self._features = outputs["features"]
        self.restart()

    def restart(self) -> None:
        self._state = self._first | {"words": np.array([START], np.int32), "scores": np.zeros(1, np.float32)}

    def features(self) -> Floats:
        return self._features

    def set_logit_bias(self, penalties: Floats) -> None:
        self._state["penalties"] = penalties

    def step(self, width: int) -> Step:
        outputs = self._step.infer(self._state)
        self._state |= {name: outputs[f"next_{name}"][:width] for name in ("hidden", "cell", "words", "scores")}
        words, parents, scores = (outputs[name][:width].tolist() for name in ("next_words", "parents", "next_scores"))
        return Step(words, parents, scores, outputs["end_scores"].tolist(), outputs["attention"])

    def regions(self) -> Floats:
        return self._state["regions"]

    def force(self, word: int) -> Floats:
        self._state["words"] = np.array([word], np.int32)
        self.step(1)
        return self._step.get_tensor("log_probs").data[0].copy()

    def close(self) -> None:
        """Requests hold only memory."""


def write_openvino(fp32_bundle: Path, folder: Path, frames: list[Pixels], is_transformer: bool) -> None:
    """OpenVINO's own INT8, by NNCF: a calibrated encoder, and a decoder with 8-bit weights. The heads stay ours."""
    import nncf
    import openvino

    encoder, step = (openvino.convert_model(fp32_bundle / name) for name in (ENCODER, DECODER_STEP))
    examples = nncf.Dataset([preprocess(frame, encoder.input(0).shape[1])[np.newaxis] for frame in frames])
    kind = nncf.ModelType.TRANSFORMER if is_transformer else None
    quantised = nncf.quantize(encoder, examples, model_type=kind, subset_size=len(frames))
    openvino.save_model(quantised, folder / f"{ENCODER}.xml")
    openvino.save_model(nncf.compress_weights(step), folder / f"{DECODER_STEP}.xml")


def openvino_captioner(threads: int, graphs: Path, bundle: Path) -> Captioner:
    return Captioner.load(bundle, backend=_OpenVinoBackend(graphs, threads))


def in_openvino(threads: int, graphs: Path, bundle: Path) -> Work:
    return captioning(openvino_captioner(threads, graphs, bundle))
