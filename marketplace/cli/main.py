"""The `plaza` command. Each subcommand is imported only when it runs, which keeps startup fast."""

import os
from collections.abc import Iterator, Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

from marketplace.cli import commands
from marketplace.client.command_names import CLIENT_COMMANDS
from registry.text import escape_for_terminal


class LazyCommands(Mapping[str, click.Command]):
    """Maps each module of `marketplace.cli.commands` to its `command` attribute."""

    def __init__(self) -> None:
        self._modules = {name.rstrip("_").replace("_", "-"): name for _, name, _ in iter_modules(commands.__path__)}

    def __getitem__(self, name: str) -> click.Command:
        return import_module(f"{commands.__name__}.{self._modules[name]}").command

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __len__(self) -> int:
        return len(self._modules)


class PlazaGroup(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        operator_commands = sorted(self.commands.keys() - CLIENT_COMMANDS)
        for heading, names in ("Commands", CLIENT_COMMANDS), ("Site operator commands", operator_commands):
            if names:
                with formatter.section(heading):
                    formatter.write_dl([(name, self.commands[name].get_short_help_str(200)) for name in names])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _reject_conflicting_options(command, arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError, EOFError):
            raise
        except Exception as error:
            if os.environ.get("PLAZA_TRACEBACK"):
                raise
            message = escape_for_terminal(f"{type(error).__name__}: {error}")
            raise click.ClickException(f"{message}\nSet PLAZA_TRACEBACK=1 to see the traceback.") from error


def _reject_conflicting_options(command: click.Command, arguments: list[str]) -> None:
    """Click keeps the last value of a repeated option, so `arguments` are first parsed with every option repeatable."""
    options = [option for option in command.params if isinstance(option, click.Option)]
    collectors = [
        click.Option([f"option_{index}_{side}", *names], is_flag=option.is_flag, multiple=not option.is_flag)
        for index, option in enumerate(options)
        for side, names in enumerate((option.opts, option.secondary_opts))
        if names
    ]
    parser = click.Command(None, params=[*collectors], context_settings=command.context_settings)
    values = parser.make_context(None, list(arguments), resilient_parsing=True, ignore_unknown_options=True).params
    for index, option in enumerate(options):
        name, value = max(option.opts, key=len), values.get(f"option_{index}_0")
        if value and values.get(f"option_{index}_1"):
            raise click.UsageError(f"{name} and {option.secondary_opts[0]} cannot be combined.")
        # A later duration overrides a wrapper's default, and no data is lost.
        is_single = not option.multiple and not isinstance(option.type, click.FloatRange)
        if is_single and isinstance(value, tuple) and len(set(value)) > 1:
            raise click.UsageError(f"{name} was given more than once, with different values.")


def _print_version(ctx: click.Context, option: click.Parameter, is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        click.echo(f"plaza {version('mcp-plaza' if 'serve' in main.commands else 'mcp-plaza-cli')}")
        ctx.exit()


@click.group(cls=PlazaGroup, commands=LazyCommands(), context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version", is_flag=True, is_eager=True, expose_value=False, callback=_print_version, help="Show the version."
)
def main() -> None:
    """Find, install and publish MCP servers with a Plaza site.

    A host is an application that uses MCP servers, such as Claude Code or Cursor. A profile is your list of servers on
    a Plaza site. Run `plaza COMMAND --help` for details.

    \b
    Examples:
      plaza login https://plaza.example
      plaza search "read pdf files"
      plaza add io.github.microsoft/playwright-mcp && plaza sync
    """
