import lastword
from lastword import Ending, Finish

ENDING = Ending(Finish.LENGTH)


def chained(error, **links):
    for name, link in links.items():
        setattr(error, f"__{name}__", link)
    return error


def test_it_follows_causes_contexts_and_groups():
    ours = lastword.Truncated(ENDING)
    wrapped = chained(KeyError(), cause=chained(OSError(), context=ours))
    for error in (ours, wrapped, ExceptionGroup("", [ValueError(), wrapped])):
        assert lastword.ending_of(error) is ENDING


def test_the_cause_comes_before_an_error_that_was_being_handled():
    earlier = lastword.Filtered(Ending(Finish.CONTENT_FILTER))
    error = chained(KeyError(), cause=lastword.Truncated(ENDING), context=earlier)
    assert lastword.ending_of(error) is ENDING


def test_any_other_error_has_none_even_in_a_cycle():
    first = KeyError()
    assert lastword.ending_of(chained(first, cause=chained(OSError(), cause=first))) is None
