from django.db import migrations, models

import preview.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="SavedPreview",
            fields=[
                (
                    "id",
                    models.CharField(default=preview.models.new_id, max_length=12, primary_key=True, serialize=False),
                ),
                ("title", models.CharField(max_length=120)),
                ("author", models.CharField(max_length=200)),
                ("owner", models.CharField(max_length=40)),
                ("created", models.DateTimeField(auto_now_add=True, db_index=True)),
                ("draft", models.TextField()),
                ("rev", models.CharField(max_length=7)),
                ("result_json", models.TextField()),
                ("breakdowns_json", models.TextField()),
            ],
            options={
                "ordering": ("-created",),
            },
        ),
    ]
