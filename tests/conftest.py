import os
import shutil

# Workers share the cores, and so must the commands that they start. torch reads this when first imported.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"

import pytest
import torch

# Triton reads this when first imported, and Lightning imports it.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

from tests import leds, room, scenes


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def dented(tmp_path_factory):
    """A capture that tests must not change."""
    return scenes.write(tmp_path_factory.mktemp("dented"), scenes.dented_ball)


@pytest.fixture
def capture(dented, tmp_path):
    """A copy that they may."""
    return shutil.copytree(dented, tmp_path / "capture")


@pytest.fixture(scope="session")
def lit(tmp_path_factory):
    """The same shape with every cue, not to be changed either."""
    folder = leds.write(tmp_path_factory.mktemp("lit"), scenes.dented_ball, leds.rig())
    (folder / "normal_gt").rename(folder / "normal")
    return room.write(folder, scenes.dented_ball, sky=0.2)


@pytest.fixture(scope="session")
def trained(dented, tmp_path_factory):
    import recon

    return recon.train(dented, tmp_path_factory.mktemp("runs") / "dented", overrides=scenes.quick(150))
