"""The magics in a real kernel, and the notebooks."""

import html
import re

import nbformat
import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec
from support import PYTHON, ROOT


class Kernel:
    def __init__(self, folder):
        self.folder = folder
        self.manager = KernelManager(transport="ipc", ip=str(folder / "k"))
        command = [str(PYTHON), "-m", "ipykernel_launcher", "-f", "{connection_file}", "--HistoryManager.enabled=False"]
        self.manager._kernel_spec = KernelSpec(argv=command)
        self.manager.start_kernel(cwd=folder)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(120)

    def outputs(self, request, on_stream=None):
        """The reply's status and the cell's outputs."""
        outputs = []
        while (message := self.client.get_iopub_msg(timeout=120))["content"] != {"execution_state": "idle"} or message[
            "parent_header"
        ].get("msg_id") != request:
            if message["msg_type"] in ("stream", "display_data", "execute_result", "error"):
                outputs.append(message["content"])
                if on_stream and message["msg_type"] == "stream":
                    on_stream()
        while (reply := self.client.get_shell_msg(timeout=120))["parent_header"]["msg_id"] != request:
            pass
        return reply["content"]["status"], outputs

    def run(self, code, status="ok", **options):
        outcome, outputs = self.outputs(self.client.execute(code, stop_on_error=False), **options)
        assert outcome == status, outputs
        return outputs

    def value(self, expression):
        return text(self.run(expression))


def text(outputs):
    return "\n".join(output.get("text") or output.get("data", {}).get("text/plain", "") for output in outputs)


def viewers(outputs):
    return [output["data"] for output in outputs if "<iframe" in output.get("data", {}).get("text/html", "")]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("kernel"))
    kernel.run("%load_ext cprof")
    kernel.run("import asyncio, cprof, time\ndef nap(): time.sleep(0.3)")
    yield kernel
    kernel.client.stop_channels()
    kernel.manager.shutdown_kernel()


def test_a_cell_assigns_awaits_and_shows_its_value(kernel):
    outputs = kernel.run("%%cprof --rate 500 --as p -o 'a b.folded'\nnap()\nx = await asyncio.sleep(0, 41)\nx + 1")
    assert outputs[0]["data"]["text/plain"] == "42" and kernel.value("x, p.stats.requested_rate") == "(41, 500.0)"
    (bundle,) = viewers(outputs)
    assert "nap" in bundle["image/svg+xml"] and "time.sleep" in bundle["text/plain"]
    page = html.unescape(
        re.fullmatch(r'<iframe [^>]*sandbox="allow-scripts"[^>]* srcdoc="([^"<]*)"></iframe>', bundle["text/html"])[1]
    )
    assert page.lower().startswith("<!doctype html") and not re.search(r"""(src|href)=["']?http""", page)
    folded = (kernel.folder / "a b.folded").read_text()
    assert re.search(r"^(exec [^;]*;)?<module> [^;]*;nap ", folded, re.M) and "IOPubThread._run" not in folded
    assert "time.sleep(0.3)" in kernel.value("p.source('nap')")
    assert viewers(kernel.run("p"))


def test_an_error_is_the_cells_own_and_stops_queued_cells(kernel):
    failing = kernel.client.execute("%%cprof\ntime.sleep(0.3)\n1 / 0")
    queued = kernel.client.execute("ran = True")
    status, outputs = kernel.outputs(failing)
    (error,) = [output for output in outputs if "ename" in output]
    assert (status, error["ename"]) == ("error", "ZeroDivisionError") and viewers(outputs)
    assert "line 3" in "".join(error["traceback"]) and "_magics.py" not in "".join(error["traceback"])
    assert kernel.outputs(queued)[0] == "aborted"
    while kernel.outputs(kernel.client.execute(""))[0] == "aborted":
        pass
    assert kernel.value("'ran' in dir()") == "False"


def test_an_interrupted_cell_still_shows_its_profile(kernel):
    cell = "%%cprof\nnap()\nprint('ready', flush=True)\nwhile True: nap()"
    outputs = kernel.run(cell, "error", on_stream=kernel.manager.interrupt_kernel)
    assert [output["ename"] for output in outputs if "ename" in output] == ["KeyboardInterrupt"]
    assert "nap" in viewers(outputs)[0]["image/svg+xml"]
    assert kernel.value("cprof._session._running") == "set()"


def test_line_magic_and_stacked_magics(kernel):
    assert kernel.value("%cprof -q --as=p  nap() or '{a}  \"b\"'") == "'{a}  \"b\"'"
    assert kernel.value("'nap' in [row.name for row in p.tree()]") == "True"
    assert viewers(kernel.run("%cprof y = 5")) and kernel.value("y") == "5"
    outputs = kernel.run("%%cprof\n%%time\nnap()")
    assert "Wall time" in text(outputs) and viewers(outputs)


@pytest.mark.parametrize("options", ["--colour", "--rate fast", "--as 1", "-o x.unknown", "--weight mass", "word"])
def test_a_wrong_option_is_one_line_and_runs_nothing(kernel, options):
    outputs = kernel.run(f"%%cprof {options}\nprint('ran')", "error")
    assert re.fullmatch(r"UsageError: .*\n", text(outputs)) and options.split()[-1] in text(outputs)


@pytest.mark.parametrize(
    ("name", "findings"),
    [
        ("1-first-profile", ["same clusters: True", r"%.*differences\*\*2"]),
        ("2-slow-request", ["the slow order: 30", "without_repeats"]),
        ("3-before-and-after", ["same result: True", "deepcopy", "strptime"]),
        ("4-python-and-lua", [r"'lua': 0\.\d", "avoid_walls", "scripts"]),
    ],
)
def test_notebook_finds_what_it_says(kernel, name, findings):
    notebook = nbformat.read(ROOT / f"notebooks/{name}.ipynb", as_version=4)
    nbformat.validate(notebook)
    kernel.run("%reset -f")
    outputs = [output for cell in notebook.cells if cell.cell_type == "code" for output in kernel.run(cell.source)]
    assert viewers(outputs) and not [output for output in outputs if output.get("name") == "stderr"]
    said = text([output for output in outputs if not viewers([output])])
    assert all(re.search(finding, said) for finding in findings), said
