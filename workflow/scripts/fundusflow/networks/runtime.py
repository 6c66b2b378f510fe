"""Run a converted backbone on the CPU, with OpenVINO."""

import sys
import threading
from pathlib import Path

from fundusflow.common.arrays import Array, Pixels

# OpenVINO sends usage statistics through this optional package. Python's import system treats None
# as "not installed". OpenVINO's own opt-out would mean writing to the user's home directory.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
# Its bindings initialise on first use, and can deadlock if two threads do that at once.
_FIRST_CALL_LOCK = threading.Lock()
_PRECISION_PROPERTY = "INFERENCE_PRECISION_HINT"


class CpuBackbone:
    """A backbone's ONNX graph, which up to `threads` threads may call at once.

    Each image runs alone on one core, so its features depend neither on other images nor on the
    number of cores. It runs in bfloat16 if the processor supports that, unless `fp32` is set.
    """

    def __init__(self, onnx: Path, threads: int, fp32: bool = False) -> None:
        import openvino

        core = openvino.Core()
        has_bf16 = core.get_property("CPU", _PRECISION_PROPERTY).get_type_name() == "bf16"
        self.precision: str = "bf16" if has_bf16 and not fp32 else "f32"
        options = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # Parallel jobs would all be pinned to the first core.
            _PRECISION_PROPERTY: self.precision,
        }
        self._model = core.compile_model(core.read_model(onnx), "CPU", options)
        self._thread_state = threading.local()

    def __call__(self, image: Pixels) -> list[Array]:
        """Return the feature maps of one image, each as 1 x channel x row x column."""
        if hasattr(self._thread_state, "request"):
            return self._run_request(image)
        with _FIRST_CALL_LOCK:
            self._thread_state.request = self._model.create_infer_request()
            return self._run_request(image)

    def _run_request(self, image: Pixels) -> list[Array]:
        return list(self._thread_state.request.infer(image[None]).to_tuple())


def build_pixel_maps(image: Pixels) -> list[Array]:
    """Return the image itself as a feature map, for the backbone `pixels`."""
    return [image.transpose(2, 0, 1)[None].astype("float32") / 255]
