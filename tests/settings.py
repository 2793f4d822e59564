"""The production settings, with a temporary data directory and an IP allowlist of loopback only."""

import atexit
import os
import shutil
import tempfile

_data_directory = tempfile.mkdtemp(prefix="plaza-tests-")
atexit.register(shutil.rmtree, _data_directory, ignore_errors=True)
os.environ |= {"PLAZA_DATA_DIR": _data_directory, "PLAZA_ALLOWED_NETWORKS": "127.0.0.0/8", "PLAZA_EMBEDDING_MODEL": ""}
for _name in ("REDIS_URL", "EMAIL_URL", "PLAZA_PRIVATE", "PLAZA_PUBLIC_URL", "PLAZA_URL", "PLAZA_TOKEN"):
    os.environ.pop(_name, None)
if not os.environ.get("DATABASE_URL", "").startswith("postgres"):
    os.environ.pop("DATABASE_URL", None)

from marketplace.settings import *

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
DATABASES["default"]["CONN_MAX_AGE"] = 0
if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, as in production: threads then wait for each other's writes instead of failing.
    DATABASES["default"]["TEST"] = {"NAME": f"{_data_directory}/test.sqlite3"}
    DATABASES["default"]["OPTIONS"]["init_command"] += "PRAGMA synchronous=OFF;"
