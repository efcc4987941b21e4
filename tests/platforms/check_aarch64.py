"""The aarch64 build, on an emulated machine with a real kernel. It boots once, records, and sends back its files."""

import base64
import io
import shlex
import shutil
import tarfile

import pytest
from pytest import approx
from support import BUILD, CPROF, ROOT, TOOLS, WORKLOADS, names, run, stacks, write

SYSTEM, CROSS = TOOLS / "arm64", BUILD / "aarch64"
INIT = """
    #!/bin/busybox sh
    busybox() { /bin/busybox "$@"; }
    busybox mkdir -p /proc /dev /tmp /out
    busybox mount -t proc proc /proc && busybox mount -t devtmpfs dev /dev && cd /out
    export PATH=/cprof/bin:/usr/bin
    record() { name=$1; shift; cprof run -o "$name.cprof" "$@" > "$name.out" 2> "$name.err"; echo $? > "$name.status"; }
    record native /work/link_register
    record signed /work/signed
    record sleeps python3 -c "import ctypes; print(ctypes.CDLL('/work/sleeps.so').disturbed_waits(100))"
    (busybox mkdir /tmp/links; cd /tmp/links; cprof run -q /work/interrupted 20 0 > /out/interrupted.out)
    record confined /work/confines allowlist
    record torn --rate 5000 python3 /work/torn.py
    record mixed python3 /work/mixed.py
    record lua lua5.4 /work/split.lua
    for suffix in json pftrace folded; do cprof convert mixed.cprof "there.$suffix"; done
    echo BEGIN; busybox tar c . | busybox gzip | busybox base64; echo END
    busybox sleep 1
    busybox poweroff -f
"""
MIXED = """
    import threading, time, zlib, cprof
    def inner(item): return zlib.compress(bytes(range(256)) * 400)
    def outer(): return sorted(range(30), key=inner)
    def nap(): time.sleep(0.2)
    with cprof.span("work"): outer()
    thread = threading.Thread(target=nap); thread.start(); thread.join()
"""


def fill_guest(guest):
    for part in ["bin", "lib"]:
        shutil.copytree(CROSS / part, guest / "cprof" / part)
    package = guest / "usr/lib/python3/dist-packages/cprof"
    shutil.copytree(ROOT / "bindings/python/cprof", package)
    shutil.copy(ROOT / "bindings/python/cprof.pth", package.parent)
    version = (SYSTEM / "usr/bin/python3").resolve().name.removeprefix("python").replace(".", "")
    shutil.copy(CROSS / "python/debian/_cprof.so", package / f"_cprof.cpython-{version}-aarch64-linux-gnu.so")
    (package / "_prefix").symlink_to("/cprof")
    work = guest / "work"
    work.mkdir()
    compiler = "aarch64-linux-gnu-gcc", "-O2", "-D_GNU_SOURCE", "-fomit-frame-pointer"
    run(*compiler, ROOT / "tests/platforms/link_register.c", "-o", work / "link_register")
    run(*compiler, "-mbranch-protection=standard", ROOT / "tests/platforms/link_register.c", "-o", work / "signed")
    run(*compiler, ROOT / "tests/programs/native/sleeps.c", "-shared", "-fPIC", "-o", work / "sleeps.so")
    for name in "interrupted", "confines":
        run(*compiler, ROOT / f"tests/programs/native/{name}.c", "-o", work / name)
    write(work / "torn.py", (WORKLOADS / "torn.py").read_text().replace("1_000_000", "10_000"))
    write(work / "mixed.py", MIXED)
    write(work / "split.lua", (WORKLOADS / "split.lua").read_text().replace("for _ = 1, 5 do", "do"))
    write(guest / "init", INIT).chmod(0o755)


def pack(folder, tops, archive):
    """Appends to an initramfs, which may be several archives one after another."""
    unneeded = r".*/\(.*\.a\|modules\|gconv\|perl.*\|udev\|config-3.*\)"
    files = run("find", *tops, "-regex", unneeded, "-prune", "-o", "-print", cwd=folder).stdout
    run("sh", "-c", 'cpio -o -H newc --quiet >> "$0"', archive, input=files, cwd=folder)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aarch64")
    fill_guest(folder / "guest")
    pack(folder / "guest", ["."], folder / "initramfs")
    pack(SYSTEM, ["bin", "lib", "usr/bin", "usr/lib"], folder / "initramfs")
    # With -icount the guest's clock follows its instructions, so a busy host changes nothing.
    machine = shlex.split(
        "-M virt -cpu max,pauth-impdef=on,sve=off -m 1024 -icount shift=1,sleep=off -nic none -nographic -no-reboot"
    )
    kernel = ["-kernel", next(SYSTEM.glob("boot/vmlinuz-*")), "-append", "console=ttyAMA0 quiet panic=-1"]
    console = run(
        "qemu-system-aarch64", *machine, *kernel, "-initrd", folder / "initramfs", input="", timeout=900
    ).stdout
    (folder / "initramfs").unlink()
    write(folder / "console", console)
    assert "\nEND" in console, console
    sent = base64.b64decode(console.split("BEGIN\n")[1].split("\nEND")[0])
    with tarfile.open(fileobj=io.BytesIO(sent)) as archive:
        archive.extractall(folder / "out", filter="data")
    return folder / "out"


pytestmark = pytest.mark.timeout(1000)


@pytest.mark.parametrize("name", ["native", "sleeps", "torn", "mixed", "lua"])
def test_programs_end_well_and_get_a_report(out, name):
    report = (out / f"{name}.err").read_text()
    assert (out / f"{name}.status").read_text() == "0\n" and "Hot path" in report, report


@pytest.mark.parametrize(
    "chain",
    [
        ["main", "large_frame", "work", "frameless"],
        ["main", "sized_at_run_time", "work", "frameless"],
        ["main", "blocked", "poll"],
        ["main", "blocked_with_no_frame", "syscall"],
        ["main", "signalled", "interrupted", "handler", "work", "frameless"],
    ],
    ids=lambda chain: chain[1],
)
@pytest.mark.parametrize("program", ["native", "signed"])
def test_whole_native_stacks(out, program, chain):
    found = stacks(out / f"{program}.cprof")
    assert sum(seconds for stack, seconds in found.items() if names(stack) == chain) == approx(0.1, abs=0.015)


def test_a_wait_whose_caller_cannot_be_proved_is_a_marked_cut(out):
    found = stacks(out / "native.cprof").under("[truncated]")
    assert [names(stack) for stack in found] == [["[truncated]", "syscall"]]
    assert found.total == approx(0.1, abs=0.015)


def test_samples_in_the_vdso_have_their_name_and_callers(out):
    found = stacks(out / "native.cprof").under("in_the_vdso")
    assert found.total == approx(0.1, abs=0.015)
    assert found.under("__kernel_clock_gettime").total > 0.03


def test_waits_are_never_interrupted(out):
    assert (out / "sleeps.out").read_text() == "0\n"


def test_the_programs_signal_ends_its_wait(out):
    assert (out / "interrupted.out").read_text().split()[:2] == ["20", "20"]


def test_cprof_leaves_before_an_allowlist(out):
    assert (out / "confined.out").read_text() == "done\n"


def test_no_python_stack_is_torn(out):
    found = stacks(out / "torn.cprof")
    chains = {tuple(names([frame for frame in stack if "torn.py" in frame])) for stack in found} - {()}
    assert chains <= {
        ("<module>", *(f"{side}_{i + 1}" for i in range(n))) for side in ("left", "right") for n in range(5)
    }
    assert {chain[-1] for chain in chains} >= {"left_4", "right_4"}


def test_python_and_c_are_in_true_order(out):
    found = stacks(out / "mixed.cprof", "--idle")
    assert found.under("nap").under("time.sleep").total == approx(0.2, abs=0.02)
    order = ["outer", "sorted", "inner", "zlib.compress", "deflate"]
    assert found.under("deflate").total > 0.02
    for stack in found.under("deflate"):
        assert [name for name in names(stack) if name in order] == order


def test_stubs_of_the_plt_do_not_cut_stacks(out):
    found = stacks(out / "lua.cprof", "--weight", "cpu")
    # Some library's _fini, which has no unwind data, may be sampled at exit.
    assert found.under("[truncated]").under("main chunk").total < 0.005 * found.under("main chunk").total


def test_lua_shares(out):
    found = stacks(out / "lua.cprof")
    for line in (out / "lua.out").read_text().splitlines()[:4]:
        _, name, seconds = line.split()
        defined = next(
            n
            for n, text in enumerate((WORKLOADS / "split.lua").read_text().splitlines(), 1)
            if f"function {name}(" in text
        )
        sampled = sum(time for stack, time in found.items() if any(f"split.lua:{defined})" in frame for frame in stack))
        assert sampled == approx(float(seconds), rel=0.15)  # os.clock counts the recorder, which shares the one CPU


@pytest.mark.parametrize("suffix", ["json", "pftrace", "folded"])
def test_exports_equal_this_machines(out, suffix):
    run(CPROF, "convert", out / "mixed.cprof", out / f"here.{suffix}")
    assert (out / f"here.{suffix}").read_bytes() == (out / f"there.{suffix}").read_bytes()
