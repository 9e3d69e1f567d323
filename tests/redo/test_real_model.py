import pytest

from tests.redo.batches import read, write
from tests.redo.real_batch import real_batch
from tests.support.model_servers import llama_cpp  # noqa: F401

pytestmark = [pytest.mark.real_model, pytest.mark.slow]


def test_a_real_models_batch_is_whole_after_two_rounds(llama_cpp, tmp_path):  # noqa: F811
    job = real_batch(tmp_path, llama_cpp.url, size=6, cap=24)
    because = job.redo()["next_because"]
    assert because["missing"] == 2 and because["cut"] >= 1
    # A missing request is sent again as it was, so it may be cut, and take the second round.
    assert job.finish()["complete"] and len(job.results) <= 3
    ample = [line | {"body": line["body"] | {"max_tokens": 200}} for line in read(job.input)]
    job.upload(write(tmp_path / "ample.jsonl", ample))
    assert job.texts == dict(map(job.format.read, read(job.results[-1])))
