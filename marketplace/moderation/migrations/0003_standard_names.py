from django.db import migrations, models

REASONS = {"malicious": "Malicious or unsafe", "impersonation": "Impersonation", "spam": "Spam"}
REASONS |= {"illegal": "Illegal or abusive content", "other": "Other"}


class Migration(migrations.Migration):
    dependencies = [("moderation", "0002_ban_message"), ("publishing", "0003_loan")]  # 0003_loan reads `at`.
    operations = [
        migrations.RenameField("auditentry", "at", "created_at"),
        migrations.AlterField("ban", "message", models.CharField("Message to owners and users", max_length=500, default="")),
        migrations.AlterField("report", "reason", models.CharField("reason", max_length=15, choices=REASONS)),
    ]
