import math

import pytest

from flowtruth.sim.report import print_summary
from flowtruth.sim.report.verdict import judge
from flowtruth.sim.report.wording import number
from flowtruth.sim.results import Check


def said(results):
    verdict = judge(results)
    return " ".join([verdict.headline, *verdict.sentences])


def test_a_gain_is_stated_with_its_figures(make_results):
    verdict = judge(make_results(none=120, ports=110, model=1.5, oracle=1))
    assert verdict.tone == "good"
    assert verdict.headline == "The model cut voice p95 queueing delay from 120 ms to 1.50 ms."
    assert verdict.sentences == [
        "That delay is 80.0 times lower than with one FIFO queue.",
        "Loss of voice stayed at 0%, and call quality (MOS) went from 3.10 to 4.40.",
        "Total goodput was 30.1 Mbit/s, 100% of the 30.1 Mbit/s without marking.",
        "Marking by true class gave voice 1.00 ms, 0.50 ms lower than the model.",
        "Marking by port gave voice 110 ms, 108 ms higher than the model.",
        "The model gave the right class to 75.0% of flows and >99.9% of bytes.",
        "Real-time flows had the right rule after 140 ms (p95).",
    ]


@pytest.mark.parametrize(
    ("delays", "tone", "words"),
    [
        ({"none": 60, "model": 200}, "bad", "made things worse: it raised voice"),
        ({"none": 120, "model": 110}, "plain", "no clear difference"),
        ({"none": 0.9, "model": 0.01}, "plain", "hardly queued"),
        ({"none": 120, "model": 0}, "good", "from 120 ms to 0 ms"),
        ({"none": 120, "model": -0.2}, "good", "to -0.20 ms"),
        ({"none": 120, "oracle": 1}, "good", "Marking by true class cut"),
        ({"model": 1}, "plain", "lacks the arm none, so it cannot show"),
        ({"none": 120}, "plain", "lacks an arm that marks"),
        ({}, "bad", "before any arm"),
    ],
)
def test_each_outcome_is_called_what_it_is(make_results, delays, tone, words):
    results = make_results(**delays)
    assert judge(results).tone == tone
    assert words in said(results)


def test_delay_bought_with_loss_or_goodput_is_no_clean_win(make_results):
    results = make_results(none=120, model=1)
    results.arms["model"].classes["voice"].loss_percent = 30
    results.arms["model"].classes["bulk"].goodput_mbps = 15
    results.arms["model"].goodput_mbps /= 2
    verdict = judge(results)
    assert verdict.tone == "mixed"
    assert verdict.headline.endswith("but it harmed voice traffic and lost 50.0% of the goodput.")
    assert "bulk (goodput fell from 30.0 to 15.0 Mbit/s)" in said(results)


def test_a_class_that_never_arrived_is_no_gain(make_results):
    results = make_results(none=120, model=1)
    results.arms["model"].classes["voice"].queue_delay_p95_ms = None
    results.arms["model"].first_rule_ms = [100, math.inf]
    assert judge(results).tone == "bad"
    assert "No voice delay could be measured in the marked arm" in said(results)
    assert "1 of 2 real-time flows never got the right rule" in said(results)


def test_without_voice_the_next_class_is_judged(make_results):
    results = make_results(none=120, model=1)
    for arm in results.arms.values():
        del arm.classes["voice"]
    assert "no clear difference to bulk" in judge(results).headline


def test_other_real_time_classes_count_too(make_results):
    results = make_results(none=120, model=1)
    for arm, delays in zip(results.arms.values(), ((100, 50), (2, 300)), strict=True):
        for name, delay in zip(("gaming", "conferencing"), delays, strict=True):
            arm.classes[name] = arm.classes["bulk"].model_copy(update={"queue_delay_p95_ms": delay})
    assert judge(results).headline.endswith("but it harmed conferencing traffic.")
    assert "fell for gaming (from 100 to 2.00 ms)." in said(results)


def test_a_failed_check_comes_before_any_figure(make_results):
    results = make_results(none=120, model=1)
    results.arms["none"].checks.append(Check(name="CPU", passed=False, detail="99% busy"))
    verdict = judge(results)
    assert (verdict.tone, verdict.headline) == (
        "bad",
        "Do not rely on this run: 1 self-check failed.",
    )
    assert verdict.sentences[0] == 'The check "CPU" failed in the arm none (99% busy).'


def test_a_run_that_stopped_early_says_so(make_results):
    results = make_results(none=120, ports=1)
    results.complete = False
    assert judge(results).tone == "mixed"
    assert "stopped early, and finished only: none, ports" in said(results)


def test_rounding_hides_nothing():
    assert [*map(number, (0, 0.004, 9.999, 1234.5, math.inf))] == [
        *("0", "0.0040", "10.0", "1,234", "never")
    ]


def test_the_summary_fits_80_columns_and_keeps_names_as_text(make_results, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    results = make_results(none=120, model=1.5)
    classes = results.arms["model"].classes
    classes["[/b]:smile:\x1b"] = classes["x" * 90] = classes["bulk"]
    print_summary(results)
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    assert ["voice", "2", "1.50", "0", "0.12", "4.40", "46", "99.0%"] in [*map(str.split, lines)]
    assert any(line.startswith("[/b]:smile: ") for line in lines)
