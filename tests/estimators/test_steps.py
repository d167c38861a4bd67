import os
import signal
import subprocess
import sys
import threading

import pytest

from gputex.estimators.steps import stage, steps, watched
from tests.textures import class_folders

# The real command, with a solver that signals the process and never returns.
STUCK = """
import os, signal, sys, threading
from gputex.cli import main
from sklearn.svm import SVC
signal.signal(signal.SIGINT, signal.default_int_handler)
number = int(sys.argv.pop(1))
SVC.fit = lambda *_: (os.kill(os.getpid(), number), threading.Event().wait())
main()
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_does_not_wait_for_the_solver(tmp_path, random, stop):
    args = [str(int(stop)), "train", class_folders(tmp_path / "in", random), "-o", tmp_path / "model"]
    done = subprocess.run([sys.executable, "-c", STUCK, *args], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (128 + stop, "Stopped.")
    assert not (tmp_path / "model").exists()


def test_steps_keep_their_order_and_report_only_the_outermost():
    reports = []

    def fit():
        with stage("squares"):
            return list(steps(lambda k: sum(steps(abs, [k] * k)), range(4)))

    for threads in (1, 3):
        assert watched(fit, threads, lambda *report: reports.append(report)) == [0, 1, 4, 9]
    assert reports == [("squares", done, 4) for done in range(5)] * 2


def test_an_interrupted_fit_takes_no_further_step():
    taken = []
    heard = threading.Event()
    ended = threading.Event()

    def interrupt(k):
        taken.append(k)
        os.kill(os.getpid(), signal.SIGUSR1)
        heard.wait()

    def fit():
        try:
            list(steps(interrupt, range(5)))
        finally:
            ended.set()

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        watched(fit, 1, None)
    signal.signal(signal.SIGUSR1, previous)
    heard.set()
    assert ended.wait(60)
    assert taken == [0]
