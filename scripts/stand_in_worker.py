"""A worker without a model, which takes an engine's command line and is as strict as the engine.

Usage: stand_in_worker.py ENGINE FLAG...

Its answer is a JSON report of the request that reached it and of the workers that served it.
A stream whose `user` is "held" stops after one chunk until /release is posted.
"""

import asyncio
import itertools
import json
import os
import sys
from collections import defaultdict
from typing import Any

from aiohttp import ClientSession, TCPConnector, web

Body = dict[str, Any]

# TensorRT-LLM forbids fields that it does not know. Of those that it knows, the check sends these.
TRTLLM_FIELDS = {
    *("model", "prompt", "messages", "max_tokens", "stream", "stream_options", "ignore_eos"),
    *("temperature", "user", "tools", "chat_template_kwargs"),
}
# Without one of these, vLLM's decode worker silently computes the prompt again.
VLLM_HANDOVER = (
    *("do_remote_prefill", "remote_block_ids", "remote_engine_id", "remote_request_id"),
    *("remote_host", "remote_port"),
)


def require(holds: object, fault: str) -> None:
    if not holds:
        raise web.HTTPBadRequest(text=fault)


class Worker:
    def __init__(self, engine: str, words: list[str]) -> None:
        self.engine = engine
        self.flags = dict(itertools.pairwise(words))
        self.port = int(self.flags["--port"])
        self.model = self.flags.get("--model-path") or words[engine == "vllm"]
        transfer = json.loads(self.flags.get("--kv-transfer-config", "{}"))
        roles = {"kv_producer": "prefill", "kv_consumer": "decode"}
        self.role = self.flags.get("--disaggregation-mode") or roles.get(transfer.get("kv_role"))
        self.transfer_port = int(
            self.flags.get("--disaggregation-bootstrap-port")
            or os.environ.get("VLLM_NIXL_SIDE_CHANNEL_PORT", "0")
        )
        self.prefilled: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.pulled: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.released = asyncio.Event()
        self.session = ClientSession(connector=TCPConnector(limit=0))

    async def prefill(self, body: Body) -> Body:
        """Offers the cache, and returns what the answer must carry for the decode worker."""
        if self.engine == "sglang":
            require(body.get("bootstrap_room") is not None, "no bootstrap_room")
            room = str(body["bootstrap_room"])
            self.prefilled[room].set()
            # The request ends only once a decode worker has taken its cache.
            await self.pulled[room].wait()
            return {}
        require(body.get("kv_transfer_params", {}).get("do_remote_decode"), "no do_remote_decode")
        require(body["max_tokens"] == 1 and not body.get("stream"), "a prefill must not decode")
        require(not body.get("stream_options"), "stream_options needs stream")
        request = str(len(self.prefilled))
        self.prefilled[request].set()
        host = os.environ["VLLM_NIXL_SIDE_CHANNEL_HOST"]
        values = (True, [[0]], "engine", request, host, self.transfer_port)
        return {"kv_transfer_params": dict(zip(VLLM_HANDOVER, values, strict=True))}

    async def pull(self, body: Body) -> int:
        """Takes the cache, and returns the port of the worker that prefilled it."""
        if self.engine == "sglang":
            place = [body.get(f"bootstrap_{key}") for key in ("host", "port", "room")]
            require(None not in place, "a bootstrap field is missing")
        else:
            handover = body.get("kv_transfer_params") or {}
            require(all(map(handover.get, VLLM_HANDOVER)), "kv_transfer_params is incomplete")
            place = [handover[f"remote_{key}"] for key in ("host", "port", "request_id")]
        async with self.session.get("http://{}:{}/{}".format(*place)) as response:
            return int(await response.text())

    async def hand_over(self, request: web.Request) -> web.Response:
        await self.prefilled[request.match_info["cache"]].wait()
        self.pulled[request.match_info["cache"]].set()
        return web.Response(text=str(self.port))

    async def generate(self, request: web.Request) -> web.StreamResponse:
        body: Body = await request.json()
        unknown = body.keys() - TRTLLM_FIELDS
        require(self.engine != "trtllm" or not unknown, f"extra inputs are forbidden: {unknown}")
        answer = await self.prefill(body) if self.role == "prefill" else {}
        prefiller = await self.pull(body) if self.role == "decode" else None
        report = json.dumps({"worker": self.port, "prefiller": prefiller, "body": body})
        answer["choices"] = [{"index": 0, "text": report}]
        if not body.get("stream"):
            return web.json_response(answer)
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        await stream.write(f"data: {json.dumps(answer)}\n\n".encode())
        if body.get("user") == "held" and self.role != "prefill":
            await self.released.wait()
        await stream.write(b"data: [DONE]\n\n")
        return stream

    async def describe(self, _: web.Request) -> web.Response:
        names = dict.fromkeys(("model_path", "served_model_name", "tokenizer_path"), self.model)
        mode = {"disaggregation_mode": self.role or "null", "dp_size": 1, "is_generation": True}
        return web.json_response({**names, **mode, "data": [{"id": self.model}]})

    async def release(self, _: web.Request) -> web.Response:
        self.released.set()
        return web.Response()


async def listen(port: int, routes: list[web.RouteDef]) -> None:
    app = web.Application(client_max_size=2**30)
    app.add_routes(routes)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, backlog=4096).start()


async def main() -> None:
    worker = Worker(sys.argv[1], sys.argv[2:])
    # Real workers come up after their router, and not all at once.
    await asyncio.sleep(2 + int(os.environ["CUDA_VISIBLE_DEVICES"]) / 2)
    pages = ["health", "v1/models"]
    if worker.engine == "sglang":
        pages += ["health_generate", "get_server_info", "server_info"]
        pages += ["get_model_info", "model_info"]
    if worker.role == "prefill":
        await listen(worker.transfer_port, [web.get("/{cache}", worker.hand_over)])
    routes = [web.get(f"/{page}", worker.describe) for page in pages]
    routes += [web.post(f"/v1/{kind}completions", worker.generate) for kind in ("", "chat/")]
    await listen(worker.port, [*routes, web.post("/release", worker.release)])
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
