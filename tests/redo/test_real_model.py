import pytest

from tests.redo.real_batch import real_batch
from tests.support.model_servers import llama_cpp  # noqa: F401

pytestmark = [pytest.mark.real_model, pytest.mark.slow]


def test_a_real_models_batch_is_whole_after_two_rounds(llama_cpp, tmp_path):  # noqa: F811
    job, uncut, *_ = real_batch(tmp_path, llama_cpp.url, 9)
    because = job.redo()["next_because"]
    assert because["missing"] == 2 and because["cut"] >= 1
    job.upload(job.next)
    assert job.redo()["complete"]
    assert job.texts == uncut
