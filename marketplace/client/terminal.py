"""Terminal input and output. Messages may quote a site or a publisher, so they are escaped."""

import sys

import click

from registry.text import escape_for_terminal


def print_notice(message: str) -> None:
    click.echo(escape_for_terminal(message), err=True)


def prompt_yes_no(question: str) -> bool:
    return click.confirm(escape_for_terminal(question), default=False, err=True)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
