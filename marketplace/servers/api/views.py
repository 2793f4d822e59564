from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlencode

from django.http import HttpResponse
from django.urls import reverse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.exceptions import APIException, NotFound, ParseError
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from marketplace.core.api.exceptions import ErrorSerializer
from marketplace.servers import selectors
from marketplace.servers.api import parameters, serializers
from marketplace.servers.presenters import diff_pages, findings
from registry.catalog.models import Server
from registry.catalog.selectors import get_visible_server
from registry.hosts.loader import find_host, load_hosts
from registry.hosts.messages import ConfigError
from registry.hosts.names import derive_entry_key
from registry.monitor.selectors import history
from registry.protocol.result import Status
from registry.search.query import Query
from registry.search.selectors import find_similar_servers, search_servers, search_tools

MAX_SIMILAR_SERVERS = 50
MAX_NOTE_LENGTH = 2000  # Proxies reject a response whose headers exceed a few kilobytes.
PRINTABLE_ASCII = "".join(map(chr, range(32, 127))).replace("%", "")
BAD_REQUEST, NOT_FOUND = {400: ErrorSerializer}, {404: ErrorSerializer}


class UnsupportedConfig(APIException):
    status_code = 422


class ServerListView(GenericAPIView):
    serializer_class = serializers.ServerPageSerializer

    @extend_schema("list_servers", parameters.SEARCH_PARAMETERS, responses={200: serializer_class} | BAD_REQUEST)
    def get(self, request: Request) -> Response:
        """Search the catalog. Without `q`, following `next` returns every listed server exactly once."""
        query = Query.parse(request.query_params)
        if not query.text:
            sort = query.sort if "sort" in request.query_params else "added"
            query = replace(query, include_unavailable=True, sort=sort)
        return Response(self.get_serializer(search_servers(query)).data)


class ToolListView(GenericAPIView):
    serializer_class = serializers.ToolPageSerializer

    @extend_schema("search_tools", parameters.SEARCH_PARAMETERS, responses={200: serializer_class} | BAD_REQUEST)
    def get(self, request: Request) -> Response:
        """Search the tools of all servers. Filters apply to the servers. Without `q` there are no results."""
        return Response(self.get_serializer(search_tools(Query.parse(request.query_params))).data)


class ServerView(GenericAPIView):
    def get_object(self) -> Server:
        if server := get_visible_server(self.kwargs["name"]):
            return server
        raise NotFound(f"There is no server named {self.kwargs['name']}.")


class ServerDetailView(ServerView):
    serializer_class = serializers.ServerDetailSerializer

    @extend_schema("get_server", responses={200: serializer_class} | NOT_FOUND)
    def get(self, request: Request, name: str) -> Response:
        """Get a server and its probe results."""
        return Response(self.get_serializer(self.get_object()).data)


class SimilarServersView(ServerView):
    serializer_class = serializers.SimilarServersSerializer

    @extend_schema(
        "similar_servers",
        [OpenApiParameter("limit", int, description=f"Default: 6. Maximum: {MAX_SIMILAR_SERVERS}.")],
        responses={200: serializer_class} | BAD_REQUEST | NOT_FOUND,
    )
    def get(self, request: Request, name: str) -> Response:
        """List similar servers. Servers that are down are excluded."""
        limit = min(Query.parse(request.query_params, limit=6).limit, MAX_SIMILAR_SERVERS)
        return Response(self.get_serializer({"results": find_similar_servers(self.get_object(), limit)}).data)


class ConfigView(ServerView):
    @extend_schema(
        "get_config",
        parameters.CONFIG_PARAMETERS,
        responses={(200, "text/plain"): str, **BAD_REQUEST, **NOT_FOUND, 422: ErrorSerializer},
    )
    def get(self, request: Request, name: str) -> HttpResponse:
        """Get the text to paste into a host's config file."""
        if not request.query_params.get("host"):
            raise ParseError(f"The `host` parameter is required. Choose one of: {', '.join(load_hosts())}.")
        try:
            host = find_host(request.query_params["host"])
        except ConfigError as error:
            raise ParseError(str(error)) from None
        options = selectors.load_server_options(self.get_object())
        try:
            option = options.select_option(request.query_params.get("way", ""))
            entry = host.build_entry(derive_entry_key(name), option.build_partial_launch_spec({}), inputs=option.inputs)
        except ConfigError as error:
            raise UnsupportedConfig(str(error)) from None
        status = options.endpoints[option.id].status
        headers = {"Plaza-Way": option.id, "Plaza-Status": status}
        if notes := [*map(str, entry.notes), *(["This endpoint is down."] if status == Status.DOWN else [])]:
            note = quote(" ".join(notes), safe=PRINTABLE_ASCII)
            headers["Plaza-Note"] = note if len(note) <= MAX_NOTE_LENGTH else "See the server's page for setup steps."
        return HttpResponse(host.render_config([entry]), content_type="text/plain; charset=utf-8", headers=headers)


class FindingsView(ServerView):
    serializer_class = serializers.FindingsSerializer

    @extend_schema("get_findings", responses={200: serializer_class} | NOT_FOUND)
    def get(self, request: Request, name: str) -> Response:
        """List a server's findings. The most severe come first. An empty list does not mean that it is safe."""
        server = self.get_object()
        analysis = {"tools_known": server.snapshot_id is not None, "findings": findings.get_finding_groups(server)}
        return Response(self.get_serializer(analysis).data)


class ProbeReportView(ServerView):
    serializer_class = serializers.ProbeReportSerializer

    @extend_schema("get_exchange", responses={200: serializer_class} | NOT_FOUND)
    def get(self, request: Request, name: str) -> Response:
        """Get the transcript of the last full probe. Each message has its timing."""
        if report := history.get_last_report(self.get_object()):
            return Response(self.get_serializer(report).data)
        raise NotFound(f"{name} has not had a full probe yet.")


class ChangesView(ServerView):
    query_serializer_class: type[serializers.HistoryQuerySerializer]

    def load_changes(self) -> list[selectors.Change]:
        """Validate the query string into `self.query`, and return the changes that it selects."""
        serializer = self.query_serializer_class(data=self.request.query_params)
        serializer.is_valid(raise_exception=True)
        self.query = serializer.validated_data
        return selectors.list_changes(self.get_object(), self.query["of"] == "releases")

    def build_row(self, change: selectors.Change, page: diff_pages.DifferencePage, page_number: int) -> dict[str, Any]:
        query = urlencode({"of": self.query["of"], "entry": change.id, "page": page_number + 1})
        next_url = self.request.build_absolute_uri(f"{reverse('servers:differences', kwargs=self.kwargs)}?{query}")
        return {"change": change, "page": page, "next_url": next_url if page.has_next else None}


class HistoryView(ChangesView):
    serializer_class = serializers.HistorySerializer
    query_serializer_class = serializers.HistoryQuerySerializer

    @extend_schema("get_history", [query_serializer_class], responses={200: serializer_class} | BAD_REQUEST | NOT_FOUND)
    def get(self, request: Request, name: str) -> Response:
        """List a server's snapshots or releases. The newest come first, each with its differences."""
        changes = self.load_changes()
        end = self.query["page"] * selectors.CHANGES_PAGE_SIZE
        page = changes[end - selectors.CHANGES_PAGE_SIZE : end]
        rows = [self.build_row(change, diff_pages.get_first_page(change), 1) for change in page]
        next_url = replace_query_param(request.build_absolute_uri(), "page", self.query["page"] + 1)
        result = {"count": len(changes), "next": next_url if end < len(changes) else None, "results": rows}
        return Response(self.get_serializer(result).data)


class DifferencesView(ChangesView):
    serializer_class = serializers.DifferencePageSerializer
    query_serializer_class = serializers.DifferencesQuerySerializer

    @extend_schema(
        "get_differences", [query_serializer_class], responses={200: serializer_class} | BAD_REQUEST | NOT_FOUND
    )
    def get(self, request: Request, name: str) -> Response:
        """List the differences of one history entry. A page has about 256 KiB."""
        changes = self.load_changes()
        entry_id, page_number = self.query["entry"], self.query["page"]
        change = next((change for change in changes if entry_id in (None, change.id)), None)
        if change is None and entry_id is None:
            return Response(self.get_serializer({"page": diff_pages.EMPTY_PAGE, "next_url": None}).data)
        if change is None:
            raise NotFound(f"The history of {name} has no entry {entry_id}.")
        pages = diff_pages.get_all_pages(change)
        if page_number > len(pages):
            raise NotFound(f"Entry {change.id} has no page {page_number}. Its last page is {len(pages)}.")
        return Response(self.get_serializer(self.build_row(change, pages[page_number - 1], page_number)).data)
