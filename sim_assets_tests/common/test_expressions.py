import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from sim_assets.common import expressions
from sim_assets.common.expressions import ExpressionFailed, ExpressionRanAway, evaluate
from sim_assets_tests.conftest import CHECKOUT, INTERRUPTIBLE
from sim_assets_tests.factories import write_demos
from sim_assets_tests.qa.pictures import capture, scene


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(expressions, "MAX_CPU_S", 0.3)


def test_threads_each_get_their_own_answer():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(evaluate, [". * 2"] * 200, range(200))) == [[2 * number] for number in range(200)]
    assert evaluate(".[]", ["é\n", None]) == ["é\n", None]


def test_forked_daemons_such_as_celerys_each_get_their_own_answer():
    """In a new interpreter, since one that has decoded video on threads may hang as it forks."""
    script = """
import multiprocessing
from sim_assets.common.expressions import evaluate
assert evaluate(".", 1) == [1]
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.starmap(evaluate, [(". + 1", n) for n in range(200)]) == [[n + 1] for n in range(200)]
assert evaluate(".", 2) == [2]
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=CHECKOUT, timeout=120).returncode == 0


@pytest.mark.parametrize("expression", ["[repeat(1)]", '"x" * 2000000000', "def f: 1 + f; f"])
def test_memory_is_limited(expression, monkeypatch, capfd):
    monkeypatch.setattr(expressions, "MAX_MEMORY_BYTES", 64 << 20)
    monkeypatch.setattr(expressions, "MAX_CPU_S", 60)
    with pytest.raises(ExpressionRanAway, match="limit of 64 MiB"):
        evaluate(expression, None)
    assert evaluate(".", 1) == [1] and not capfd.readouterr().err


def test_a_result_that_is_too_deep_is_the_expressions_fault():
    with pytest.raises(ExpressionFailed, match="nested too deeply"):
        evaluate("reduce range(2000) as $n (0; [.])", None)


def test_a_runaway_rule_costs_one_wait_for_all_episodes(cli, impatient, monkeypatch):
    write_demos("in/a.hdf5", dict.fromkeys(range(4), (3, True)))
    exchange = expressions._Child.exchange
    judged = []

    def counting(child, request, document):
        if document != "null":
            judged.append(document)
        return exchange(child, request, document)

    monkeypatch.setattr(expressions._Child, "exchange", counting)
    result = cli("export", "in", "out", "--accepted-datagen", "--accept", "until(false; .)")
    assert result.code == 2 and "did not finish within the limit of 0.3 s" in result.err
    assert len(judged) == 1


@pytest.mark.parametrize(("rule", "cause"), [("last(repeat(1))", "was stopped"), (".seed", "one true or false")])
def test_run_refuses_a_broken_rule_before_it_is_stored(cli, impatient, rule, cause):
    write_demos("in/a.hdf5", {0: (3, True)})
    result = cli("run", "in", "--home", "home", "--accept", rule)
    assert result.code == 2 and cause in result.err
    assert not Path("home/sim_assets.yaml").exists()


def test_a_runaway_selection_of_frames_is_refused(cli, impatient):
    capture(Path("golden"), {0: scene()})
    capture(Path("new"), {0: scene()})
    assert cli("qa", "new", "--golden", "golden", "--report-path", "r.json").code == 0
    result = cli("diff-gifs", "new", "golden", "r.json", "--select", "repeat(0)")
    assert result.code == 2 and "was stopped" in result.err


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_spinning_expression_dies_with_its_parent(ending):
    script = (
        "from sim_assets.common import expressions; expressions.MAX_CPU_S = 100;"
        "print(expressions.evaluate('.', 1), flush=True); expressions.evaluate('until(false; .)', 1)"
    )
    command = [*INTERRUPTIBLE, sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=CHECKOUT) as parent:
        parent.stdout.readline()
        (child,) = psutil.Process(parent.pid).children()
        spent = child.cpu_times().user
        while child.cpu_times().user < spent + 0.05:
            time.sleep(0.01)
        parent.send_signal(ending)
    assert parent.returncode == -ending
    for _ in range(1000):
        if not is_alive(child):
            break
        time.sleep(0.01)
    assert not is_alive(child)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
