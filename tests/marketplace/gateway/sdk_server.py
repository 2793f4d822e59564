"""A server on the official SDK: over stdio, or with DEMO_PORT over every HTTP transport and behind OAuth."""

import base64
import hashlib
import os
import secrets
from collections import Counter
from contextlib import asynccontextmanager
from typing import Annotated
from urllib.parse import parse_qsl, urlencode

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, Image, MCPServer
from pydantic import BaseModel, Field
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse
from starlette.routing import Mount, Route

PORT = int(os.environ.get("DEMO_PORT", 0))
BASE_URL = f"http://127.0.0.1:{PORT}"
event_counts = Counter()
codes, access_tokens, refresh_tokens = {}, set(), set()


class Sum(BaseModel):
    total: int


class Colour(BaseModel):
    colour: str


def create_server():
    server = MCPServer("demo", instructions="Be brief.", log_level="CRITICAL")

    @server.tool("add")
    def add_numbers(a: int, b: int) -> Sum:
        """Adds two numbers."""
        return Sum(total=a + b)

    @server.tool("picture")
    def get_picture() -> Image:
        return Image(data=b"\x89PNG", format="png")

    @server.tool("fail")
    def raise_error() -> str:
        raise RuntimeError

    @server.tool("locate")
    def get_region(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return region

    @server.tool("count")
    async def report_progress(context: Context) -> str:
        for step in (1, 2, 3):
            await context.report_progress(step, 3, f"step {step}")
        return "counted"

    @server.tool("wait")
    async def wait_forever(tag: str, context: Context) -> str:
        event_counts[f"started {tag}"] += 1
        try:
            await context.report_progress(0)
            await anyio.sleep_forever()
        finally:
            event_counts[f"ended {tag}"] += 1

    @server.tool("times_seen")
    def count_events(event: str) -> int:
        return event_counts[event]

    @server.tool("choose")
    async def request_colour(context: Context) -> str | types.InputRequiredResult:
        if context.protocol_version < "2026":
            return (await context.elicit("Which colour?", Colour)).data.colour
        if context.input_responses:
            return context.input_responses["colour"].content["colour"]
        form = types.ElicitRequestFormParams(message="Which colour?", requested_schema=Colour.model_json_schema())
        return types.InputRequiredResult(input_requests={"colour": types.ElicitRequest(params=form)})

    @server.prompt("greet")
    def build_prompt(name: str) -> str:
        return f"Hello, {name}"

    @server.completion()
    async def complete_argument(reference, argument, context):
        return types.Completion(values=[f"{argument.value}da"])

    @server.resource("demo://readme")
    def read_readme() -> str:
        return "Read me"

    @server.resource("demo://pages/{number}")
    def read_page(number: str) -> str:
        return f"Page {number}"

    return server


def require_oauth(app):
    async def authenticate_request(scope, receive, send):
        if dict(scope["headers"]).get(b"authorization", b"").decode().removeprefix("Bearer ") in access_tokens:
            return await app(scope, receive, send)
        challenge = {"WWW-Authenticate": f'Bearer resource_metadata="{BASE_URL}/resource"'}
        return await JSONResponse({}, 401, challenge)(scope, receive, send)

    return authenticate_request


async def get_resource_metadata(request):
    return JSONResponse({"resource": f"{BASE_URL}/private/mcp", "authorization_servers": [BASE_URL]})


async def get_server_metadata(request):
    endpoints = {f"{name}_endpoint": f"{BASE_URL}/{name}" for name in ("authorization", "token", "registration")}
    supported = {"response_types": ["code"], "code_challenge_methods": ["S256"]}
    supported |= {"grant_types": ["authorization_code", "refresh_token"], "token_endpoint_auth_methods": ["none"]}
    return JSONResponse(
        {"issuer": BASE_URL, **endpoints, **{f"{name}_supported": values for name, values in supported.items()}}
    )


async def register_client(request):
    return JSONResponse({**await request.json(), "client_id": "gateway"}, 201)


async def authorize_client(request):
    event_counts["sign-ins"] += 1
    query, code = request.query_params, secrets.token_hex(8)
    codes[code] = query["code_challenge"]
    return RedirectResponse(f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}", 302)


async def issue_token(request):
    form = dict(parse_qsl((await request.body()).decode()))
    challenge = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest()).rstrip(b"=")
    if form.get("refresh_token") not in refresh_tokens and codes.pop(form.get("code"), "") != challenge.decode():
        return JSONResponse({"error": "invalid_grant"}, 400)
    refresh_tokens.discard(form.get("refresh_token"))
    access_tokens.add(access := f"access-{secrets.token_hex(8)}")
    refresh_tokens.add(refresh := f"refresh-{secrets.token_hex(8)}")
    return JSONResponse({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600})


async def expire_tokens(request):
    access_tokens.clear()
    return JSONResponse({})


def create_app():
    stateful, stateless = create_server(), create_server()
    http = stateful.streamable_http_app()

    @asynccontextmanager
    async def run_session_managers(app):
        async with stateful.session_manager.run(), stateless.session_manager.run():
            yield

    routes = [
        Mount("/http", http),
        Mount("/stateless", stateless.streamable_http_app(stateless_http=True)),
        Mount("/sse", create_server().sse_app()),
        Mount("/private", require_oauth(http)),
        Route("/.well-known/oauth-authorization-server", get_server_metadata),
        Route("/resource", get_resource_metadata),
        Route("/authorization", authorize_client),
        Route("/registration", register_client, methods=["POST"]),
        Route("/token", issue_token, methods=["POST"]),
        Route("/expire", expire_tokens, methods=["POST"]),
    ]
    return Starlette(routes=routes, lifespan=run_session_managers)


if PORT:
    uvicorn.run(create_app(), host="127.0.0.1", port=PORT, log_level="critical")
else:
    create_server().run()
