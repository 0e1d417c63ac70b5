"""Configuration, tuning and the command line."""

import concurrent.futures
import json
import subprocess
import sys

import numpy as np
import pytest

import opsel

PROBLEM = "matmul a=f32:8x32 b=f32:32x16"
A, B = np.ones((8, 32), np.float32), np.ones((32, 16), np.float32)


@pytest.fixture(autouse=True)
def restored_settings():
    previous = opsel.configure()
    yield
    opsel.configure(**previous)


def test_each_listed_algorithm_runs_or_says_why_not():
    algorithms = opsel.algorithms(PROBLEM)
    assert sum(each.picked for each in algorithms) == 1
    assert {each.available for each in algorithms} == {True, False}
    for each in algorithms:
        if each.available:
            assert (opsel.matmul(A, B, algo=each.choice) == 32).all()
        else:
            with pytest.raises(opsel.UnavailableError) as refusal:
                opsel.matmul(A, B, algo=each.name)
            assert each.refusal in str(refusal.value)


def test_settings_accumulate_and_bad_ones_change_nothing():
    opsel.configure(threads=3)
    opsel.configure(max_isa="baseline")
    bad = [{"threads": 0}, {"strategy": "best"}, {"max_isa": "mmx"}, {"workspace_limit": -1}]
    bad.append({"cache": "a\0b"})
    for settings in bad:
        with pytest.raises(ValueError, match="must be|mmx"):
            opsel.configure(**settings)
    with pytest.raises(TypeError, match="unknown setting thread"):
        opsel.configure(thread=1)
    assert opsel.configure()["threads"] == 3
    assert (opsel.info()["threads"], opsel.info()["isa"]) == ("3", "baseline")


def test_limits_bind_the_choice():
    opsel.configure(workspace_limit=0, deterministic=True)
    available = [each for each in opsel.algorithms(PROBLEM) if each.available]
    assert available and all(a.workspace == 0 and "deterministic" in a.traits for a in available)


def test_profiled_calls_reach_the_cache_when_saved(tmp_path):
    cache = tmp_path / "tuned.opsel"
    opsel.configure(strategy="profile", cache="")
    opsel.matmul(A, B)
    opsel.configure(strategy="cached")
    opsel.save_cache(cache)
    with pytest.raises(OSError, match="tuned.opsel"):
        opsel.save_cache(cache / "beneath a file")
    opsel.configure(cache=tmp_path / "other.opsel")
    assert not any(each.seconds for each in opsel.algorithms(PROBLEM))
    opsel.configure(cache=cache)
    assert next(each for each in opsel.algorithms(PROBLEM) if each.picked).seconds > 0


def test_calls_are_recorded_by_exit(tmp_path):
    workload = tmp_path / "workload.txt"
    script = (
        "import sys, numpy, opsel; opsel.configure(record=sys.argv[1]); opsel.sum(numpy.ones(5))"
    )
    subprocess.run([sys.executable, "-c", script, workload], check=True)
    assert "sum x=f64:5" in workload.read_text()


def test_calls_survive_another_thread_configuring():
    def work(number):
        if number % 10 == 0:
            opsel.configure(threads=1 + number % 3)
        return opsel.matmul(np.ones((64 + number, 32), np.float32), B).sum()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(200))) == [(64 + n) * 512 for n in range(200)]


def test_command_line():
    command = [sys.executable, "-m", "opsel", "info", "--json"]
    assert opsel.info()["model"] in json.dumps(json.loads(subprocess.check_output(command)))


def test_public_names_are_documented():
    assert [name for name in opsel.__all__ if not getattr(opsel, name).__doc__] == []
