import click

from marketplace.runtime.bootstrap import initialize_site, setup_django

# These manage migrations themselves, or need no database.
COMMANDS_WITHOUT_MIGRATION = {"check", "help", "makemigrations", "migrate", "showmigrations", "sqlmigrate"}


@click.command("manage", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Run a Django management command.

    \b
    Examples:
      plaza manage help
      plaza manage check --deploy
      plaza manage changepassword ada
    """
    from django.core.management import execute_from_command_line

    if arguments and arguments[0] not in COMMANDS_WITHOUT_MIGRATION:
        initialize_site()
    else:
        setup_django()
    execute_from_command_line(["plaza manage", *arguments])
