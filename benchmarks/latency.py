"""A loopback proxy that holds each request back, as a distant store would: latency.py PORT UPSTREAM SECONDS FOLDER.

It answers for the bucket's JPEG files itself, from their copies in FOLDER. MinIO spends as long on each as the job
does, and a distant store would not do that on the job's cores.
"""

import asyncio
import re
import sys
from contextlib import closing, suppress
from pathlib import Path

IMAGE_REQUEST = re.compile(rb"GET /\w+/([\w/]+\.jpg) ")


async def serve(port: int, upstream: int, delay: float, folder: Path) -> None:
    async def connected(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        answers, store = await asyncio.open_connection("127.0.0.1", upstream)

        async def ask() -> None:
            with closing(store), suppress(ConnectionError):
                while data := await requests.read(1 << 20):
                    await asyncio.sleep(delay)
                    if image := IMAGE_REQUEST.match(data):
                        body = (folder / image[1].decode()).read_bytes()
                        client.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
                    else:
                        store.write(data)

        async def answer() -> None:
            with closing(client), suppress(ConnectionError):
                while data := await answers.read(1 << 20):
                    client.write(data)

        await asyncio.gather(ask(), answer())

    await (await asyncio.start_server(connected, "127.0.0.1", port, backlog=1024)).serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4])))
