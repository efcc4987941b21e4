"""Prints one line about each FILE:VIEW, for comparison with the table of behaviours."""

import sys

import cprof


def marker(row):
    facts = [row.name, "span" * (row.end is not None), "cut" * row.cut, "text_cut" * row.text_cut]
    facts += [f"text={row.text}" if row.text and not row.text_cut else "", "failed" * ("boom" in (row.error or ""))]
    facts += [f"category={row.category}" * bool(row.category), f"page={row.page.name}" if row.page else ""]
    facts += ["typed" * bool(row.type), "stack" * bool(row.stack)]
    facts += [f"{key}={value!r}" for key, value in sorted(row.fields.items())]
    return " ".join(fact for fact in facts if fact)


def flood(profile):
    """Of markers numbered from 0: which ends survive, and whether the loss is counted."""
    numbers = [row.fields["number"] for row in profile.markers]
    stats = profile.stats
    lost = stats.markers_dropped + stats.markers_overwritten + stats.markers_discarded
    counted = len(numbers) + lost == 20000
    return f"first={numbers[0] == 0} last={numbers[-1] == 19999} counted={counted}"


VIEWS = {
    "markers": lambda profile: ", ".join(map(marker, profile.markers)) or "none",
    "flows": lambda profile: ", ".join(
        " ".join([row.name for row in flow.markers] + ["ended"] * flow.ended) for flow in profile.flows
    ),
    "counters": lambda profile: ", ".join(
        f"{row.name}={row.value:g}" for row in profile.counters if row.name == "queue"
    ),
    "pages": lambda profile: ", ".join(page.name for page in profile.pages) or "none",
    "sampled": lambda profile: str(len(profile.samples) > 0).lower(),
    "sampled_pages": lambda profile: ", ".join({row.page.name for row in profile.samples if row.page}),
    "rate": lambda profile: f"{profile.stats.requested_rate:g}",
    "flood": flood,
    "first": lambda profile: "kept" if any(row.name == "a" for row in profile.markers) else "gone",
}

for argument in sys.argv[1:]:
    path, view = argument.split(":")
    print(VIEWS[view](cprof.load(path)))
