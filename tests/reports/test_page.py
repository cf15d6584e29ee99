import base64
import io
import json
import re
import shutil
import time

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image

import recon
from recon.evaluate.surface import Surface
from recon.reports.previews import coarse_copy
from recon.reports.results import loss_curves
from tests import scenes
from tests.reports import made_up
from tests.reports.made_up import HOSTILE
from tests.sweeps.cases import QUICK, rows, write_ball


def exhibits(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page.read_text())[1])["runs"]


def picture(exhibit, name):
    return np.array(Image.open(io.BytesIO(base64.b64decode(exhibit["pictures"][name].split(",")[1])))).astype(int)


@pytest.fixture
def ball(tmp_path):
    """In centimetres."""
    write_ball(scenes.write(tmp_path / "ball", scenes.ball, count=4) / "mesh_gt.ply")
    (tmp_path / "ball/capture.yaml").write_text("cameras: {unit: cm}")
    return tmp_path / "ball"


def test_maps_show_a_known_error_on_the_colour_bar(ball, tmp_path):
    def colour(share):
        return cv2.applyColorMap(np.array([[255 * share]], np.uint8), cv2.COLORMAP_TURBO)[0, 0, ::-1]

    out = tmp_path / "out"
    runs = made_up.write(out, {("ball", "larger"): [0.1], ("ball", "smaller"): [0.1]}, data="../ball", fingerprint="f")
    for run, radius in zip(runs, (0.84, 0.5), strict=True):
        write_ball(tmp_path / f"{run.method}.ply", radius)
        made_up.add_files(run, out, tmp_path / f"{run.method}.ply")
    for cut in (1.0, 0.5):
        larger, smaller = exhibits(recon.report(out, cut=cut))
        assert np.abs(picture(larger, "distance")[22, 22] - colour(0.4 / cut)).max() < 16
        assert np.median(list(base64.b64decode(larger["mesh"]["levels"]))) == pytest.approx(255 * 0.4 / cut, abs=2)
    assert picture(larger, "angle")[20:25, 20:25].mean((0, 1)) @ [-1, 0, 1] > 0, "small errors are blue"
    assert np.abs(picture(smaller, "distance")[22, 4] - [255, 0, 255]).max() < 60, "the mesh is missing there"
    write_ball(tmp_path / "larger.ply", 0.81)
    assert np.abs(picture(exhibits(recon.report(out))[0], "distance")[22, 22] - colour(0.1)).max() < 16
    with pytest.raises(recon.ReconError, match="no view 9"):
        recon.report(out, view=9)


def test_a_coarse_copy_keeps_the_shape_within_its_budget():
    ring = trimesh.creation.torus(3, 1, 200, 100)
    copy = trimesh.Trimesh(*coarse_copy(Surface(ring.vertices + 1e6, ring.faces), 4000))
    assert 3000 < len(copy.faces) <= 4000 and copy.area == pytest.approx(ring.area, rel=0.03)


def test_a_run_with_or_without_the_record_of_its_cost(capture, tmp_path):
    write_ball(capture / "mesh_gt.ply")
    run = recon.train(capture, tmp_path / "run", overrides=QUICK)
    (shown,) = exhibits(recon.report(run.folder))
    (line,) = rows(run.folder / "report/runs.csv")
    assert (float(line["chamfer"]), float(line["seconds"])) == (run.metrics["chamfer"], sum(run.seconds.values()))
    assert set(shown["pictures"]) == {"shade", "distance", "angle"} and "eikonal" in shown["curves"]
    assert str(tmp_path) not in (run.folder / "report/report.html").read_text()
    (run.folder / "run.json").unlink()
    (shown,) = exhibits(recon.report(run.folder))
    assert shown["mesh"] and not shown["pictures"] and "--data" in shown["note"]
    assert exhibits(recon.report(run.folder, data=capture))[0]["pictures"]


def test_curves_join_the_logs_of_a_resumed_run(tmp_path):
    for version, text in ((2, "9,1\n8,2\n7,3\n"), (10, "5,3\n4,4\n3.")):
        (folder := tmp_path / f"logs/version_{version}").mkdir(parents=True)
        (folder / "metrics.csv").write_text(f"loss,step\n{text}")
    assert loss_curves(tmp_path) == {"total": [(1, 9), (2, 8), (3, 5), (4, 4)]}


@pytest.mark.browser
def test_a_page_of_25_objects_by_13_methods_in_chromium(tmp_path):
    from playwright.sync_api import sync_playwright

    write_ball(scenes.write(tmp_path / "ball", scenes.ball, count=2, side=380) / "mesh_gt.ply")
    out, random = tmp_path / "out", np.random.default_rng(0)
    objects, methods = ([*HOSTILE, *(f"{kind} {i}" for i in range(n))] for kind, n in (("object", 17), ("method", 5)))
    scores = {(name, method): [{"chamfer": random.random(), "f_score": 0.5}] for name in objects for method in methods}
    # Rough, so that its pictures compress no better than real ones.
    rough = trimesh.creation.icosphere(5, 0.81)
    rough.vertices *= random.normal(1, 0.002, (len(rough.vertices), 1))
    rough.export(tmp_path / "rough.ply")
    for run in made_up.write(out, scores | {(objects[0], methods[2]): ["failed"]}, data="../ball"):
        made_up.add_files(run, out, tmp_path / "rough.ply", 10.0 * (1 + methods.index(run.method)))
    path, events = recon.report(out), []
    assert path.stat().st_size < 50e6

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(offline=True).new_page()
        for name in ("pageerror", "dialog", "console"):
            page.on(name, lambda event: events.append(event))
        page.on("request", lambda request: request.url.startswith(("data:", "file:")) or events.append(request))
        started = time.perf_counter()
        page.goto(path.as_uri())
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        print(f"{path.stat().st_size / 1e6:.1f} MB, opened in {(seconds := time.perf_counter() - started):.2f} s")
        assert seconds < 3
        assert page.locator("#gallery tbody th").all_inner_texts() == objects
        assert page.locator("#charts svg").first.locator("circle").count() == 12, "all but the one that failed"
        page.get_by_text("f_score", exact=True).first.click()
        assert page.locator(".score:visible h2").all_inner_texts() == ["f_score"]
        page.locator("#gallery button").nth(1).click()
        assert page.locator("#label").inner_text() == f"{objects[0]}, =1+1, seed 0"
        assert page.locator("#curves polyline").count() == 3
        viewer = page.locator("#viewer")
        before = viewer.screenshot()
        viewer.drag_to(viewer, target_position={"x": 150, "y": 300})
        assert viewer.screenshot() != before
    assert not events
