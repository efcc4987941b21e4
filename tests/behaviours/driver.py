"""Carries out the steps of test_behaviours.py in Python, and prints a line for each."""

import sys
import time
from pathlib import Path

import cprof

sessions, spans, pages, callbacks = [], {}, [], []
Query = cprof.MarkerType("query", sql=str, rows=int, label="{sql}")
anchor = object()
FLOWS = {"new": cprof.Flow(), "global": cprof.Flow(7), "scoped": cprof.Flow.scoped(7), "object": cprof.Flow.of(anchor)}


def value_of(key, text):
    if key.endswith("flow"):
        return FLOWS[text]
    if text in ("true", "false"):
        return text == "true"
    if text[0].isdigit() and text[-1].isdigit():
        return float(text) if "." in text else int(text)
    return text


def on_stop(*_):
    try:
        sessions[-1].flush()
        callbacks.append("blocked")
    except cprof.Error:
        callbacks.append("refused")


def step(verb, words, options):
    session = sessions[-1] if sessions else None
    match verb:
        case "new":
            sessions.append(cprof.Session(on_stop=on_stop, **options))
        case "config":
            sessions.append(cprof.Session.from_config(Path(words[0]).read_bytes(), on_stop=on_stop))
        case "swap":
            sessions.reverse()
        case "state":
            return session.state
        case "flush" | "wait_for_sample":
            return getattr(session, verb)()
        case "flush_async":
            return session.flush_async().result()
        case "start_async" | "stop_async" | "save_async":
            getattr(session, verb)(*words).result()
        case "profile":
            session.profile().save(words[0])
        case "profile_async":
            session.profile_async().result().save(words[0])
        case "read":
            with open(words[0], "ab") as file:
                file.writelines(session.read())
        case "trim":
            session.destroy_chunks(session.next_chunk_update(5).newest_done)
        case "callbacks":
            deadline = time.monotonic() + 5
            while len(callbacks) < int(words[0]) and time.monotonic() < deadline:
                time.sleep(0.001)
            return " ".join(callbacks)
        case "mark":
            cprof.mark(words[0], *[options.pop("text")] if "text" in options else [], **options)
        case "flood":
            for number in range(20000):
                cprof.mark("flood", number=number)
        case "query":
            Query.mark(**options)
        case "begin":
            spans[words[0]] = cprof.span(words[0], **options).__enter__()
        case "end":
            spans[words[0]].__exit__(None, None, None)
        case "fail":
            spans[words[0]].__exit__(ValueError, ValueError("boom"), None)
        case "page":
            pages.append(cprof.page(words[0]).__enter__())
        case "end_page":
            pages.pop().__exit__(None, None, None)
        case "clear_pages":
            cprof.clear_pages()
        case "counter":
            cprof.counter(words[0], float(words[1]))
        case "spin":
            start = cprof.thread_cpu_time_ns()
            while cprof.thread_cpu_time_ns() - start < 30e6:
                sum(range(10000))
        case _:
            getattr(session, verb)(**options)
    return "ok"


for line in sys.stdin:
    verb, *words = line.split()
    options = {key: value_of(key, text) for key, text in (word.split("=") for word in words if "=" in word)}
    try:
        print(str(step(verb, words, options)).lower())
    except cprof.Error:
        print("error")
