"""Settings come from the environment; docs/settings.md lists them."""

import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path

from marketplace.settings import data_directory
from marketplace.settings.environment import Environment
from registry.protocol.http.ip_allowlist import IpAllowlist

env = Environment()

# Idle BLAS threads busy-wait, and the search matrices are too small to benefit from them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has templates, static files and docs inside the package; a checkout has them beside it.
ASSETS_DIRECTORY = PACKAGE_DIRECTORY if (PACKAGE_DIRECTORY / "templates").is_dir() else PACKAGE_DIRECTORY.parent

PLAZA_DATA_DIR = data_directory.ensure_directory(
    Path(env.str("PLAZA_DATA_DIR", "") or user_data_path("plaza-site")).expanduser()
)
PLAZA_ALLOWED_NETWORKS = env.str("PLAZA_ALLOWED_NETWORKS", "public")
PLAZA_CHECK_INTERVAL = env.get_positive_number("PLAZA_CHECK_INTERVAL", 300)
PLAZA_HOST_RATE = env.get_positive_number("PLAZA_HOST_RATE", 2)
PLAZA_PROBE_TIMEOUT = env.get_positive_number("PLAZA_PROBE_TIMEOUT", 30)
PLAZA_SANDBOX = env.str("PLAZA_SANDBOX", "approved").lower()
PLAZA_DNS_SERVER = env.str("PLAZA_DNS_SERVER", "")
PLAZA_EMBEDDING_MODEL = os.environ.get("PLAZA_EMBEDDING_MODEL", "Xenova/all-MiniLM-L6-v2")
REDIS_URL = env.str("REDIS_URL", "")
if PLAZA_SANDBOX not in ("off", "approved", "all"):
    raise ImproperlyConfigured(f"PLAZA_SANDBOX must be off, approved or all, not {PLAZA_SANDBOX!r}")
IpAllowlist.parse(PLAZA_ALLOWED_NETWORKS)  # An invalid value fails at start-up instead of in every probe.

DEBUG = env.bool("PLAZA_DEBUG", False)
IS_SECRET_KEY_SET = bool(env.str("PLAZA_SECRET_KEY", ""))
SECRET_KEY = env.str("PLAZA_SECRET_KEY", "") or data_directory.get_or_create_secret_key(PLAZA_DATA_DIR)

# `plaza serve` sets PLAZA_LOCAL_URL for its children: the address that it listens on.
PLAZA_LOCAL_URL = env.str("PLAZA_LOCAL_URL", "http://127.0.0.1:8000")
PLAZA_PUBLIC_URL = env.str("PLAZA_PUBLIC_URL", "").rstrip("/")
SITE_URL = PLAZA_PUBLIC_URL or PLAZA_LOCAL_URL
_site_url = urlsplit(SITE_URL)
if _site_url.scheme not in ("http", "https") or not _site_url.hostname or _site_url.path:
    raise ImproperlyConfigured("PLAZA_PUBLIC_URL must be a scheme and a host, such as https://plaza.example.com")

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
for _host in (_site_url.hostname, urlsplit(PLAZA_LOCAL_URL).hostname or ""):
    ALLOWED_HOSTS.append(f"[{_host}]" if ":" in _host else _host)
CSRF_TRUSTED_ORIGINS = [SITE_URL]
if _site_url.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # HSTS for subdomains and browser preload lists would affect hostnames that do not serve Plaza.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

_database_url = env.str("DATABASE_URL", "")
if _database_url and urlsplit(_database_url).scheme not in ("postgres", "postgresql", "sqlite"):
    raise ImproperlyConfigured("DATABASE_URL must begin with postgres:// or sqlite://")
_database: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": PLAZA_DATA_DIR / "plaza.sqlite3"}
if _database_url:
    _database = env.db_url_config(_database_url)
if "sqlite" in _database.get("ENGINE", ""):
    # A deferred transaction fails if it starts to write while another is writing; an immediate one waits.
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA journal_size_limit=67108864;",
    }
else:
    # By default, both ends wait for hours on an unresponsive connection. Options in DATABASE_URL take precedence.
    _database["OPTIONS"] = {
        "connect_timeout": 10,
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "tcp_user_timeout": 30_000,
        # A client that is disconnected during a write would hold the change log's lock and block every other writer.
        "options": "-c idle_in_transaction_session_timeout=30s -c tcp_keepalives_idle=10 -c tcp_user_timeout=30s",
    } | _database.get("OPTIONS", {})
DATABASES = {"default": _database | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "marketplace.accounts",
    "marketplace.alerts",
    "marketplace.core",
    "marketplace.mcp_server",
    "marketplace.moderation",
    "marketplace.operations",
    "marketplace.profiles",
    "marketplace.publishing",
    "marketplace.registry_api",
    "marketplace.sandbox_admin",
    "marketplace.servers",
    "registry.catalog",
    "registry.mirror",
    "registry.monitor",
    "registry.scheduler",
    "registry.search",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.sitemaps",
    "django.contrib.staticfiles",
    "django_cotton",
    "django_htmx",
    "drf_spectacular",
    "rest_framework",
]
MIDDLEWARE = [
    "marketplace.operations.middleware.measure_request_duration",
    "marketplace.operations.middleware.apply_public_url",
    "django.middleware.security.SecurityMiddleware",
    "marketplace.registry_api.middleware.allow_any_origin",
    "django.middleware.gzip.GZipMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.http.ConditionalGetMiddleware",
    # After ConditionalGetMiddleware, whose 304 responses copy the header, and before all that set cookies.
    "marketplace.operations.middleware.set_cache_control",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "marketplace.operations.middleware.limit_body_size",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "marketplace.accounts.middleware.AccessMiddleware",
    "marketplace.operations.middleware.DatabaseOutageMiddleware",
]
ROOT_URLCONF = "marketplace.urls"
WSGI_APPLICATION = "marketplace.wsgi.application"

TEMPLATES: list[dict[str, Any]] = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIRECTORY / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS_DIRECTORY / "static"]
WHITENOISE_USE_FINDERS = True

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
        "object-src": ["'none'"],
    }
}

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
LOCALE_PATHS = [PACKAGE_DIRECTORY / "locale"]
TIME_ZONE = "UTC"

globals().update(env.email_url_config(env.str("EMAIL_URL", "") or "dummymail://"))
EMAIL_TIMEOUT = 30
DEFAULT_FROM_EMAIL = env.str("PLAZA_EMAIL_FROM", f"Plaza <plaza@{_site_url.hostname}>")

REST_FRAMEWORK: dict[str, Any] = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PARSER_CLASSES": ["marketplace.core.api.renderers.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["marketplace.core.api.renderers.JsonRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "marketplace.core.api.renderers.SingleFormatNegotiation",
    "DEFAULT_SCHEMA_CLASS": "marketplace.core.api.schema.OperationSchema",
    "EXCEPTION_HANDLER": "marketplace.core.api.exceptions.handle_api_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Plaza",
    "DESCRIPTION": "The catalog of MCP servers, their probe results, and users' profiles.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "PREPROCESSING_HOOKS": ["marketplace.operations.openapi.select_v1_endpoints"],
}

_log_format = env.str("PLAZA_LOG_FORMAT", "").lower() or ("text" if sys.stderr.isatty() else "json")
if _log_format not in ("text", "json"):
    raise ImproperlyConfigured("PLAZA_LOG_FORMAT must be text or json")
LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"lines": {"()": f"marketplace.operations.log_formatters.{_log_format.title()}Formatter"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "lines"}},
    "root": {"handlers": ["console"], "level": env.str("PLAZA_LOG_LEVEL", "warning").upper()},
    "loggers": {"django": {"handlers": [], "level": "WARNING"}, "django.request": {"level": "ERROR"}},
}
