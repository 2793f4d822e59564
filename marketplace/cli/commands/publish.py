import json
from typing import IO

import click

from marketplace.cli.options import json_option
from marketplace.client.credentials import create_site_client
from marketplace.client.exceptions import ClientError
from marketplace.client.state_directory import StateDirectory
from marketplace.client.terminal import print_notice
from registry.text import escape_for_terminal


@click.command("publish")
@click.argument("file", type=click.File("rb"), default="server.json")
@click.option("--dry-run", is_flag=True, help="Validate the document on the site without publishing it.")
@json_option
def command(file: IO[bytes], dry_run: bool, as_json: bool) -> None:
    """Publish a server.json as a new release.

    The token must have the publish scope. Publishing an identical release again succeeds and changes nothing.

    \b
    Examples:
      plaza publish
      plaza publish dist/server.json --dry-run
      generate-manifest | plaza publish -
    """
    from marketplace.client.publishing import publish_document, read_document

    document = read_document(file)
    site = create_site_client(StateDirectory.from_option(), require_token=not dry_run)
    result = publish_document(site, document, dry_run)
    if as_json:
        click.echo(json.dumps(result))
    else:
        for issue in result["issues"]:
            print_notice(": ".join(filter(None, (issue["severity"], issue["path"], issue["message"]))))
    if not result["valid"]:
        is_rejected = any(issue["reference"] == "refused" for issue in result["issues"])
        raise ClientError(f"{file.name} {'was rejected' if is_rejected else 'is not valid'}. Nothing was published.")
    if not as_json:
        release = f"{document['name']} {document['version']}"
        message = f"{release} is already published" if result.get("alreadyPublished") else f"Published {release}"
        click.echo(escape_for_terminal(f"{release} is valid." if dry_run else f"{message}: {result['url']}"))
