"""The troubleshooting text for each error code."""

from typing import NamedTuple

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from registry.protocol.messages import to_message
from registry.protocol.result import ErrorCode


class FailureHelp(NamedTuple):
    title: object
    description: object
    remedy: object


PROBE_ERROR_HELP: dict[str, FailureHelp] = {
    ErrorCode.DNS: FailureHelp(
        _("The host name does not resolve"),
        _("DNS has no address for the host in the server's URL."),
        _("Check the spelling, that the domain has not expired, and that it has an A or AAAA record in public DNS."),
    ),
    ErrorCode.CONNECT_TIMEOUT: FailureHelp(
        _("The connection timed out"),
        _("The host name resolves, but the connection attempt got no response."),
        _("Check that the machine is running, and that its firewall allows inbound connections to this port."),
    ),
    ErrorCode.UNREACHABLE: FailureHelp(
        _("There is no route to the host"),
        _("The network reported that it cannot reach the host's address."),
        _("Check that DNS has the current address. Many networks cannot reach an IPv6-only address."),
    ),
    ErrorCode.REFUSED: FailureHelp(
        _("The connection was refused"),
        _("The machine is reachable, but no process listens on that port."),
        _("Start the server. Check that it listens on the port in the URL, and not only on 127.0.0.1."),
    ),
    ErrorCode.CERTIFICATE: FailureHelp(
        _("The certificate is not valid"),
        _("It has expired, is for another name, or was not issued by a trusted authority. Hosts will refuse it too."),
        _("Renew it for this host name, and serve it with its intermediate certificates."),
    ),
    ErrorCode.TLS: FailureHelp(
        _("The TLS handshake failed"),
        _("This often means that the port serves plain HTTP while the URL uses https."),
        _("Check the scheme and the port, and that the server offers TLS 1.2 or later."),
    ),
    ErrorCode.DISCONNECTED: FailureHelp(
        _("The server closed the connection"),
        _("The connection closed before the response was complete."),
        _("Check the server's log for a crash, and check whether a proxy closes streamed responses."),
    ),
    ErrorCode.TIMEOUT: FailureHelp(
        _("The request timed out"),
        _("The connection succeeded, but the response was not complete before the timeout."),
        _("Keep slow start-up work out of the handshake, and turn off buffering of event streams in any proxy."),
    ),
    ErrorCode.REDIRECT: FailureHelp(
        _("A redirect could not be followed"),
        _("The URL redirects in a loop, or to a location that is not an HTTP URL."),
        _("Publish the final URL. A missing or extra trailing slash is a common cause."),
    ),
    ErrorCode.NOT_FOUND: FailureHelp(
        _("The URL was not found"),
        _("The web server has no such path. The MCP server may have been moved or removed."),
        _("Publish a release with the whole URL of the endpoint, which often ends in /mcp or /sse."),
    ),
    ErrorCode.SERVER_ERROR: FailureHelp(
        _("The server reported an internal error"),
        _("The response was HTTP 5xx. A 502, 503 or 504 usually comes from a proxy whose application is not running."),
        _("Read the logs of the application and of the proxy at the time of the probe."),
    ),
    ErrorCode.HTTP_ERROR: FailureHelp(
        _("The request was rejected"),
        _("The response was an HTTP error that is neither an authentication challenge nor an MCP error."),
        _("Accept a JSON POST at this URL, under its public host name. To require credentials, return 401."),
    ),
    ErrorCode.NOT_MCP: FailureHelp(
        _("This is not an MCP server"),
        _("The URL serves something other than MCP, such as a web page or another API."),
        _("Publish the URL of the MCP endpoint. A home page belongs in websiteUrl."),
    ),
    ErrorCode.INVALID_RESPONSE: FailureHelp(
        _("The response is not valid"),
        _("The server did not send a valid JSON-RPC response to the request."),
        _("Respond with the request's id and a result object. On stdio, write logs to stderr, never to stdout."),
    ),
    ErrorCode.RPC_ERROR: FailureHelp(
        _("The handshake returned an error"),
        _("The server rejected the handshake with a JSON-RPC error."),
        _("Read the error message. If a key is missing, return HTTP 401, so that hosts start authentication."),
    ),
    ErrorCode.UNSUPPORTED_VERSION: FailureHelp(
        _("No protocol version in common"),
        _("The server supports none of the MCP versions that Plaza supports."),
        _("Update the server's SDK, and accept at least one released version of the protocol."),
    ),
    ErrorCode.TOO_LARGE: FailureHelp(
        _("The response was too large"),
        _("The response exceeded the size limit of a probe."),
        _("Keep the handshake small, and split long lists into pages with nextCursor."),
    ),
    ErrorCode.INVALID_URL: FailureHelp(
        _("The URL is not valid"),
        _("The published URL is not a valid http or https URL."),
        _("Publish a release with the scheme, the host and the path written in full."),
    ),
    ErrorCode.CANNOT_START: FailureHelp(
        _("The package could not be started"),
        _("It could not be installed, or its command could not be run."),
        _("Check the package's name and version, and that it declares an executable."),
    ),
    ErrorCode.EXITED: FailureHelp(
        _("The program exited"),
        _("The program exited before it responded. A missing key or argument is a common cause."),
        _("Declare its required inputs in server.json, and check credentials in tool calls, not at startup."),
    ),
    ErrorCode.AUTH_REQUIRED: FailureHelp(
        _("Authentication is required"),
        _("This is not an error. The server is reachable, and lists its tools only to authenticated clients."),
        _("Add the server to your host, which opens the sign-in page or sends the key that you configure."),
    ),
    ErrorCode.AUTH_REQUIRED_TO_LIST: FailureHelp(
        _("Authentication is required to list the tools"),
        _("The handshake needs no credentials, but tools/list does."),
        _("Sign in from your host. Some hosts start authentication only if the first request returns 401."),
    ),
    ErrorCode.LIST_FAILED: FailureHelp(
        _("The tools could not be listed"),
        _("The handshake succeeded, but tools/list failed. The page shows the tools from this and earlier probes."),
        _("Check the server's log. If it has several instances, route each session to one of them."),
    ),
    ErrorCode.LIST_TRUNCATED: FailureHelp(
        _("The list of tools was truncated"),
        _("A cursor was invalid, or a limit was exceeded. The page shows the tools that were read."),
        _("Return a new nextCursor with each page, and omit it from the last page."),
    ),
    ErrorCode.RATE_LIMITED: FailureHelp(
        _("The server is rate limiting requests"),
        _("The response was HTTP 429. Plaza follows Retry-After, and does not count this as downtime."),
        _("Allow a handshake every few minutes from one address."),
    ),
    ErrorCode.FORBIDDEN: FailureHelp(
        _("Access was forbidden"),
        _("The response was HTTP 403 without an authentication challenge, as from a bot filter. It may work for you."),
        _("Exempt the endpoint from bot filters, since every MCP client is a program. For credentials, return 401."),
    ),
    ErrorCode.ADDRESS_NOT_ALLOWED: FailureHelp(
        _("The address is not allowed"),
        _("The server's address is outside the networks that this site is allowed to reach, so nothing was sent."),
        _("Ask the site's operator to allow that network."),
    ),
    ErrorCode.URL_TEMPLATE: FailureHelp(
        _("The URL is a template"),
        _("It contains a variable, such as a tenant name, so there is no single URL to probe."),
        _("Set the variable when you install the server, and test the resulting URL with plaza probe."),
    ),
    ErrorCode.INVALID_CREDENTIAL: FailureHelp(
        _("The stored credential cannot be used"),
        _("The owner's probe credential could not be sent, or the server rejected it."),
        _("The owner can replace or remove it."),
    ),
    ErrorCode.INTERNAL_ERROR: FailureHelp(
        _("The probe failed on this site"),
        _("An internal error occurred in Plaza. It does not affect the server's uptime."),
        _("Wait for the next probe. If the error persists, the site's operator should read the worker's log."),
    ),
}

# The monitor's codes for a server that has no probe result. Its status is `unknown`.
NOT_PROBED_HELP: dict[str, FailureHelp] = {
    "new": FailureHelp(
        _("The server has not been probed yet"),
        _("The server or its URL is new. Servers that share a host name are probed a few at a time."),
        _("Wait a few minutes. If no server is ever probed, the site's worker is not running."),
    ),
    "offline": FailureHelp(
        _("This site's network may be down"),
        _("Other public servers were unreachable too, so this failure does not count as downtime."),
        _("The site's operator should check its DNS and its route to the internet."),
    ),
    "no_endpoint": FailureHelp(
        _("The server has no connection options"),
        _("The latest release names neither a remote URL nor a package."),
        _("Publish a release with an entry under remotes or packages. Until then, see its source code."),
    ),
    "not_listed": FailureHelp(
        _("The server is no longer listed"),
        _("Withdrawn and hidden servers are not probed."),
        _("Choose one of the similar servers on its page."),
    ),
    "not_picked": FailureHelp(
        _("This package is not approved for the sandbox"),
        _("Probing a package runs its code, so this site probes only the packages that an admin has approved."),
        _("Ask an admin to approve it, or test it on your own computer with plaza probe."),
    ),
    "sandbox_off": FailureHelp(
        _("This site runs no packages"),
        _("The operator has turned the sandbox off, so only remote servers are probed."),
        _("Ask the site's operator to enable the sandbox."),
    ),
    "no_sandbox": FailureHelp(
        _("The sandbox does not work here"),
        _("The sandbox failed its self-test, and packages never run without it."),
        _("The error on the server's page tells the site's operator what is missing."),
    ),
    "unsupported_package": FailureHelp(
        _("The sandbox cannot run this kind of package"),
        _("It runs npm and PyPI packages with the stdio transport. Others may still work on your computer."),
        _("Test it on your own computer with plaza probe."),
    ),
    "not_installed": FailureHelp(
        _("The package could not be installed here"),
        _("The cause may be the package, or this site's access to the package index."),
        _("Check that the name and version in server.json have been published."),
    ),
    "not_checked": FailureHelp(
        _("The sandbox result is inconclusive"),
        _("The package was installed, but may need a real key, an argument or a network, which the sandbox lacks."),
        _("Test it on your own computer with plaza probe and your own settings."),
    ),
}
HELP_BY_ERROR_CODE = PROBE_ERROR_HELP | NOT_PROBED_HELP


def omit_if_repeated(title: str | None, message: str) -> str:
    """Return `title`, or "" if `message` has the same text."""
    return "" if not title or str(title) == to_message(message).render(gettext).rstrip(".。") else title
