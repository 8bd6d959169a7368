"""The benchmarked models, and their inputs."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from signals import (
    CORPUS,
    Arrays,
    band_levels,
    cepstrum,
    imagenet_input,
    int8,
    magnitudes,
    noise,
    photo,
    pixels,
    planar,
    sentences,
    spectrum,
    speech,
    tokens,
    waveform,
    whisper_step,
)

EXPORTS = Path(os.environ.get("DUNNOCK_EXPORTS", Path.home() / ".cache/dunnock/exports"))


@dataclass(frozen=True)
class Entry:
    path: Path
    make_inputs: Callable[[], Arrays]
    # For a streaming model: the first input for each frame of speech. Its last outputs feed the inputs listed here.
    frame: Callable[[int], NDArray[np.float32]] | None = None
    state_inputs: tuple[int, ...] = ()
    # Inputs of changing shapes, which are timed in turn.
    make_stream: Callable[[], list[Arrays]] | None = None

    # The relative L2 error against the first peer that is allowed. Integer peers differ widely among themselves.
    tolerance: float = 1e-4
    precision: str = "fp32"

    def path_for_peers(self) -> Path:
        """The same file, unless it has something that the peers refuse."""
        if self.path.suffix != ".tflite":
            return self.path
        from rewrite_tflite import for_stock_readers

        content = for_stock_readers(self.path.read_bytes())
        if content is None:
            return self.path
        EXPORTS.mkdir(parents=True, exist_ok=True)
        (EXPORTS / self.path.name).write_bytes(content)
        return EXPORTS / self.path.name


def zeros(*shape: int) -> NDArray[np.float32]:
    return np.zeros(shape, np.float32)


def streaming(file: str, frame: Callable[[int], NDArray[np.float32]], *rest: NDArray[Any]) -> Entry:
    state_inputs = tuple(i + 1 for i, array in enumerate(rest) if array.dtype == np.float32)
    return Entry(CORPUS / "models" / file, lambda: [frame(12), *rest], frame, state_inputs)


def text_line() -> Arrays:
    return [planar(photo(320, "text")[:, 100:132] * 2 - 1)]


def file_bytes(name: str = "chelsea.png") -> Arrays:
    return [np.frombuffer((CORPUS / "media" / name).read_bytes()[:2048], np.uint8).astype(np.int32)[None]]


CORPUS_INPUTS: dict[str, Callable[[], Arrays]] = {
    "mlperf_ad_fp32.tflite": lambda: [noise(1, 640) * 10 - 20],
    "mlperf_resnet8_fp32.tflite": lambda: [photo(32, "chelsea") * 255],
    "mlperf_vww_fp32.tflite": lambda: [photo(96)],
    "deeplabv3_257_fp32.tflite": lambda: [photo(257) * 2 - 1],
    "mp_face_detection_short_fp16.tflite": lambda: [photo(128) * 2 - 1],
    "mp_pose_landmark_lite_fp16.tflite": lambda: [photo(256)],
    "fastestdet_fp32.onnx": lambda: [planar(photo(352))],
    "yunet_n_dynamic_fp32.onnx": lambda: [planar(photo(640)[..., ::-1] * 255)],
    "ppocr_v3_det_fp32.onnx": lambda: [planar(photo(480, "text") * 4 - 2)],
    "espcn_super_resolution_fp32.onnx": lambda: [planar(photo(224, mode="L"))],
    "mnist_cnn_fp32.onnx": lambda: [planar(photo(28, "text", "L"))],
    "basic_pitch_fp32.onnx": lambda: [speech(43844).reshape(1, -1, 1)],
    "magika_v3_3_fp32.onnx": file_bytes,
    "movie_review_text_fp32.tflite": lambda: [(tokens(256)[0] % 10000).astype(np.int32)],
    "mp_face_detection_full_sparse_fp16.tflite": lambda: [photo(192) * 2 - 1],
    "mp_selfie_segmentation_fp16.tflite": lambda: [photo(256)],
    "ppocr_v2_rec_en_fp32.onnx": text_line,
    "tflm_mnist_lstm_fp32.tflite": lambda: [photo(28, "text", "L")[..., 0]],
    "yolox_nano_nms_fp16.tflite": lambda: [photo(416) * 255],
}

STREAMING = [
    streaming("dtln_1_fp32.onnx", magnitudes, zeros(1, 2, 128, 2)),
    streaming("dtln_1_fp32.tflite", magnitudes, zeros(1, 2, 128, 2)),
    streaming("gtcrn_stream_fp32.onnx", spectrum, zeros(2, 1, 16, 16, 33), zeros(2, 3, 1, 1, 16), zeros(2, 1, 33, 16)),
    streaming("silero_vad_fp32.onnx", waveform, zeros(2, 1, 128), np.array(16000)),
    streaming("silero_vad_op18_fp32.onnx", waveform, np.array(16000), zeros(2, 1, 128)),
]

IMAGE_EXPORTS = [
    "resnet18",
    "resnet50",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "efficientnet_b0",
    "shufflenet_v2",
    "vit_tiny",
]

MODELS: dict[str, Entry] = {
    **{Path(file).stem: Entry(CORPUS / "models" / file, inputs) for file, inputs in CORPUS_INPUTS.items()},
    **{name: Entry(EXPORTS / f"{name}.onnx", imagenet_input) for name in IMAGE_EXPORTS},
    "minilm": Entry(EXPORTS / "minilm.onnx", lambda: tokens(128)),
    **{entry.path.name: entry for entry in STREAMING},
    "minilm_5_to_256": Entry(EXPORTS / "minilm.onnx", lambda: tokens(5), make_stream=sentences),
    "whisper_200_tokens": Entry(
        EXPORTS / "whisper_step.onnx",
        lambda: whisper_step(40),
        make_stream=lambda: [whisper_step(past) for past in range(1, 201)],
    ),
}


INTEGER_INPUTS: dict[str, Callable[[], Arrays]] = {
    "arm_kws_ds_cnn_l_int8": lambda: [cepstrum("yes", 640).reshape(1, 490)],
    "arm_kws_unrolled_lstm_s_int8": lambda: [cepstrum("yes", 640).reshape(1, 490)],
    "deeplabv3_mnv2_dm05_uint8": lambda: [pixels(513)],
    "magenta_style_transfer_int8": lambda: [photo(384), noise(1, 1, 1, 100) * 0.5],
    "microwakeword_v2_okay_nabu_int8": lambda: [band_levels("yes")[None, 24:27]],
    "mlperf_ad_dynrange": lambda: [noise(1, 640) * 10 - 20],
    "mlperf_ad_int8": lambda: [int8(noise(1, 640) * 10 - 20, 0.391, 89)],
    "mlperf_kws_dynrange": lambda: [cepstrum("yes", 480, True).reshape(1, 49, 10, 1)],
    "mlperf_kws_int8": lambda: [int8(cepstrum("yes", 480, True), 0.5847, 83).reshape(1, 49, 10, 1)],
    "mlperf_vww_int8": lambda: [int8(photo(96), 1 / 255, -128)],
    "mobilenet_v2_224_int8": lambda: [pixels(224, "chelsea")],
    "mobilenet_v2_224_uint8": lambda: [pixels(224, "chelsea")],
    "movenet_lightning_int8": lambda: [pixels(192)],
    "ssd_mobilenet_v1_coco_uint8": lambda: [pixels(300)],
    "tflm_dtln_lstm_int8": lambda: [int8(magnitudes(60), 0.06858, -128)],
    "tflm_micro_speech_int8": lambda: [band_levels("yes").reshape(1, 1960)],
    "tflm_mnist_lstm_int8": lambda: [int8(1 - photo(28, "text", "L")[..., 0], 1 / 255, -128)],
    "tflm_person_detect_int8": lambda: [int8(photo(96, mode="L"), 1 / 255, -128)],
    "yamnet_mixed_int8": lambda: [speech(15600)],
}
INTEGER_TOLERANCE = 0.25

INTEGER_MODELS: dict[str, Entry] = {
    **{
        name: Entry(CORPUS / "models" / f"{name}.tflite", inputs, tolerance=INTEGER_TOLERANCE)
        for name, inputs in INTEGER_INPUTS.items()
    },
    **{
        f"{name}_int8": Entry(EXPORTS / f"{name}_int8.onnx", MODELS[name].make_inputs, tolerance=INTEGER_TOLERANCE)
        for name in ("mobilenet_v2", "resnet50", "minilm")
    },
}

BF16_MODELS: dict[str, Entry] = {
    f"{name}_bf16": replace(MODELS[name], tolerance=0.05, precision="bf16") for name in [*IMAGE_EXPORTS, "minilm"]
}


def batch_of(make_inputs: Callable[[], Arrays], size: int) -> Callable[[], Arrays]:
    return lambda: [np.repeat(array, size, 0) for array in make_inputs()]


LARGE_MODELS: dict[str, Entry] = {
    **{
        f"{name}_batch_32": Entry(EXPORTS / f"{name}_batch_32.onnx", batch_of(imagenet_input, 32))
        for name in ("resnet18", "mobilenet_v2")
    },
    "minilm_batch_32": Entry(EXPORTS / "minilm.onnx", batch_of(lambda: tokens(64), 32)),
    "yunet_1024": replace(MODELS["yunet_n_dynamic_fp32"], make_inputs=lambda: [planar(photo(1024)[..., ::-1] * 255)]),
    "ppocr_v3_det_1024": replace(
        MODELS["ppocr_v3_det_fp32"], make_inputs=lambda: [planar(photo(1024, "text") * 4 - 2)]
    ),
}

SUITES = {"float": MODELS, "integer": INTEGER_MODELS, "bf16": BF16_MODELS, "large": LARGE_MODELS}


def inputs_for_file(path: Path) -> Arrays:
    """The first arrays of the .npz file beside a model, or seeded ones: open dimensions and integers are all 1."""
    import dunnock

    declared = [(info.dtype, [size or 1 for size in info.shape or ()]) for info in dunnock.Session(path).inputs]
    if path.with_suffix(".npz").exists():
        return list(np.load(path.with_suffix(".npz")).values())[: len(declared)]
    return [noise(*shape).astype(dtype) if dtype.kind == "f" else np.ones(shape, dtype) for dtype, shape in declared]
