from html import escape

from django.db import migrations
from django.db.models.functions import Length

MAX_HTML_EXPANSION = 6
HTML_LENGTH_ALLOWANCE = 50_000


def replace_oversized_html(apps, schema_editor):
    """Show the source as plain text. The oversized HTML is never loaded."""
    servers = apps.get_model("catalog", "Server").objects
    oversized = servers.alias(html_length=Length("readme_html")).filter(
        html_length__gt=Length("readme") * MAX_HTML_EXPANSION + HTML_LENGTH_ALLOWANCE
    )
    for server_id in list(oversized.values_list("id", flat=True)):
        server = servers.filter(id=server_id)
        source = server.values_list("readme", flat=True).get()
        server.update(readme_html=f"<pre>{escape(source, quote=False)}</pre>")


class Migration(migrations.Migration):
    dependencies = [("catalog", "0006_down_endpoint_count")]

    operations = [migrations.RunPython(replace_oversized_html, migrations.RunPython.noop)]
