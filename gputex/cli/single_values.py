"""Refusing a second value for an option that takes one. By default the last would win without a word."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand


class SingleValues(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(given).items():
            if count > 1 and not (parameter.multiple or getattr(parameter, "is_flag", False)):
                ctx.fail(f"{parameter.opts[0]} takes one value, but was given {count} times.")
        return super().parse_args(ctx, args)
