"""The benchmark judges medians against their targets, and its tables and chart show a loss as a loss."""

from xml.etree import ElementTree

from bench import chart, results
from bench.report import kfake_table, table
from bench.results import Target
from bench.workloads import TITLES, WORKLOADS

FIGURES = {"Kafka": [100, 900, 80], "Ottla": [10, 150, 160]}


def test_the_ratio_of_medians_is_held_to_its_target_in_the_right_direction():
    targets = {("write", "MB/s"): Target("at least", 1.3), ("latency", "µs"): Target("at most", 0.7)}
    assert table(dict.fromkeys(targets, FIGURES), targets).splitlines() == [
        "| workload | unit | Kafka | Ottla | ratio | target | met |",
        "| --- | --- | --- | --- | --- | --- | --- |",
        "| write | MB/s | 100 (80 to 900) | 150 (10 to 160) | 1.5x (0.1 to 2) | at least 1.3x | yes |",
        "| latency | µs | 100 (80 to 900) | 150 (10 to 160) | 1.5x (0.1 to 2) | at most 0.7x | **no** |",
    ]


def test_ottla_must_be_ahead_of_kfake_in_each_rate_that_it_ran():
    measured = {
        ("tie", "MB/s"): {"Ottla": [5], "kfake": [5]},
        ("tie", "CPU µs/request"): {"Ottla": [5], "kfake": [9]},
        ("win", "MB/s"): {"Ottla": [6], "kfake": [5]},
        ("fsync", "MB/s"): {"Ottla": [6]},
    }
    assert kfake_table(measured).splitlines()[2:] == [
        "| tie | MB/s | 5 | 5 | 1x | over 1x | **no** |",
        "| win | MB/s | 5 | 6 | 1.2x | over 1x | yes |",
    ]


def test_the_chart_draws_more_speed_as_a_win_and_more_latency_as_a_loss():
    measured = {"single": {("write-16k", "MB/s"): FIGURES, ("latency", "p99 µs"): FIGURES}}
    drawing = ElementTree.fromstring(chart.draw(measured))
    [win], [loss] = (drawing.findall(f"*[@class='{kind}']") for kind in ("win", "loss"))
    one = drawing.find("*[@class='ink']").get("x1")
    assert win.get("x") == one
    assert float(loss.get("x")) < float(one)
    assert win.get("width") == loss.get("width")
    words = [each.text for each in drawing.findall("{*}text")]
    assert words[-4:] == ["Writes of 16 KB", "1.50x faster", "Latency, p99", "1.50x higher"]


def test_every_workload_has_a_title_for_the_chart():
    assert TITLES.keys() >= WORKLOADS.keys()


def test_kept_figures_are_read_back_as_they_were(tmp_path):
    measured = {"single": {("latency", "p99 µs"): FIGURES}, "disk": {("fsync", "requests/s"): FIGURES}}
    results.save(tmp_path / "figures.jsonl", measured)
    assert results.load(tmp_path / "figures.jsonl") == measured
