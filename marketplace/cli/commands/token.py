from datetime import timedelta

import click

from marketplace.cli.options import json_option
from marketplace.cli.output import print_result
from marketplace.runtime.bootstrap import initialize_site

SCOPES = ("read", "sync", "publish")


@click.command("token")
@click.argument("username")
@click.option("--scope", "scopes", multiple=True, type=click.Choice(SCOPES), help="Grant only this scope. Repeatable.")
@click.option("--days", type=click.IntRange(1, 3650), default=365, show_default=True, help="Days until it expires.")
@json_option
def command(username: str, scopes: tuple[str, ...], days: int, as_json: bool) -> None:
    """Create a token for USERNAME, and the user if necessary.

    \b
    Examples:
      plaza token ada
      PLAZA_TOKEN=$(plaza token ci --scope publish --days 30) plaza publish
    """
    initialize_site()
    from django.core.exceptions import ValidationError

    from marketplace.accounts.models import Scope
    from marketplace.accounts.services import tokens
    from marketplace.accounts.services.users import get_or_create_user

    try:
        user = get_or_create_user(username)
    except ValidationError as error:
        raise click.ClickException(" ".join(error.messages)) from None
    token, secret = tokens.create_token(user, "plaza token", scopes or Scope.values, timedelta(days=days))
    expires_at = token.expires_at and token.expires_at.isoformat()
    data = {"token": secret, "username": user.username, "scopes": token.scopes, "expires_at": expires_at}
    print_result(as_json, data, secret)
