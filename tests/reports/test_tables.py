import json
import math
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

import recon
from recon.cli import main
from tests.reports import made_up
from tests.reports.made_up import HOSTILE
from tests.sweeps.cases import rows


def cells(out, table="score", metric="chamfer"):
    recon.report(out)
    lines = [line for line in rows(out / "report/tables.csv") if (line["table"], line["metric"]) == (table, metric)]
    return {(line["object"] or line["summary"], line["method"]): line for line in lines}


def test_means_medians_spreads_and_marks(tmp_path):
    values = {"a": [[1.0, 3.0], [2.0, 2.0], [8.0, 14.0]], "b": [[3.0, 3.0]] * 3, "c": [[9.0, 9.0]] * 3}
    made_up.write(tmp_path, {(name, key): each[i] for i, name in enumerate("xyz") for key, each in values.items()})
    table = cells(tmp_path)
    assert [float(table[name, "a"]["value"]) for name in ("x", "z", "Mean", "Median")] == [2, 11, 5, 2]
    assert float(table["x", "a"]["spread"]) == pytest.approx(math.sqrt(2))
    assert float(table["Mean", "a"]["spread"]) == pytest.approx((19 / 3 - 11 / 3) / math.sqrt(2))
    assert [table["Mean", key]["mark"] for key in "abc"] == ["second", "best", ""]
    assert (
        "| z | 11.00 ± 4.24 | **3.00** ± 0.00 | <ins>9.00</ins> ± 0.00 | b |"
        in (tmp_path / "report/tables.md").read_text()
    )


def test_higher_is_better_for_some_scores(tmp_path):
    made_up.write(
        tmp_path, {("x", key): [{"f_score": v, "holdout": {"psnr": v}}] for key, v in (("a", 0.1), ("b", 0.9))}
    )
    for metric in ("f_score", "holdout.psnr"):
        assert cells(tmp_path, metric=metric)["x", "b"]["mark"] == "best"


@pytest.mark.parametrize(("bad", "state"), [("failed", "failed"), ("pending", "pending"), (math.nan, "failed")])
def test_no_mean_leaves_out_a_run_silently(tmp_path, bad, state):
    scores = {("x", "a"): [1.0, 1.0], ("x", "b"): [2.0, 2.0], ("y", "a"): [1.0, bad], ("y", "b"): [4.0, 4.0]}
    made_up.write(tmp_path, scores | {("no truth", "a"): [{}, {}], ("no truth", "b"): [{}, {}]})
    table = cells(tmp_path)
    for name in ("y", "Mean", "Median"):
        assert table[name, "a"]["state"].startswith(state) and not table[name, "a"]["value"]
    assert (table["Mean", "b"]["value"], table["Mean of the 1 complete", "b"]["value"]) == ("3.0", "2.0")
    for name in ("tables.md", "tables.tex", "report.html"):
        text = (tmp_path / "report" / name).read_text()
        assert f"{state} (1 of 2)" in text and "Objects without this score: no truth" in text


def test_an_object_on_which_every_run_failed_stays_in_the_mean(tmp_path):
    made_up.write(tmp_path, {("x", "a"): [1.0], ("y", "a"): ["failed"]})
    assert cells(tmp_path)["Mean", "a"]["state"] == "failed (1 of 2)"


def test_a_method_that_never_has_a_score_does_not_excuse_anothers_failure(tmp_path):
    colours, shape = [{"holdout": {"psnr": 30.0}}], [{}]
    made_up.write(tmp_path, {("x", "a"): colours, ("x", "b"): shape, ("y", "a"): ["failed"], ("y", "b"): shape})
    assert cells(tmp_path, metric="holdout.psnr")["Mean", "a"]["state"] == "failed (1 of 2)"


def test_complexity_belongs_to_the_object(tmp_path):
    scores = {("x", "a"): [{"shape_complexity": 0.02}], ("x", "b"): ["failed"]}
    made_up.write(tmp_path, scores | {("y", "a"): ["failed"], ("y", "b"): ["failed"]}, {"b": "a"})
    table = cells(tmp_path, "truth", "shape_complexity")
    assert {key: line["value"] for key, line in table.items()} == {("x", "Truth"): "0.02", ("y", "Truth"): ""}
    assert {line["table"] for line in rows(tmp_path / "report/tables.csv")} == {"truth"}


def test_changes_stand_beside_the_noise(tmp_path):
    values = {
        "base": [1.0, 1.2],
        "same": [1.0, 1.4],
        "worse": [2.0, 2.2],
        "better": [0.1, 0.3],
        "lost": [1.0, "failed"],
    }
    made_up.write(tmp_path, {("x", key): each for key, each in values.items()}, dict.fromkeys([*values][1:], "base"))
    table = cells(tmp_path, "change")
    assert [table["x", key]["mark"] for key in ("same", "worse", "better")] == ["", "worse", "better"]
    assert [float(table["x", "same"][key]) for key in ("value", "spread")] == pytest.approx([0.1, math.sqrt(0.05)])
    assert table["x", "lost"]["state"].startswith("failed")


class Texts(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.texts, self.tags = [], []
        self.feed(html)

    def handle_data(self, data):
        self.texts.append(data.strip())

    def handle_starttag(self, tag, _):
        self.tags.append(tag)


def test_names_stay_text_in_every_format(tmp_path):
    out = tmp_path / "a/b/out"
    made_up.write(out, {(name, method): [float(i)] for name in HOSTILE for i, method in enumerate(HOSTILE)})
    page = Texts(recon.report(out).read_text())
    assert all(out in path.parents for path in tmp_path.rglob("*") if path.is_file())
    assert set(HOSTILE) <= set(page.texts) and page.tags.count("script") == 2
    rendered = Texts(MarkdownIt().enable("table").render((out / "report/tables.md").read_text()))
    assert set(HOSTILE) <= set(rendered.texts) and not {"script", "a", "em"} & set(rendered.tags)
    for name in ("tables.csv", "runs.csv"):
        assert {line["method"] for line in rows(out / "report" / name)} == {*HOSTILE, "'=1+1"} - {"=1+1"}
    latex = (out / "report/tables.tex").read_text()
    assert r"50\%\_\&" in latex and r"{[}x](y) {*}z{*} \textbackslash{}input\{a\}" in latex
    assert {len(re.findall(r"(?<!\\)&", line)) for line in latex.splitlines() if line.endswith(r"\\")} == {9}


def test_bad_input_is_one_message(tmp_path, capsys):
    def fails(*more):
        assert main(["report", str(tmp_path), *more]) == 2
        return capsys.readouterr().err

    assert "neither sweep.json nor config.yaml" in fails()
    assert "--cut" in fails("--cut", "0")
    (tmp_path / "sweep.json").write_text(json.dumps({"format": 2}))
    assert "Upgrade recon" in fails()
    (tmp_path / "sweep.json").write_text(json.dumps({"format": 1, "title": "", "runs": [{"object": 3}]}))
    assert "not a sweep's manifest" in fails()
