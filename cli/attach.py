"""Makes a running Python load cprof and stand by. That process's own interpreter runs this: attach.py PID LIBDIR."""

import os
import shutil
import sys
import tempfile
import time

PATIENCE = 3

# What the process runs. It lets nothing escape, and removes its folder unless it has an error to leave there.
SCRIPT = """
def stand_by(folder, package):
    import os, sys
    try:
        import importlib.machinery, importlib.util
        if "cprof" not in sys.modules and not importlib.util.find_spec("cprof"):
            if not os.path.exists(os.path.join(package, "_cprof" + importlib.machinery.EXTENSION_SUFFIXES[0])):
                raise ImportError(f"it lacks cprof; install it with `{sys.executable} -m pip`; no restart is needed")
            spec = importlib.util.spec_from_file_location("cprof", os.path.join(package, "__init__.py"))
            sys.modules["cprof"] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(sys.modules["cprof"])
            except Exception:
                del sys.modules["cprof"]
                raise
        import cprof
        cprof.Session(standby=True, children=False).start()
        os.remove(os.path.join(folder, "script.py"))
        os.rmdir(folder)
    except Exception as error:
        try:
            with open(os.path.join(folder, "draft"), "w", errors="replace", encoding="utf-8") as file:
                file.write(str(error))
            os.rename(file.name, os.path.join(folder, "error"))
        except OSError:
            pass
"""


def attach(pid: int, library_folder: str) -> str:
    """Returns what went wrong, if anything."""
    remote_exec = getattr(sys, "remote_exec", None)
    if not remote_exec:
        return f"it is Python {sys.version_info[0]}.{sys.version_info[1]}, and attaching needs 3.14 or later"
    folder = tempfile.mkdtemp(prefix="cprof-attach-")
    script, error = os.path.join(folder, "script.py"), os.path.join(folder, "error")
    package = os.path.dirname(os.path.dirname(library_folder))  # where pip has installed the command
    with open(script, "w") as file:
        file.write(f"{SCRIPT}\nstand_by({folder!a}, {package!a})\n")
    try:
        remote_exec(pid, script)
    except PermissionError:
        shutil.rmtree(folder)
        return "the system forbids it; try as root, or with CAP_SYS_PTRACE"
    except Exception as failure:
        shutil.rmtree(folder)
        return str(failure).rstrip(".")
    deadline = time.monotonic() + PATIENCE
    while os.path.exists(script) and not os.path.exists(error):
        # The request cannot be taken back, so the script stays, or the process would print an error later.
        if time.monotonic() > deadline:
            return f"its main thread ran no Python code for {PATIENCE} s; try again once it has"
        time.sleep(0.01)
    if not os.path.exists(error):
        return ""
    with open(error, encoding="utf-8") as file:
        problem = file.read()
    shutil.rmtree(folder)
    return problem or "cprof failed to load in it"


if __name__ == "__main__":
    problem = attach(int(sys.argv[1]), sys.argv[2])
    print(problem, end="")
    sys.exit(bool(problem))
