"""All that needs a GPU, in one call: the tests, the kernel benchmark, and each preset's time and peak memory."""

import gc
import os
import subprocess
import sys
import tempfile
import time
import traceback
from argparse import ArgumentParser
from importlib.util import find_spec
from pathlib import Path

import torch

import recon
from recon.synthetic import write_capture
from recon.training.plan import MissingCueError

ROOT, LIMIT_GB = Path(__file__).resolve().parents[1], 8


def python(*arguments: str) -> bool:
    return subprocess.run([sys.executable, *arguments], cwd=ROOT).returncode == 0


def every_cue(folder: Path) -> Path:
    """The tests' dented ball, large enough to fill the default grids' finer levels."""
    sys.path.insert(0, str(ROOT))
    from tests import leds, room, scenes

    leds.write(folder, scenes.dented_ball, leds.rig(), side=384)
    (folder / "normal_gt").rename(folder / "normal")
    return room.write(folder, scenes.dented_ball, side=384, sky=0.2)


def train(label: str, capture: Path, method: str | None, *overrides: str) -> bool:
    """Whether it ran within the limit. Memory is what torch reserves, without the driver's own share."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    try:
        with tempfile.TemporaryDirectory() as out:
            result = recon.train(capture, out, method=method, overrides=["trainer.accelerator=gpu", *overrides])
    except MissingCueError as error:
        print(f"{label:<26} skipped: {error}", flush=True)
        return True
    except Exception:  # One call should show every fault.
        print(f"{label:<26} FAILED\n{traceback.format_exc()}", flush=True)
        return False
    seconds, memory = time.perf_counter() - started, torch.cuda.max_memory_reserved() / 1e9
    stages = ", ".join(f"{stage} {each:.1f}" for stage, each in result.seconds.items())
    scores = {name: round(value, 4) for name, value in (result.metrics or {}).items() if isinstance(value, float)}
    verdict = f" OVER {LIMIT_GB} GB" * (memory > LIMIT_GB)
    print(f"{label:<26} {memory:5.2f} GB{verdict} {seconds:6.1f} s ({stages}) {scores or ''}", flush=True)
    return memory <= LIMIT_GB


parser = ArgumentParser(description=__doc__)
parser.add_argument("capture", type=Path, nargs="?", help="default: the demo's, and a ball with every cue for presets")
parser.add_argument("--methods", nargs="+", default=recon.methods(), help="default: all")
parser.add_argument("--skip-tests", action="store_true")
arguments = parser.parse_args()
if not torch.cuda.is_available():
    raise SystemExit("torch finds no CUDA device")
print(torch.cuda.get_device_name(), "with torch", torch.__version__, flush=True)

backends = ["pytorch", "triton", *(["tinycudann"] if find_spec("tinycudann") else [])]
passed = [python("-m", "experiments.kernel_speed", "--device", "cuda", "--backends", *backends)]
if not arguments.skip_tests:
    passed.append(python("-m", "pytest", "-q", "tests/kernels", "-k", "triton and not compile"))
    passed.append(python("-m", "pytest", "-q", "-m", "gpu", "-n", str(min(os.process_cpu_count() or 1, 8))))

with tempfile.TemporaryDirectory() as scratch:
    if (capture := arguments.capture) is None:
        write_capture(capture := Path(scratch, "demo"))
    passed.append(train("default, compiling", capture, None))
    passed.append(train("default", capture, None))
    passed.append(train("default, no graph", capture, None, "trainer.cuda_graph=false"))
    passed.append(train("default, in host memory", capture, None, "data.gpu_gb=0"))
    passed += [train(f"default, {name}", capture, None, f"backend={name}") for name in backends[2:]]
    capture = arguments.capture or every_cue(Path(scratch, "ball"))
    passed += [train(method, capture, method) for method in arguments.methods]
sys.exit(0 if all(passed) else f"{passed.count(False)} of {len(passed)} parts failed")
