"""Arguments in, messages out. Heavy modules are imported inside the commands, so that help is instant."""

from .commands import app


def main() -> None:
    app(prog_name="gputex")
