from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("moderation", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="ban",
            name="message",
            field=models.CharField(default="", max_length=500, verbose_name="What its owners and users are told"),
        ),
        migrations.AlterField(
            model_name="ban",
            name="reason",
            field=models.CharField(
                blank=True, help_text="Only moderators see it.", max_length=500, verbose_name="reason"
            ),
        ),
    ]
