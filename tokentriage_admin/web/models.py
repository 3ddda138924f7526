"""Users, API tokens and the secret key."""

import hashlib
import secrets

from django.contrib.auth.models import AbstractUser
from django.db import models


class Role(models.IntegerChoices):
    VIEWER = 1, "viewer"
    OPERATOR = 2, "operator"
    ADMIN = 3, "admin"


class User(AbstractUser):
    role = models.PositiveSmallIntegerField(choices=Role.choices, default=Role.VIEWER)


class Token(models.Model):
    """Only a hash is stored. The secret is random and long, so a fast hash is enough."""

    name = models.CharField(max_length=80)
    role = models.PositiveSmallIntegerField(choices=Role.choices, default=Role.OPERATOR)
    digest = models.CharField(max_length=64, unique=True)
    maker = models.ForeignKey(User, on_delete=models.PROTECT)
    created = models.DateTimeField(auto_now_add=True)
    revoked = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def digest_of(secret: str) -> str:
        return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

    def issue(self) -> str:
        secret = f"tta_{secrets.token_urlsafe(32)}"
        self.digest = self.digest_of(secret)
        self.save()
        return secret


class SecretKey(models.Model):
    """One row. It is in the database so that every worker and machine signs with the same key."""

    value = models.CharField(max_length=100)

    def __str__(self) -> str:
        return "secret key"
