"""``gputex doctor``."""

from gputex.cli.messages import finish
from gputex.reports import text


def command() -> None:
    """List the backends, say why any cannot run, and check the others."""
    from gputex.backends.registry import resolve
    from gputex.jobs.doctor import doctor
    from gputex.models.svm.settings import cuml_problem

    findings = doctor()
    rows = [(f.backend, "ok" if f.right else "WRONG" if f.usable else "unusable", f.detail) for f in findings]
    print(text.table(["backend", "state", "detail"], rows, left=3))
    print(f"\nauto takes {resolve()}.\n{text.printable(cuml_problem() or 'cuML is installed')}.")
    finish([(f.backend, f.detail) for f in findings if f.usable and not f.right])
