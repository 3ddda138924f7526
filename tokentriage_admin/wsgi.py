"""The WSGI application. Loading it does everything that a first run needs."""

import os

from django.core.wsgi import get_wsgi_application
from django.utils.module_loading import import_string

from tokentriage_admin.web.crowds import TakingTurns

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tokentriage_admin.settings")

application = TakingTurns(get_wsgi_application())
# Models can be imported only once Django is set up.
import_string("tokentriage_admin.web.accounts.startup.prepare_to_serve")()
