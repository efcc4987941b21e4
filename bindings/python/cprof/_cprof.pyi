from collections.abc import Callable, Iterable, Iterator, Mapping
from threading import Thread as PythonThread
from types import GenericAlias
from typing import (
    Any,
    Generic,
    Literal,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    final,
    overload,
    type_check_only,
)

from typing_extensions import Self, disjoint_base

from ._chunks import ChunkUpdate
from ._types import Path, Time

_Field: TypeAlias = str | SupportsIndex | SupportsFloat | None
_FieldType: TypeAlias = type[str] | type[int] | type[float] | type[bool]
_Done: TypeAlias = Callable[[Any, BaseException | None], object]
_F = TypeVar("_F", bound=Callable[..., Any])
_R_co = TypeVar("_R_co", bound=Row, covariant=True)

__version__: str

class Error(Exception): ...
class OptionError(Error, ValueError): ...
class StateError(Error, RuntimeError): ...
class FileError(Error, OSError): ...
class FormatError(Error, ValueError): ...

# ---- Markers

@final
class Flow:
    def __new__(cls, id: Flow | int | None = None) -> Self: ...
    @classmethod
    def of(cls, object: object, /) -> Flow: ...
    @classmethod
    def scoped(cls, value: int, /) -> Flow: ...
    @property
    def id(self) -> int: ...
    def __int__(self) -> int: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Span:
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...
    def __call__(self, function: _F, /) -> _F: ...
    def _copy(self) -> Span: ...
    def _suspend(self) -> None: ...
    def _resume(self) -> None: ...

def mark(
    name: str,
    /,
    text: str | None = None,
    *,
    category: str | None = None,
    flow: Flow | int | None = None,
    end_flow: Flow | int | None = None,
    stack: bool = False,
    fields: dict[str, Any] | None = None,
    **more_fields: _Field,
) -> None: ...
@overload
def span(function: _F, /) -> _F: ...
@overload
def span(
    name: str,
    /,
    text: str | None = None,
    *,
    category: str | None = None,
    flow: Flow | int | None = None,
    end_flow: Flow | int | None = None,
    stack: bool = False,
    fields: dict[str, Any] | None = None,
    **more_fields: _Field,
) -> Span: ...
@overload
def page(function: _F, /) -> _F: ...
@overload
def page(name: str, /, *, fields: dict[str, Any] | None = None, **more_fields: _Field) -> Span: ...
def start_method_tracing(
    path: Path | None = None, buffer_size: int = 0, flags: int = 0, interval_us: int = 0
) -> bool: ...
def stop_method_tracing() -> str | None: ...
def clear_pages() -> None: ...
def counter(name: str, value: SupportsFloat, /) -> None: ...
def thread_cpu_time_ns(thread: PythonThread | int | None = None) -> int | None: ...

@final
class MarkerType:
    def __new__(
        cls,
        name: str,
        /,
        *,
        label: str | None = None,
        category: str | None = None,
        fields: dict[str, _FieldType] | None = None,
        **more_fields: _FieldType,
    ) -> Self: ...
    def mark(
        self,
        text: str | None = None,
        *,
        category: str | None = None,
        flow: Flow | int | None = None,
        end_flow: Flow | int | None = None,
        stack: bool = False,
        fields: dict[str, Any] | None = None,
        **more_fields: _Field,
    ) -> None: ...
    def span(
        self,
        text: str | None = None,
        *,
        category: str | None = None,
        flow: Flow | int | None = None,
        end_flow: Flow | int | None = None,
        stack: bool = False,
        fields: dict[str, Any] | None = None,
        **more_fields: _Field,
    ) -> Span: ...

# ---- Profiles. At run time every row is a Row; the classes below it give each table's columns.

@disjoint_base
class Row:
    def __getattribute__(self, name: str, /) -> Any: ...
    def __getitem__(self, name: str, /) -> Any: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...
    def keys(self) -> list[str]: ...

@type_check_only
class Process(Row):
    pid: int
    parent: int
    name: str
    command: str
    host: str
    start: int
    end: int
    exit_status: int | None
    exit_signal: int | None

@type_check_only
class Thread(Row):
    name: str
    tid: int
    pid: int
    cpu: int | None
    wall: int
    start: int
    end: int
    main: bool
    parked: bool
    tasks: bool
    process: Process

@type_check_only
class Frame(Row):
    name: str
    file: str | None
    line: int | None
    kind: Literal["python", "lua", "native", "invented"]
    first_line: int | None

@type_check_only
class Page(Row):
    name: str
    start: int
    end: int
    thread: Thread
    fields: Mapping[str, str | int | float | bool]
    parent: Page | None
    error: str | None
    cut: bool

@type_check_only
class Sample(Row):
    time: int
    thread: Thread
    wall: int
    cpu: int | None
    state: str
    gil: str | None
    stack: list[Frame]
    page: Page | None

@type_check_only
class Marker(Row):
    name: str
    text: str | None
    category: str | None
    start: int
    end: int | None
    thread: Thread
    fields: Mapping[str, str | int | float | bool]
    flow: int | None
    end_flow: int | None
    page: Page | None
    type: str | None
    error: str | None
    cut: bool
    text_cut: bool
    stack: list[Frame] | None

@type_check_only
class RecordedFlow(Row):
    id: int
    markers: list[Marker]
    ended: bool
    start: int
    end: int

@type_check_only
class Counter(Row):
    name: str
    time: int
    value: float
    thread: Thread

@type_check_only
class Stats(Row):
    rate: float
    requested_rate: float
    samples: int
    markers: int
    dropped: int
    overwritten: int
    discarded: int
    markers_dropped: int
    markers_overwritten: int
    markers_discarded: int
    own_cpu: int
    cpu: int
    wall: int
    duration: int

@final
class Table(Generic[_R_co]):
    @property
    def columns(self) -> list[str]: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[_R_co]: ...
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> _R_co: ...
    @overload
    def __getitem__(self, index: slice, /) -> list[_R_co]: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...
    def __class_getitem__(cls, item: Any, /) -> GenericAlias: ...

@final
class Profile:
    @property
    def processes(self) -> Table[Process]: ...
    @property
    def threads(self) -> Table[Thread]: ...
    @property
    def samples(self) -> Table[Sample]: ...
    @property
    def markers(self) -> Table[Marker]: ...
    @property
    def flows(self) -> Table[RecordedFlow]: ...
    @property
    def counters(self) -> Table[Counter]: ...
    @property
    def pages(self) -> Table[Page]: ...
    @property
    def stats(self) -> Stats: ...
    @property
    def problems(self) -> list[str]: ...
    @property
    def notes(self) -> list[str]: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def unix_start(self) -> int: ...
    def top(self, n: int = 20, **options: object) -> Table[Row]: ...
    def tree(self, **options: object) -> Table[Row]: ...
    def callers(self, function: str, **options: object) -> Table[Row]: ...
    def callees(self, function: str, **options: object) -> Table[Row]: ...
    def source(self, function: str | None = None, **options: object) -> Table[Row]: ...
    def span_stats(self, n: int | None = None, **options: object) -> Table[Row]: ...
    def page_stats(self, n: int | None = None, **options: object) -> Table[Row]: ...
    def flow_stats(self, n: int | None = None, **options: object) -> Table[Row]: ...
    def vs_typical(self, n: int | None = None, **options: object) -> Table[Row]: ...
    def diff(self, other: Profile, /, **options: object) -> Table[Row]: ...
    def filter(self, **filters: object) -> Profile: ...
    def report(self, **options: object) -> str: ...
    def save(self, path: Path, /, **options: object) -> None: ...
    def export(self, suffix: str, /, **options: object) -> bytes: ...

def load(path: Path, /) -> Profile: ...
def loads(data: bytes | bytearray | memoryview, /) -> Profile: ...
def merge(profiles: Iterable[Profile], /, **options: object) -> Profile: ...

# ---- For the package itself

@final
class Handle:
    def __new__(cls, backend: str, number: int, /) -> Self: ...
    def configure(self, **options: object) -> None: ...
    def setup(self, config: bytes, /) -> None: ...
    def watch_stops(self, wanted: bool, /) -> None: ...
    def state(self) -> str: ...
    def start(self) -> None: ...
    def ensure_started(self) -> None: ...
    def stop(self) -> None: ...
    def pause(self) -> None: ...
    def resume(self) -> None: ...
    def pause_sampling(self) -> None: ...
    def resume_sampling(self) -> None: ...
    def clear_pages(self) -> None: ...
    def flush(self, timeout: Time | None, /) -> bool: ...
    def wait_for_sample(self, timeout: Time | None, /) -> bool: ...
    def profile(self, progress: Callable[[float, str], object] | None, /) -> Profile: ...
    def read(self, take_piece: Callable[[bytes], object], /) -> None: ...
    def next_chunk_update(self, timeout: Time | None, /) -> ChunkUpdate | None: ...
    def destroy_chunks(self, at_or_before: int, /) -> None: ...
    def start_async(self, done: _Done, /) -> None: ...
    def stop_async(self, done: _Done, /) -> None: ...
    def profile_async(self, done: _Done, /) -> None: ...
    def flush_async(self, done: _Done, timeout: Time | None, /) -> None: ...
    def save_async(self, done: _Done, path: Path, last: Time | None, /) -> None: ...

def environment() -> list[tuple[bytes, bytes | None]]: ...
def parse_time(name: str, value: Time, /) -> int: ...
def update_hooks() -> None: ...
def in_callback() -> bool: ...
def end_callbacks() -> None: ...
