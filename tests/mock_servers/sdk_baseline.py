"""Print the CPU milliseconds that the official Python SDK, tuned, spends on one full probe of a mock server.

Usage: python -m tests.mock_servers.sdk_baseline DIRECTORY/expected.jsonl   (Streamable HTTP kinds only)
"""

import asyncio
import json
import ssl
import sys
import time
from pathlib import Path

import httpx2
import uvloop
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

TLS_CONTEXT = ssl.create_default_context()


async def count_tools(url: str, slots: asyncio.Semaphore) -> int:
    async with (
        slots,
        httpx2.AsyncClient(verify=TLS_CONTEXT, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        await client.list_prompts()
        await client.list_resources()
        await client.list_resource_templates()
        return len((await client.list_tools()).tools)


async def main() -> None:
    rows = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    slots = asyncio.Semaphore(100)
    await count_tools(rows[0]["url"], slots)
    start_time = time.process_time()
    counts = await asyncio.gather(*(count_tools(row["url"], slots) for row in rows))
    cpu_seconds = time.process_time() - start_time
    if counts != [row["tools"] for row in rows]:
        raise SystemExit("the SDK did not list the expected tools")
    print(f"{1000 * cpu_seconds / len(rows):.2f}")


if __name__ == "__main__":
    uvloop.run(main())
