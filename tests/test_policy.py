import pickle

import pytest

import lastword
from lastword import Policy


@pytest.mark.parametrize(
    "fields",
    [
        {"on_length": "retry"},
        {"on_incomplete": "ignore"},
        {"delivery": None},
        {"accept": {"max_tokens"}},
        {"accept": None},
        {"reasons": {"eos": "whole"}},
        {"max_requests": 0},
        {"max_requests": True},
        {"max_pauses": -1},
        {"max_repair_tokens": 1.5},
        {"max_wait": float("nan")},
        {"idle_timeout": 0},
        {"abort_loops": "yes"},
        {"shrink": "half"},
        {"label": 7},
    ],
)
def test_a_wrong_value_is_refused_by_name(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Policy(**fields)
    with pytest.raises(ValueError, match=next(iter(fields))), lastword.options(**fields):
        pass


def test_a_wrong_field_is_refused_by_name():
    with pytest.raises(TypeError, match="max_retries"):
        Policy().replace(max_retries=2)


def test_accept_takes_one_name_or_several():
    assert Policy(accept="length").accept == Policy(accept=["length"]).accept == {"length"}


def test_a_policy_pickles():
    policy = Policy.observe(label="titles")
    assert pickle.loads(pickle.dumps(policy)) == policy
