"""The program that the manual's examples speak of: a script, and a WSGI application."""

import json
import threading
import time
import zlib

import cprof


def encode():
    return zlib.compress(json.dumps(list(range(2000))).encode())


def work(seconds=0.02):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        encode()


def app(environ, start_response):
    start_response("200 OK", [])
    return [encode()]


def main():
    worker = threading.Thread(target=work, args=[0.1], name="worker")
    worker.start()
    for rows in range(8):
        with cprof.page("GET /items"), cprof.span("request"):
            with cprof.span("parse"):
                work(0.01)
            with cprof.span("query", rows=rows):
                time.sleep(0.1 if rows == 0 else 0.005)
    worker.join()


if __name__ == "__main__":
    main()
