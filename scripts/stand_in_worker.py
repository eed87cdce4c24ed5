"""A worker without a model, which takes an engine's command line and is as strict as the engine.

Usage: stand_in_worker.py ENGINE FLAG...

Each answer's `system_fingerprint` is a JSON report of the request and of the workers that served
it, and /served lists a digest of all. A token is a byte. A stream of HELD_TOKENS stops after one
chunk until /release is posted.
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
    *("temperature", "tools", "chat_template_kwargs", "max_completion_tokens", "priority"),
}
# Without one of these, vLLM's decode worker silently computes the prompt again.
VLLM_HANDOVER = (
    *("do_remote_prefill", "remote_block_ids", "remote_engine_id", "remote_request_id"),
    *("remote_host", "remote_port"),
)
HELD_TOKENS = 77
# Releases of vLLM that tokenise for a router without being told to.
RENDERS_BY_DEFAULT = ("0.24.0",)
STEP_SECONDS = 0.002


def most_tokens(body: Body) -> int:
    """Chat has two names for the limit."""
    return int(body.get("max_completion_tokens") or body["max_tokens"])


def texts(body: Body) -> list[str]:
    if "prompt" in body:
        return [body["prompt"]]
    contents = [message["content"] for message in body["messages"]]
    return [each if isinstance(each, str) else each[0]["text"] for each in contents]


def piece(body: Body, tokens: int) -> Body:
    text = "x" * tokens
    if "prompt" in body:
        return {"object": "text_completion", "choices": [{"index": 0, "text": text}]}
    choice = {"index": 0, "delta": {"role": "assistant", "content": text}}
    return {"object": "chat.completion.chunk", "choices": [choice]}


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
        sizes = ("--dp-size", "--attn-dp-size", "--data-parallel-size")
        self.ranks = max(int(self.flags.get(flag, "1")) for flag in sizes)
        self.served: list[Body] = []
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
        require(most_tokens(body) == 1 and not body.get("stream"), "a prefill must not decode")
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
        rank = request.headers.get("X-Data-Parallel-Rank")
        if self.engine == "sglang" and rank is None:
            rank = body.get("data_parallel_rank")
        require(rank is None or 0 <= int(rank) < self.ranks, f"there is no rank {rank}")
        prompt, tokens = texts(body), most_tokens(body)
        digest = {"worker": self.port, "rank": rank, "role": self.role, "messages": len(prompt)}
        self.served.append(digest | {"opening": prompt[0][-200:], "priority": body.get("priority")})
        answer = await self.prefill(body) if self.role == "prefill" else {}
        prefiller = await self.pull(body) if self.role == "decode" else None
        report = {"worker": self.port, "rank": rank, "prefiller": prefiller, "body": body}
        answer |= piece(body, 1) | {"system_fingerprint": json.dumps(report)}
        if not body.get("stream"):
            return web.json_response(answer)
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        await stream.write(f"data: {json.dumps(answer)}\n\n".encode())
        if tokens == HELD_TOKENS and self.role != "prefill":
            await self.released.wait()
        else:
            await asyncio.sleep(STEP_SECONDS * tokens)
        usage = {"prompt_tokens": len("".join(prompt).encode()), "completion_tokens": tokens}
        rest = piece(body, tokens - 1) | {"usage": usage}
        await stream.write(f"data: {json.dumps(rest)}\n\ndata: [DONE]\n\n".encode())
        return stream

    async def render(self, request: web.Request) -> web.Response:
        body: Body = await request.json()
        rendered: Body = {"model": self.model, "token_ids": list("".join(texts(body)).encode())}
        rendered |= {"request_id": "rendered", "sampling_params": {}}
        return web.json_response([rendered] if "prompt" in body else rendered)

    async def list_served(self, _: web.Request) -> web.Response:
        served, self.served = self.served, []
        return web.json_response(served)

    async def describe(self, _: web.Request) -> web.Response:
        names = dict.fromkeys(("model_path", "served_model_name", "tokenizer_path"), self.model)
        mode = {"disaggregation_mode": self.role or "null", "is_generation": True}
        mode["dp_size"] = self.ranks
        return web.json_response({**names, **mode, "data": [{"id": self.model}]})

    async def release(self, _: web.Request) -> web.Response:
        self.released.set()
        self.released.clear()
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
    await asyncio.sleep(2 + int(os.environ.get("CUDA_VISIBLE_DEVICES", "0")[0]) / 2)
    pages = ["health", "v1/models"]
    if worker.engine == "sglang":
        pages += ["health_generate", "get_server_info", "server_info"]
        pages += ["get_model_info", "model_info"]
    if worker.role == "prefill":
        await listen(worker.transfer_port, [web.get("/{cache}", worker.hand_over)])
    routes = [web.get(f"/{page}", worker.describe) for page in pages]
    routes += [web.post(f"/v1/{kind}completions", worker.generate) for kind in ("", "chat/")]
    renders = os.environ["ENGINE_VERSION"] in RENDERS_BY_DEFAULT or "--enable-scale-out" in sys.argv
    if worker.engine == "vllm" and renders:
        routes += [
            web.post(f"/v1/{kind}completions/render", worker.render) for kind in ("", "chat/")
        ]
    routes += [web.post("/release", worker.release), web.post("/served", worker.list_served)]
    await listen(worker.port, routes)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
