"""Checks the structure of a Firefox Profiler file, since its real loader accepts most broken ones."""

import re
from itertools import pairwise

COLUMNS = {
    "stackTable": "frame prefixOffset",
    "frameTable": "func category subcategory line column address lib nativeSymbol inlineDepth innerWindowID "
    "originalLocation",
    "funcTable": "name isJS relevantForJS resource source lineNumber columnNumber originalLocation",
    "resourceTable": "name host type",
    "nativeSymbols": "libIndex address name functionSize",
    "sources": "id filename startLine startColumn sourceMapURL content",
    "sourceLocationTable": "source line column",
}


def check_table(table, columns):
    for column in columns.split():
        assert len(table[column]) == table["length"], column


def check_indices(column, limit, *none):
    assert all(cell in none or (type(cell) is int and 0 <= cell < limit) for cell in column)


def check_shared(profile, pages):
    shared, strings = profile["shared"], len(profile["shared"]["stringArray"])
    for name, columns in COLUMNS.items():
        check_table(shared[name], columns)
    stacks, frames, functions = shared["stackTable"], shared["frameTable"], shared["funcTable"]
    assert all(0 <= offset <= row for row, offset in enumerate(stacks["prefixOffset"]))
    parents = [row - offset if offset else None for row, offset in enumerate(stacks["prefixOffset"])]
    assert len(set(zip(parents, stacks["frame"], strict=True))) == stacks["length"]
    check_indices(stacks["frame"], frames["length"])
    check_indices(frames["func"], functions["length"])
    check_indices(frames["category"], len(profile["meta"]["categories"]), None)
    check_indices(frames["lib"], len(profile["libs"]), -1)
    assert all(address >= -1 for address in frames["address"])
    assert set(frames["innerWindowID"]) <= pages | {None}
    check_indices(functions["name"], strings)
    check_indices(functions["resource"], shared["resourceTable"]["length"], -1)
    check_indices(functions["source"], shared["sources"]["length"], None)
    check_indices(shared["resourceTable"]["name"], strings)
    check_indices(shared["sources"]["filename"], strings)


def check_payload(profile, data, schema, pages):
    formats = {field["key"]: field["format"] for field in schema["fields"]}
    for key, value in data.items():
        if key == "cause":
            check_indices([value["stack"]], profile["shared"]["stackTable"]["length"])
        elif key == "innerWindowID":
            assert value in pages
        elif key != "type" and formats[key].endswith("flow-id"):
            assert re.fullmatch("[0-9a-f]{16}", profile["shared"]["stringArray"][value])
        elif key != "type":
            assert type(value) in {"string": [str], "integer": [int], "decimal": [int, float]}[formats[key]], key


def check_markers(profile, markers, pages):
    schemas = {schema["name"]: schema for schema in profile["meta"]["markerSchema"]}
    assert len(schemas) == len(profile["meta"]["markerSchema"])
    check_table(markers, "name startTime endTime phase category data")
    check_indices(markers["name"], len(profile["shared"]["stringArray"]))
    check_indices(markers["category"], len(profile["meta"]["categories"]))
    nesting = []
    for start, end, phase, data in zip(*map(markers.get, ["startTime", "endTime", "phase", "data"]), strict=True):
        assert (phase == 0 and end is None) or (phase == 1 and end >= start)
        check_payload(profile, data, schemas[data["type"]], pages)
        if schemas[data["type"]].get("isStackBased"):
            nesting.append((start, end))
    ends = []
    for start, end in sorted(nesting, key=lambda span: (span[0], -span[1])):
        while ends and ends[-1] <= start:
            ends.pop()
        assert not ends or end <= ends[-1], "stack-based markers overlap"
        ends.append(end)


def check_firefox(profile):
    pages = {page["innerWindowID"] for page in profile["pages"]}
    assert len(pages) == len(profile["pages"]) and 0 not in pages
    assert profile["meta"]["symbolicated"] is True
    assert any(category["color"] == "grey" for category in profile["meta"]["categories"])
    check_shared(profile, pages)
    threads = profile["threads"]
    assert len({thread["tid"] for thread in threads}) == len(threads)
    for thread in threads:
        samples = thread["samples"]
        check_table(samples, "stack time weight" + " threadCPUDelta" * ("threadCPUDelta" in samples))
        check_indices(samples["stack"], profile["shared"]["stackTable"]["length"], None)
        assert all(a <= b for a, b in pairwise(samples["time"]))
        assert set(thread["usedInnerWindowIDs"]) <= pages
        check_markers(profile, thread["markers"], pages)
    for counter in profile["counters"]:
        check_table(counter["samples"], "time count")
        assert threads[counter["mainThreadIndex"]]["pid"] == counter["pid"]
        assert counter["samples"]["count"][0] == 0
        assert all(a <= b for a, b in pairwise(counter["samples"]["time"]))
