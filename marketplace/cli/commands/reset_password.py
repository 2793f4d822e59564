import click

from marketplace.cli.options import json_option
from marketplace.cli.output import print_result
from marketplace.runtime.bootstrap import initialize_site


@click.command("reset-password")
@click.argument("username")
@json_option
def command(username: str, as_json: bool) -> None:
    """Print a password reset link for USERNAME.

    The link works once and expires after three days. It uses PLAZA_PUBLIC_URL, or 127.0.0.1:8000 by default.

    \b
    Examples:
      plaza reset-password ada
      plaza reset-password ada --json
    """
    initialize_site()
    from django.conf import settings

    from marketplace.accounts.models import User
    from marketplace.accounts.services.users import build_reset_path

    user = User.objects.filter(username=username.lower(), is_active=True).first()
    if user is None:
        raise click.ClickException(f"No active user has the username {username!r}.")
    url = settings.SITE_URL + build_reset_path(user)
    print_result(as_json, {"username": user.username, "url": url}, url)
