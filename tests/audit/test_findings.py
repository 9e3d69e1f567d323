import math
import random
from fractions import Fraction

import pytest

import lastword
from lastword import Cause, Finish
from lastword.audit import Report, Summary
from lastword.audit.answer import Answer, verdict_of
from lastword.audit.chance import chance_of
from lastword.audit.summary import MOST_GROUPS
from tests.audit import logs, weeks
from tests.audit.logs import chat


@pytest.fixture
def of_week(tmp_path):
    return lambda *args, **options: lastword.audit.run(
        weeks.write(tmp_path / "journal.jsonl", weeks.week(*args, **options))
    )


# The fault, the kind that names it, its label, words of its evidence, and what may come with it.
PLANTED = [
    (weeks.small_cap, "cap_too_small", "summaries", "500 tokens", ()),
    (weeks.growing_answers, "rising_length", "chat", "Since 2027-01-0", ("cap_too_small",)),
    (weeks.reasoning, "reasoning_budget", "extraction", "1,024", ()),
    (weeks.full_window, "context_window", "summaries", "32,768", ()),
    (weeks.loops, "repetition_loop", "chat", "repeated", ()),
    (weeks.stop_string, "stop_sequence", "extraction", "stop string", ()),
    (weeks.whitespace_stop, "whitespace_stop", "summaries", "whitespace", ()),
    (weeks.filter_on_wednesday, "content_filter", "chat", "Worst on 2026-12-30", ()),
    (weeks.refusals, "refusal", "summaries", "cyber", ()),
    (weeks.new_reason, "unknown_reason", "chat", "eos_reached", ()),
    (weeks.total_timeout, "total_timeout", None, "about 30 s", ()),
    (weeks.idle_timeout, "idle_timeout", None, "about 60 s", ("dropped",)),
    (weeks.long_answer_drops, "long_answer_drops", "chat", "characters", ("dropped",)),
    (weeks.random_drops, "dropped", "chat", "connection_lost", ()),
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("fault", "kind", "label", "words", "side"), PLANTED)
def test_a_planted_fault_is_named_and_nothing_else(of_week, seed, fault, kind, label, words, side):
    findings = of_week(seed, fault).findings
    [found] = [f for f in findings if f.kind == kind and label in (None, f.label)]
    assert words in found.evidence and found.fix
    assert sum(found.days.values()) == found.count
    assert {finding.kind for finding in findings} <= {kind, "wasted_tokens", *side}


def test_all_faults_in_one_week(of_week):
    # Under a timeout, answers that grow end in a drop before they reach the cap.
    planted = [row for row in PLANTED if row[0] not in (weeks.random_drops, weeks.growing_answers)]
    findings = of_week(7, *(row[0] for row in planted), calls=12_000).findings
    assert {finding.kind for finding in findings} >= {row[1] for row in planted} | {"wasted_tokens"}


def test_healthy_weeks_have_few_false_findings(of_week):
    sizes = [20, 100, 500, 1500, 4000] * 20
    flagged = [seed for seed, n in enumerate(sizes) if of_week(seed, calls=n).findings]
    assert len(flagged) <= 5


def test_faults_at_just_their_normal_share_are_seldom_found():
    rng = random.Random(1)
    shares = {
        (Finish.LENGTH, None): 0.01,
        (Finish.CONTENT_FILTER, None): 0.005,
        (Finish.ERROR, Cause.OVERLOADED): 0.02,
        (Finish.STOP, None): 0.965,
    }
    verdicts = [verdict_of(ending, ending, "incomplete") for ending in shares]
    flagged = 0
    for _ in range(100):
        summary = Summary()
        for verdict in rng.choices(verdicts, list(shares.values()), k=3000):
            time = logs.NOON + rng.randrange(7) * weeks.DAY
            summary.add(Answer(verdict, None, time, rng.choice("abcde")), "test")
        flagged += bool(Report.of(summary).findings)
    assert flagged <= 5


def kinds(report):
    return [finding.kind for finding in report.findings if finding.kind != "wasted_tokens"]


def test_small_samples(audit):
    assert kinds(audit([chat("length")] + [chat()] * 9)) == []
    assert kinds(audit([chat("length")] * 3 + [chat()] * 7)) == ["cap_too_small"]


def test_errors_that_name_no_model_are_held_against_all_answers(audit):
    expired = {"custom_id": "a", "response": None, "error": {"code": "batch_expired"}}
    whole = [logs.openai_result("a", chat())] * 1000
    assert kinds(audit(whole + [expired] * 10)) == []
    assert kinds(audit(whole + [expired] * 100)) == ["provider_error"]


def test_a_fault_spread_over_many_groups(audit):
    endings = ["length"] + ["stop"] * 9
    [finding, _] = audit([chat(e, model=f"m{n}") for n in range(50) for e in endings]).findings
    assert (finding.kind, finding.model, finding.count) == ("cap_too_small", None, 50)


def test_one_bad_day_is_no_rise(audit):
    def day(number, cut):
        time = logs.NOON + number * weeks.DAY
        return [chat("length", created=time)] * cut + [chat(created=time)] * (300 - cut)

    assert kinds(audit([c for n in range(7) for c in day(n, 60 * (n == 4))])) == ["cap_too_small"]
    assert "rising_length" in kinds(audit([c for n in range(7) for c in day(n, 4 * n)]))


def test_a_full_window_shows_in_many_cuts_without_requests(audit):
    cuts = [chat("length", tokens=n, prompt=8192 - n) for n in range(100, 1000, 50)]
    report = audit(cuts + [chat()] * 100)
    assert (kinds(report), report.findings[0].facts["window"]) == (["context_window"], 8192)


def archive(durations, whole):
    dropped = logs.entry(None, 0, _error="net::ERR_CONNECTION_RESET")
    return [dropped | {"time": 1000 * s} for s in durations] + [
        logs.entry(chat()) | {"time": 1000 * s} for s in whole
    ]


def test_timeouts_in_an_archive(audit):
    rng = random.Random(2)
    usual = [rng.uniform(1, 50) for _ in range(2000)]
    [finding] = audit(archive([60.01, 60.0, 60.2, 60.03, 60.02], usual)).findings
    assert (finding.kind, finding.facts["seconds"]) == ("total_timeout", 60)
    assert finding.facts["upstream"] == "https://llm.example.com"
    assert kinds(audit(archive([60.0, 60.1], usual))) == []
    alike = [rng.gauss(5, 0.03) for _ in range(2000)]
    assert kinds(audit(archive(alike[:15], alike))) == []


def test_the_suggested_cap_allows_for_cut_answers(audit):
    rng = random.Random(4)
    needs = [1 + int(rng.lognormvariate(5.5, 0.7)) for _ in range(6000)]
    truth = sorted(needs)[5940]

    def advice(caps):
        pairs = ((need, rng.choice(caps)) for need in needs)
        records = [chat("length" if n > cap else "stop", tokens=min(n, cap)) for n, cap in pairs]
        return audit(records).groups[0].suggested_cap

    # Four in five of the long answers are cut: the whole ones alone would give about 800.
    mixed = advice([300, 300, 500, 500, 100_000])
    assert not mixed.lower_bound and mixed.tokens == pytest.approx(truth, rel=0.12)
    assert truth <= advice([100_000]).tokens <= 1.04 * truth
    assert str(advice([500])) == "at least 500"


def test_few_answers_give_only_a_lower_bound(audit):
    assert str(audit([chat()] * 20).groups[0].suggested_cap) == "at least 16"
    lucky = [chat()] * 900 + [chat("length", tokens=50)] * 99 + [chat(tokens=60)]
    assert audit(lucky).groups[0].suggested_cap.lower_bound
    assert audit(lucky * 20).groups[0].suggested_cap.lower_bound


def test_endless_models_take_bounded_room(audit):
    report = audit([chat(model=f"m{n}") for n in range(MOST_GROUPS + 500)])
    assert (len(report.groups), report.groups[0].total) == (MOST_GROUPS + 1, 500)


@pytest.mark.parametrize(("hits", "trials"), [(1, 1), (3, 10), (9, 200), (60, 300)])
def test_the_binomial_tail_is_exact(hits, trials):
    rate = Fraction(1, 50)
    terms = (
        math.comb(trials, n) * rate**n * (1 - rate) ** (trials - n) for n in range(hits, trials + 1)
    )
    assert chance_of(hits, trials, 0.02) == pytest.approx(float(sum(terms)), rel=1e-9, abs=0)


def test_a_cap_below_the_usual_one_is_not_given_as_the_whole_fix(audit):
    def asked(cap, reason, tokens):
        return {"request": {"max_tokens": cap}, "response": chat(reason, tokens=tokens)}

    [finding, *_] = audit([asked(4096, "stop", 60)] * 300 + [asked(16, "length", 16)] * 40).findings
    assert "A cap of 60 tokens" in finding.fix and "The usual cap is 4,096 already" in finding.fix
