from django.apps import AppConfig
from django.urls import converters, register_converter


class AnyText(converters.PathConverter):
    """A request's id may hold anything, a newline included."""

    regex = r"[\s\S]+"


class WebConfig(AppConfig):
    name = "tokentriage_admin.web"

    def ready(self) -> None:
        register_converter(AnyText, "any")
