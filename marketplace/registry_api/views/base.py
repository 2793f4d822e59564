from io import BytesIO
from typing import IO, Any

import orjson
from django.utils.cache import patch_cache_control
from rest_framework.exceptions import ParseError
from rest_framework.generics import GenericAPIView
from rest_framework.parsers import JSONParser
from rest_framework.request import Request
from rest_framework.response import Response

from marketplace.publishing.validation import documents
from marketplace.registry_api.authentication import CanPublishOrReadOnly, RegistryTokenAuthentication
from marketplace.registry_api.exceptions import BodyTooLargeError, handle_exception
from marketplace.registry_api.selectors import RegistryScope
from marketplace.registry_api.serializers import RecordSerializer


class DocumentParser(JSONParser):
    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        content = stream.read(documents.MAX_TEXT_BYTES + 1)
        if len(content) > documents.MAX_TEXT_BYTES:
            raise BodyTooLargeError(documents.format_size_error())
        try:
            return orjson.loads(content.decode("utf-8-sig"))
        except ValueError as error:
            message = f"The body is not valid JSON in UTF-8: {error}"
            if isinstance(error, orjson.JSONDecodeError) and error.doc.startswith(("//", "/*", "```"), error.pos):
                message = f"The body is not valid JSON. Remove the comment or Markdown fence in line {error.lineno}."
            raise ParseError(message) from error


class RegistryView(GenericAPIView):
    authentication_classes: Any = (RegistryTokenAuthentication,)
    permission_classes: Any = (CanPublishOrReadOnly,)
    parser_classes = (DocumentParser,)
    serializer_class = RecordSerializer
    default_response_headers: dict[str, str] = {}

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        if "\0" in request.path:
            raise ParseError("The path has a NUL byte.")
        self.scope = RegistryScope.from_key(kwargs["key"]) if "key" in kwargs else RegistryScope()
        super().initial(request, *args, **kwargs)

    def perform_authentication(self, request: Request) -> None:
        """Authenticate lazily, so that reads ignore a token that a host sends for another service."""

    def get_exception_handler(self) -> Any:
        return handle_exception

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Response:
        if not response.exception or response.status_code == 405:
            directives = ("no_cache", "private" if "key" in kwargs else "public")
            is_read = request.method in ("GET", "HEAD")
            patch_cache_control(response, **dict.fromkeys(directives if is_read else ("no_store",), True))
        return super().finalize_response(request, response, *args, **kwargs)

    def get_body(self) -> Any:
        """Like `request.data`, except that an empty body is invalid JSON."""
        return self.request.data if self.request.stream else DocumentParser().parse(BytesIO())
