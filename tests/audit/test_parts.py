import gzip
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import lastword
from lastword.audit import Report, runner, summarize, summary
from tests.audit import logs, weeks
from tests.support import needs


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "PART_SIZE", 100_000)
    records = weeks.week(1, weeks.small_cap, weeks.idle_timeout, calls=2000)
    lines = weeks.write(tmp_path / "journal.jsonl", records).read_bytes().splitlines(keepends=True)
    lines[1500:1500] = [b"\n", b"torn\n"]
    (tmp_path / "journal.jsonl").write_bytes(b"".join(lines))
    (tmp_path / "old.gz").write_bytes(gzip.compress(b"".join(lines[:200])))
    (tmp_path / "browser.har").write_bytes(logs.natural("har") * 100)
    return tmp_path


def check(folder, executor):
    alone = lastword.audit.run(folder, redo=True)
    assert alone.unreadable_places[0]["line"] == 1502 and len(alone.findings) >= 3
    progress = []
    together = lastword.audit.run(
        folder, executor=executor, redo=True, progress=lambda *told: progress.append(told)
    )
    assert (together.as_dict(), together.redo) == (alone.as_dict(), alone.redo)
    size = sum(path.stat().st_size for path in folder.iterdir())
    assert len(progress) > 10 and progress[-1] == (size, size)


def test_a_process_pool(folder):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        check(folder, pool)


@pytest.mark.skipif(sys.platform != "linux" or runner.cores() < 2, reason="needs Linux and 2 cores")
def test_every_core_by_default_in_a_script_with_no_main_guard(folder):
    program = (
        "import os, sys, lastword.audit as audit; audit.runner.PART_SIZE = 100_000;"
        "forks = []; os.register_at_fork(after_in_parent=lambda: forks.append(1));"
        "shared, alone = audit.run(sys.argv[1]), audit.run(sys.argv[1], jobs=1);"
        "print(shared.as_dict() == alone.as_dict(), len(forks) > 1)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, folder]) == b"True True\n"


def test_a_dask_cluster(folder, tmp_path_factory):
    distributed = needs.package("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        check(folder, client.get_executor(pure=False))


def test_parts_of_any_size_cover_each_line_once(tmp_path, monkeypatch):
    line = logs.lines([logs.chat()])
    (path := tmp_path / "log").write_bytes(line * 3 + b"torn\n" + line + line[:-1])
    with ThreadPoolExecutor(1) as pool:
        for size in (7, len(line) - 1, len(line), len(line) + 1, 2 * len(line)):
            monkeypatch.setattr(runner, "PART_SIZE", size)
            report = lastword.audit.run(path, executor=pool)
            assert (report.total, [p["line"] for p in report.unreadable_places]) == (5, [4])


def test_summaries_add_up_in_any_order(folder, monkeypatch):
    monkeypatch.setattr(summary, "MOST_DROPS", 10)
    a, b, c = (pickle.loads(pickle.dumps(summarize(path))) for path in folder.iterdir())
    expected = lastword.audit.run(folder).as_dict()
    assert Report.of(a + b + c).as_dict() == Report.of(c + (b + a)).as_dict() == expected
