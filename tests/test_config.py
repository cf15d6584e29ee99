from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
import yaml

from recon import ReconError, presets
from recon.config import override_layers, resolve
from recon.data.readers import read_capture
from recon.options import Count, validate
from recon.presets import merge
from recon.training import plan


def configure(*overrides, method="mvps", files=()):
    return resolve(reduce(merge, [*files, *override_layers(overrides)], presets.preset(method)))


def test_later_layers_win_and_keep_what_they_do_not_mention():
    config = configure("losses.mask.weight=7", files=[{"seed": 3, "losses": {"mask": {"weight": 2, "margin": 1}}}])
    assert config.general.seed == 3
    assert config.losses["mask"].weighting.weight == 7
    assert config.losses["mask"].options["margin"] == 1
    assert config.losses["normal"] == configure().losses["normal"]


def test_a_weight_adds_a_term_and_null_or_zero_removes_one():
    config = configure(
        "losses.curvature.weight=1e-2", "losses.mask=null", "losses.eikonal.weight=0", method="supernormal"
    )
    assert list(config.active_losses) == ["curvature", "normal"]
    assert config.losses["curvature"].weighting.weight == 0.01


def test_changing_a_type_drops_the_old_options_in_any_order():
    config = configure("sampler.search=20", "sampler.type=whole_ray", files=[{"sampler": {"band": 3}}])
    assert config.sampler.options["search"] == 20


def test_a_schedule_is_linear_in_the_fraction_done():
    weighting = configure("losses.mask={weight: 2, schedule: [[0.2, 1], [0.6, 0]]}").losses["mask"].weighting
    assert [weighting.at(each) for each in (0, 0.4, 1)] == pytest.approx([2, 1, 0])


@pytest.mark.parametrize("method", presets.methods())
def test_a_resolved_config_is_a_fixed_point(method):
    config = configure(method=method)
    assert resolve(yaml.safe_load(yaml.safe_dump(config.to_tree()))) == config


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sed=1", "Did you mean seed"),
        ("trainer.max_step=1", "Did you mean trainer.max_steps"),
        ("trainer.max_steps=0", "trainer.max_steps must be at least 1"),
        ("trainer.max_steps=many", "trainer.max_steps must be of type"),
        ("trainer.max_steps=null", "trainer.max_steps must be of type"),
        ("trainer=3", "trainer holds keys"),
        ("losses.normals.weight=1", "unknown term 'normals'"),
        ("losses.mask.wieght=1", "Did you mean losses.mask.weight"),
        ("losses.mask.weight=-1", "losses.mask.weight must be"),
        ("losses.mask.weight=.nan", "losses.mask.weight must be"),
        ("losses.mask.schedule=[[1, 0], [0, 1]]", "in order"),
        ("losses.own.type=nowhere.Term", "cannot import nowhere.Term"),
        ("losses.own.type=pathlib.Path", "must be a concrete subclass"),
        ("format=99", "Upgrade"),
        ("seed", "KEY=VALUE"),
        ("seed=[", "not valid YAML"),
    ],
)
def test_mistakes_are_named(override, message):
    with pytest.raises(ReconError, match=message):
        configure(override)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [("[" * 5000, "limits"), (ALIASES, "limits"), ("#" * 2**21, "limit"), ("a: !!python/name:os.getcwd", "not valid")],
    ids=["deep", "aliases", "long", "python"],
)
def test_unreasonable_files_are_refused(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(ReconError, match=message):
        presets.read_yaml(tmp_path / "config.yaml")


@pytest.mark.parametrize(
    ("side", "method", "layers", "rays"),
    [
        (200, "mvps", [], 3072),
        (900, "mvps", [], 3 * 3072),
        (3000, "mvps", [], 6 * 3072),
        (900, "mvps", [{"rays": {"count": 70}}], 70),
        (900, "supernormal+paper", [], 2048),
    ],
)
def test_our_presets_draw_more_rays_from_larger_objects(dented, side, method, layers, rays):
    capture = read_capture(dented)
    views = tuple(replace(view, mask=np.broadcast_to(True, (side, side))) for view in capture.views[:3])
    assert plan.configure(method, layers, replace(capture, views=views)).rays.count == rays


def test_a_class_may_import_types_for_type_checkers_only():
    class Own:
        def __init__(self, bounds: NeverImported, /, size: Count = 3) -> None: ...

    assert validate(Own, {"size": 5}, "") == {"size": 5}
    with pytest.raises(ReconError, match="size must be"):
        validate(Own, {"size": 0}, "")
