"""Users, authentication and site access."""

from marketplace.settings.base import *

PLAZA_PRIVATE = env.bool("PLAZA_PRIVATE", False)
PLAZA_RATE_LIMITS = env.bool("PLAZA_RATE_LIMITS", True)
IS_PROXY_COUNT_SET = bool(env.str("PLAZA_PROXY_COUNT", ""))
PLAZA_PROXY_COUNT = env.int("PLAZA_PROXY_COUNT") if IS_PROXY_COUNT_SET else 0
PLAZA_OIDC_SIGNUP = env.bool("PLAZA_OIDC_SIGNUP", False)

# The console backend would write password reset links to the log, so it counts as no mail server.
_DUMMY_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
_REPLACED_BACKENDS = {
    "django.core.mail.backends.console.EmailBackend": _DUMMY_BACKEND,
    "django.core.mail.backends.smtp.EmailBackend": "marketplace.accounts.mail.EmailBackend",
}
_backend = env.email_url_config(env.str("EMAIL_URL", "") or "dummymail://")["EMAIL_BACKEND"]
EMAIL_BACKEND = _REPLACED_BACKENDS.get(_backend, _backend)
PLAZA_SENDS_MAIL = EMAIL_BACKEND != _DUMMY_BACKEND

INSTALLED_APPS += ["allauth", "allauth.account", "allauth.mfa", "allauth.socialaccount"]
REST_FRAMEWORK["DEFAULT_AUTHENTICATION_CLASSES"] = ["marketplace.accounts.authentication.TokenAuthentication"]

# allauth stores failed sign-in counts and used two-factor codes in this cache, so all processes must share it.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "plaza_cache",
        "OPTIONS": {"MAX_ENTRIES": 50_000},
    },
    # Used by `{% cache %}`. Its keys include a digest of the content, so a per-process cache is never stale.
    "template_fragments": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 200}},
}

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{rule}Validator"}
    for rule in ("MinimumLength", "CommonPassword", "NumericPassword", "UserAttributeSimilarity")
]
LOGIN_URL = "/accounts/login/"
LOGIN_REDIRECT_URL = "/"
CSRF_FAILURE_VIEW = "marketplace.accounts.middleware.handle_csrf_failure"

ACCOUNT_ADAPTER = "marketplace.accounts.adapters.AccountAdapter"
ACCOUNT_FORMS = {
    "login": "marketplace.accounts.forms.LoginForm",
    "signup": "marketplace.accounts.forms.SignupForm",
    "add_email": "marketplace.accounts.forms.AddEmailForm",
    "change_password": "marketplace.accounts.forms.ChangePasswordForm",
    "reset_password": "marketplace.accounts.forms.ResetPasswordForm",
    "reset_password_from_key": "marketplace.accounts.forms.ResetPasswordKeyForm",
}
ACCOUNT_LOGIN_METHODS = {"email", "username"}
ACCOUNT_SIGNUP_FIELDS = ["username*", "email*", "password1*"]
ACCOUNT_PRESERVE_USERNAME_CASING = False
ACCOUNT_EMAIL_VERIFICATION = "optional" if PLAZA_SENDS_MAIL else "none"
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_EMAIL_SUBJECT_PREFIX = "[Plaza] "
ACCOUNT_REAUTHENTICATION_REQUIRED = True
ACCOUNT_REAUTHENTICATION_METHODS = ["password", "mfa", *(["code"] if PLAZA_SENDS_MAIL else [])]
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_RATE_LIMITS: dict[str, str] | bool = {} if PLAZA_RATE_LIMITS else False

MFA_SUPPORTED_TYPES = ["totp", "recovery_codes"]
MFA_TOTP_ISSUER = "Plaza"
MFA_TOTP_TOLERANCE = 1
# Without a mail server, no address can be verified.
MFA_ALLOW_UNVERIFIED_EMAIL = not PLAZA_SENDS_MAIL

SOCIALACCOUNT_ADAPTER = "marketplace.accounts.adapters.SocialAccountAdapter"
# The username becomes a permanent namespace, so the user confirms it before the account is created.
SOCIALACCOUNT_AUTO_SIGNUP = False
SOCIALACCOUNT_PROVIDERS: dict[str, dict[str, Any]] = {}


def _read_oauth_client(provider: str) -> dict[str, str]:
    return {"client_id": env.str(f"PLAZA_{provider}_CLIENT_ID"), "secret": env.str(f"PLAZA_{provider}_CLIENT_SECRET")}


if env.str("PLAZA_GITHUB_CLIENT_ID", ""):
    SOCIALACCOUNT_PROVIDERS["github"] = {"APPS": [_read_oauth_client("GITHUB")], "SCOPE": ["user:email"]}
if env.str("PLAZA_OIDC_URL", ""):
    _provider = {
        "provider_id": "oidc",
        "name": env.str("PLAZA_OIDC_NAME", "OpenID Connect"),
        "settings": {"server_url": env.str("PLAZA_OIDC_URL"), "oauth_pkce_enabled": True},
    }
    SOCIALACCOUNT_PROVIDERS["openid_connect"] = {"APPS": [_read_oauth_client("OIDC") | _provider]}
INSTALLED_APPS += [f"allauth.socialaccount.providers.{provider}" for provider in SOCIALACCOUNT_PROVIDERS]
