"""One profile of a whole Dask cluster."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._cluster import ClusterSession
    from ._types import Path, Time


def profile(
    client: "Any", *, output: "Path | None" = None, gather_timeout: "Time" = 60, **options: "Any"
) -> "ClusterSession":
    """A `with` block that records this process and every worker, with a session's `options`.

    with cprof.dask.profile(client) as cluster:
        result.compute()
    cluster.profile().save("cluster.html")
    """
    from ._cluster import ClusterSession

    return ClusterSession(client, output, gather_timeout, options)
