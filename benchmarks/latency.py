"""A loopback proxy that holds each request back, as a distant store would: latency.py PORT UPSTREAM_PORT SECONDS."""

import asyncio
import sys
from contextlib import closing, suppress


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    with closing(writer), suppress(ConnectionError):
        while data := await reader.read(1 << 20):
            if delay:
                await asyncio.sleep(delay)
            writer.write(data)
            await writer.drain()


async def serve(port: int, upstream: int, delay: float) -> None:
    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", upstream)
        await asyncio.gather(relay(reader, requests, delay), relay(answers, writer, 0))

    await (await asyncio.start_server(connected, "127.0.0.1", port, backlog=1024)).serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
