"""Which tokens the site accepted or rejected, so that the error still applies after a restart without the site."""

from datetime import UTC, datetime, timedelta

from marketplace.client.api_client import SiteClient
from marketplace.client.state_directory import StateDirectory, compute_digest

EXPIRY_WARNING_PERIOD = timedelta(days=14)
MAX_ERROR_COUNT = 20


def record_token_status(state_directory: StateDirectory, site: SiteClient, error_message: str = "") -> None:
    """Store `error_message` for `site.token`, or record the token as accepted if `error_message` is empty."""
    name, digest = _get_record_name(site.url), compute_digest(site.token)
    stored = state_directory.read_record(name)
    errors = {key: message for key, message in stored.get("errors", {}).items() if key != digest}
    if error_message:
        record = stored | {"errors": dict([*errors.items(), (digest, error_message)][-MAX_ERROR_COUNT:])}
    else:
        record = {"accepted": digest, "errors": errors}
    if record != stored:
        state_directory.write_record(name, record)


def get_token_error(state_directory: StateDirectory, site_url: str, token: str | None = None) -> str:
    """Return the stored error message for `token`, or "". The default is the token that last fetched a profile."""
    record = state_directory.read_record(_get_record_name(site_url))
    errors = record.get("errors", {})
    digest = compute_digest(token) if token else record.get("accepted") or next(iter(errors), "")
    return errors.get(digest, "")


def format_expiry_warning(site: SiteClient, expires_at: datetime | None) -> str:
    """Return "" unless `expires_at` is within `EXPIRY_WARNING_PERIOD`."""
    if expires_at is None or expires_at > datetime.now(UTC) + EXPIRY_WARNING_PERIOD:
        return ""
    expiry = f"{expires_at.astimezone(UTC):%Y-%m-%d at %H:%M} UTC"
    return f"The token for {site.url} expires on {expiry}. Calls will fail after that. {site.token_instructions}"


def _get_record_name(site_url: str) -> str:
    return f"tokens/{compute_digest(site_url)}"
