"""Serves profiler.proto.InternalCpuService for `cprof daemon`: grpc_gateway.py SOCKET ADDRESS [TOKEN_FILE].

The messages pass through as bytes; the daemon reads them and decides.
"""

import asyncio
import ctypes
import hmac
import os
import socket
import sys
from pathlib import Path
from typing import Any, NoReturn

LARGEST_REQUEST = 64 << 20
LONGEST_UPLOAD = 10
MOST_CALLS = 256
FAILURE, USAGE = 1, 2
# By cprof_status.
CODES = {1: "INVALID_ARGUMENT", 2: "RESOURCE_EXHAUSTED", 4: "INVALID_ARGUMENT"}


def fail(status: int, message: str) -> NoReturn:
    print(f"cprof: {message}", file=sys.stderr)
    sys.exit(status)


try:
    import grpc
except ImportError:
    fail(FAILURE, f"--grpc needs grpcio: run `{sys.executable} -m pip install grpcio`, or set CPROF_PYTHON")


class Service:
    def __init__(self, daemon: str, token: bytes) -> None:
        self.daemon = os.fsencode(daemon)
        self.token = token
        self.core = ctypes.CDLL(str(Path(__file__).parent.parent / "libcprof.so.0"))
        self.core.cprof_last_error.restype = ctypes.c_char_p

    def relay(self, request: bytes) -> tuple[int, bytes]:
        """A status, and the response or the cause of the failure."""
        response, size = ctypes.create_string_buffer(16), ctypes.c_size_t()
        status = self.core.cp_trace_event_relay(
            self.daemon, request, ctypes.c_size_t(len(request)), response, ctypes.byref(size)
        )
        return status, self.core.cprof_last_error() if status else response.raw[: size.value]

    async def send_trace_event(self, _requests: Any, context: Any) -> bytes:
        given = str(dict(tuple(context.invocation_metadata())).get("authorization", "")).encode(errors="replace")
        if self.token and not hmac.compare_digest(given, b"Bearer " + self.token):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "send the metadata 'authorization: Bearer TOKEN'")
        try:
            request = await asyncio.wait_for(context.read(), LONGEST_UPLOAD)
        except asyncio.TimeoutError:
            await context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "the request took too long")
        if not isinstance(request, bytes):
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the request is missing")
        status, answer = await asyncio.to_thread(self.relay, request)
        if status:
            await context.abort(grpc.StatusCode[CODES.get(status, "UNAVAILABLE")], answer.decode(errors="replace"))
        return answer


def read_token(file: str) -> bytes:
    try:
        token = (Path(file).read_bytes() if file else os.environb.get(b"CPROF_GRPC_TOKEN", b"")).strip()
    except OSError as error:
        fail(FAILURE, f"cannot read {file}: {error.strerror}")
    if file and not token:
        fail(USAGE, f"{file} holds no token")
    return token


def socket_path(address: str) -> str:
    """Empty for any address that other users could reach."""
    if address.startswith("unix:"):
        return os.path.abspath(address.removeprefix("unix:").removeprefix("//"))
    return os.path.abspath(address) if address.startswith("/") or ":" not in address else ""


async def serve(daemon: str, address: str, token_file: str = "") -> None:
    token, path = read_token(token_file), socket_path(address)
    if not path and not token:
        fail(USAGE, f"--grpc {address} is open to other users, so it needs --token-file or CPROF_GRPC_TOKEN")
    # gRPC would take the path from whoever listens there.
    with socket.socket(socket.AF_UNIX) as probe:
        if path and os.path.exists(path) and probe.connect_ex(path) == 0:
            fail(FAILURE, f"something is listening at {path} already")
    options = [("grpc.max_receive_message_length", LARGEST_REQUEST), ("grpc.so_reuseport", 0)]
    server = grpc.aio.server(options=options, maximum_concurrent_rpcs=MOST_CALLS)
    # On the wire a stream of one request is a unary call. Taking it so lets the token be checked before it is read.
    method: Any = grpc.stream_unary_rpc_method_handler(Service(daemon, token).send_trace_event)
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler("profiler.proto.InternalCpuService", {"SendTraceEvent": method})]
    )
    try:
        port = server.add_insecure_port(f"unix:{path}" if path else address)
    except RuntimeError:
        fail(FAILURE, f"cannot serve gRPC at {address}")
    await server.start()
    print("cprof: serving gRPC at", f"unix:{path}" if path else f"{address.rsplit(':', 1)[0]}:{port}", file=sys.stderr)
    await asyncio.to_thread(sys.stdin.read)
    await server.stop(1)


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
