"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

from typing import Any

import click

from turnfold.cli.serve import serve
from turnfold.errors import TurnfoldError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TurnfoldError as fault:
            raise click.ClickException(str(fault)) from fault


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="turnfold")
def main() -> None:
    """Keep an agent's history within the model's context window, from outside the agent.

    \b
    Examples:
      turnfold demo
      turnfold serve --upstream https://api.openai.com/v1
      turnfold run -- codex exec "fix the failing test"
    """


main.add_command(serve)
