"""What profiles of Lua programs say, and that the programs run as they do alone."""

import shutil

import pytest
from lua_support import LUAS, MODULE_PATH, OTHER_LUAS, PROGRAMS, build_host, build_module
from support import (
    BUILD,
    CPROF,
    PYTHON,
    ROOT,
    WORKLOADS,
    Stacks,
    compile_c,
    names,
    pkg_config,
    record,
    run,
    stacks,
    write,
)

PRELUDE = """\
local helper = require "helper"
local function spin(seconds) local start = os.clock()
  repeat for i = 1, 20000 do local _ = i % 7 end until os.clock() - start > (seconds or 0.06) end
"""


@pytest.fixture(scope="module")
def helper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    build_module(PROGRAMS / "helper.c", folder)
    return {"LUA_CPATH_5_4": f"{folder}/?.so;;"}


@pytest.fixture
def profile_of(tmp_path, helper):
    def profile_of(source, lua="debian", options=()):
        script = write(tmp_path / "app.lua", source)
        script.write_text(PRELUDE + script.read_text())
        return record(tmp_path, LUAS[lua], "app.lua", env=helper, options=options)[0]

    return profile_of


def cpu(profile, *options):
    return stacks(profile, "--weight", "cpu", *options)


def below(found, path):
    """Seconds in the stacks that hold exactly this run of frames."""
    return sum(seconds for stack, seconds in found.items() if f" > {path} > " in f" > {' > '.join(names(stack))} > ")


def test_shares_match_the_scripts_own_timing(tmp_path):
    result = run(CPROF, "run", "-q", WORKLOADS / "split.lua", cwd=tmp_path)
    truth = {words[1]: float(words[2]) for words in map(str.split, result.stdout.splitlines()) if words[0] == "truth"}
    found = cpu(tmp_path / "profile.cprof")
    assert len(truth) == 4
    for name, seconds in truth.items():
        assert found.under(name).total / found.total == pytest.approx(seconds / sum(truth.values()), abs=0.02)
    assert below(found, "c_function > string.gsub") > 0.9 * found.under("c_function").total


@pytest.mark.parametrize("lua", LUAS)
def test_coroutines_and_c_calls_are_in_true_order(profile_of, lua):
    source = """
        local function innermost() spin(); coroutine.yield(); spin() end
        local function middle() local co = coroutine.create(innermost); coroutine.resume(co); coroutine.resume(co) end
        local function scheduled() pcall(function() coroutine.yield(); helper.spin(0.06) end) end
        local function callback() spin() end
        local function unprotected() spin() end
        local function calls_back() helper.call_on_main(callback, true); helper.call_on_main(unprotected) end
        local function suspended() coroutine.yield() end
        local function called() helper.call(callback) end
        local parked = coroutine.wrap(suspended); parked()
        coroutine.wrap(middle)()
        helper.resume(scheduled)
        coroutine.wrap(calls_back)()
        helper.call(called)
    """
    found = cpu(profile_of(source, lua))
    for path in [
        "coroutine.wrap > middle > coroutine.resume > innermost > spin",
        "helper.resume > helper_resume > scheduled > pcall > anonymous > helper.spin > helper_spin > native_spin",
        "coroutine.wrap > calls_back > helper.call_on_main > helper_call_on_main > callback > spin",
        "coroutine.wrap > calls_back > helper.call_on_main > helper_call_on_main > unprotected > spin",
        "helper.call > helper_call > called > helper.call > helper_call > callback > spin",
    ]:
        assert below(found, f"main chunk > {path}") > 0.03, (path, found)
    assert found.under("suspended").total < 0.005
    attached = found.under("main chunk")  # a sample from before that has only native frames
    assert not [name for stack in attached for name in names(stack) if name.startswith(("luaV_", "luaD_", "lua_"))]


def test_a_suspended_coroutine_gets_no_time(profile_of):
    source = """
        local function suspended() while true do coroutine.yield() end end
        local resume = coroutine.wrap(suspended)
        for _ = 1, 10 do resume(); helper.spin(0.01) end
    """
    found = cpu(profile_of(source)).under("native_spin")
    assert found.total > 0.05 and not found.under("suspended")


def test_coroutine_made_before_the_start_without_native_frames(tmp_path, helper):
    source = """
        local function early() coroutine.yield(); spin() end
        local resume = coroutine.wrap(early); resume()
        local session <close> = require("cprof").session{ native = false, output = "own.cprof" }:start()
        resume()
    """
    write(tmp_path / "app.lua", PRELUDE + source)
    run("lua5.4", "app.lua", cwd=tmp_path, env={"LUA_CPATH_5_4": f"{MODULE_PATH};{helper['LUA_CPATH_5_4']}"})
    assert below(cpu(tmp_path / "own.cprof"), "main chunk > coroutine.wrap > early > spin") > 0.03


def test_names(profile_of, tmp_path):
    module = """
        local M = { Class = {} }
        local function private(work) work() end
        function M.exported(work) return private(work) end
        function M.Class.method(work) work() end
        local function make() return function(work) work() end end
        M.first, M.second = make(), make()
        return M
    """
    write(tmp_path / "library.lua", module)
    source = """
        local library = require "library"
        local Account = {}
        function Account:deposit() spin() end
        local handlers = { on_key = function() spin() end }
        collectgarbage()
        Account:deposit()
        for _, handler in pairs(handlers) do handler() end
        library.exported(spin); library.Class.method(spin); library.first(spin); library.second(spin)
        local _ = setmetatable({}, { __add = function() spin() end }) + 1
    """
    found = cpu(profile_of(source))
    exported = ["library.Class.method", "library.first", "library.second"]
    for name in ["Account.deposit", "on_key", "private", "__add", *exported]:
        assert below(found, f"main chunk > {name} > spin") > 0.03, (name, found)


def test_a_collected_functions_name_is_not_inherited(profile_of):
    source = """
        for i = 1, 8 do
          load(("local function work%d(spin) spin(0.03) end work%d(...)"):format(i, i), "=generated" .. i)(spin)
          collectgarbage()
        end
    """
    found = cpu(profile_of(source))
    for i in range(1, 9):
        assert sum(time for stack, time in found.items() if f"work{i} (generated{i}:1)" in stack) > 0.01


@pytest.mark.parametrize("lua", ["debian", "5.4.8"])
def test_lines_of_a_loop_that_calls_nothing(profile_of, lua):
    source = """
        local x = os.clock()
        for i = 1, 15000000 do x = x + i * 0.5 end
        for i = 1, 15000000 do x = x + i * 0.5 end
    """
    found = cpu(profile_of(source, lua), "--lines")
    for line in 5, 6:
        assert found[(f"main chunk (app.lua:{line})",)] > 0.2 * found.total


@pytest.mark.parametrize("mode", ["incremental", "generational"])
def test_time_in_the_collector(profile_of, mode):
    source = f"""
        collectgarbage("{mode}")
        local kept = {{}}
        for i = 1, 200000 do kept[i] = {{}} end
        local function collects() for _ = 1, 20 do collectgarbage() end end
        local function computes() spin(0.1) end
        setmetatable({{}}, {{ __gc = function() spin() end }})
        collects(); computes()
    """
    found = cpu(profile_of(source))
    assert below(found, "collects > collectgarbage > [gc]") > 0.7 * found.under("collects").total
    assert below(found, "[gc] > __gc > spin") > 0.03
    assert not found.under("computes").under("[gc]")


def test_a_long_c_call_is_billed_to_its_own_line(profile_of):
    found = cpu(profile_of("helper.spin(0.1)\nlocal _ = os.time()\nhelper.spin(0.2)"), "--lines").under("native_spin")
    for line, seconds in (4, 0.1), (6, 0.2):
        here = Stacks({stack: time for stack, time in found.items() if stack[0] == f"main chunk (app.lua:{line})"})
        assert here.total == pytest.approx(seconds, abs=0.03)


def test_a_wait_in_c_keeps_its_stack_and_is_not_cpu(profile_of):
    profile = profile_of("local function waits() assert(helper.sleep(0.3) == 0) end\ncoroutine.wrap(waits)()")
    assert below(stacks(profile), "main chunk > coroutine.wrap > waits > helper.sleep > helper_sleep") > 0.2
    assert cpu(profile).under("waits").total < 0.03


# Native frames may have a cut of their own, which would stand in for a missing one.
@pytest.mark.parametrize("options", [[], ["--no-native"]])
@pytest.mark.parametrize(("depth", "coroutines"), [(150_000, 0), (1000, 150), (1, 150)])
def test_deep_recursion_keeps_root_and_leaf(profile_of, depth, coroutines, options):
    source = f"""
        local function down(n, more)
          if n > 0 then down(n - 1, more)
          elseif more > 0 then coroutine.wrap(down)(1000, more - 1)
          else spin(0.2) end
        end
        down({depth}, {coroutines})
    """
    deep = cpu(profile_of(source, options=options)).under("spin")
    assert deep.total > 0.1
    assert all(names(stack)[0] == "main chunk" and "[truncated]" in stack for stack in deep)


def test_the_scripts_own_hook_is_untouched(tmp_path):
    source = """
        local count = 0
        local function hook() count = count + 1 end
        local function work() for i = 1, 10000000 do local _ = i % 7 end end
        debug.sethook(hook, "", 1000)
        work()
        print(count, debug.gethook() == hook, select(2, debug.gethook()))
    """
    script = write(tmp_path / "app.lua", source)
    profile, result = record(tmp_path, "lua5.4", script)
    assert result.stdout == run("lua5.4", script).stdout
    assert below(cpu(profile), "main chunk > work") > 0.02


@pytest.mark.parametrize("init", [{}, {"LUA_INIT": "x = debug.getinfo(1).source"}, {"LUA_INIT_5_4": "@init.lua"}])
def test_a_script_sees_what_it_sees_in_a_plain_run(tmp_path, init):
    source = """
        local function keys(t) local all = {}
          for key in pairs(t) do all[#all + 1] = key end
          table.sort(all); return table.concat(all, " ") end
        print(table.concat(arg, "|", -1), select("#", ...), ...)
        print(x, keys(_G), keys(package.loaded), keys(package.preload), debug.gethook(), debug.traceback())
        os.exit(3)
    """
    write(tmp_path / "app.lua", source)
    write(tmp_path / "init.lua", "x = 'from a file'")
    plain = run("lua5.4", "app.lua", "a b", "", "-x", cwd=tmp_path, env=init, status=3)
    profiled = run(CPROF, "run", "-q", "app.lua", "a b", "", "-x", cwd=tmp_path, env=init, status=3)
    assert (profiled.stdout, profiled.stderr) == (plain.stdout, plain.stderr)


@pytest.mark.parametrize("version", OTHER_LUAS)
def test_other_luas_are_refused_and_run_unchanged(tmp_path, version):
    lua = OTHER_LUAS[version]
    refused = run(lua, "-e", "print(select(2, pcall(require, 'cprof')))", env={"LUA_CPATH": MODULE_PATH})
    assert refused.stdout == f"cprof needs Lua 5.4, and this is {version}\n"
    command, env = [lua, "-e", "repeat until os.clock() > 0.1 print(x, package.cpath)"], {"LUA_INIT": "x = 1"}
    profiled = run(CPROF, "run", "--", *command, env=env, cwd=tmp_path)
    assert profiled.stdout == run(*command, env=env).stdout
    assert "Lua 5.4" in profiled.stderr


def test_real_libraries_read_sensibly(profile_of):
    source = """
        local json, lpeg, stringx, List = require "dkjson", require "lpeg", require "pl.stringx", require "pl.List"
        local function often(work) local start = os.clock(); repeat work() until os.clock() - start > 0.15 end
        local text, words = json.encode(List.range(500):map(function(i) return { id = "n" .. i } end)), "ab cd "
        words = words:rep(2000)
        often(function() json.decode(text) end)
        often(function() stringx.split(words, " ") end)
        often(function() lpeg.match(lpeg.Ct((lpeg.C(lpeg.R "az" ^ 1) + 1) ^ 0), words) end)
    """
    found = cpu(profile_of(source))
    for name in "scantable", "pl.stringx.split", "lpeg.match":
        assert found.under(name).total > 0.1, (name, found)
    assert found.under("scantable").under("scanstring")
    assert any("lpeg" in frame and frame.endswith("]") for stack in found.under("lpeg.match") for frame in stack[4:])


def test_a_test_suite_passes_under_cprof_run(tmp_path):
    """busted, with Penlight and luassert under it, on specs that open sessions of their own."""
    profile, result = record(tmp_path, "lua5.4", shutil.which("busted"), ROOT / "tests/lua")
    assert " 0 failures / 0 errors" in result.stdout
    assert cpu(profile).under("busy").under("spin").total > 0.05


@pytest.mark.parametrize("options", [[], ["--no-native"]])
def test_python_lua_c_python_is_one_stack(tmp_path, helper, options):
    source = """
        import time, lupa
        with lupa.allow_lua_module_loading():
            from lupa import lua54
        def inner():
            start = time.process_time()
            while time.process_time() - start < 0.2:
                for _ in range(10000): pass
        def outer():
            lua54.LuaRuntime().execute('''
                require "cprof"
                local helper, inner = require "helper", ...
                local function middle() helper.call(inner) end
                coroutine.wrap(middle)()''', inner)
        outer()
        print(len({line.split()[-1] for line in open("/proc/self/maps") if "libcprof.so" in line}))
    """
    profile, result = record(tmp_path, PYTHON, write(tmp_path / "app.py", source), env=helper, options=options)
    assert result.stdout == "1\n"
    found = cpu(profile).under("inner")
    order = ["<module>", "outer", "main chunk", "coroutine.wrap", "middle", "helper.call", "helper_call", "inner"]
    if options:
        order.remove("helper_call")
    right = Stacks({stack: time for stack, time in found.items() if [n for n in names(stack) if n in order] == order})
    assert right.total > max(0.1, 0.95 * found.total), found


@pytest.mark.parametrize("stripped", [False, True])
def test_the_example_host(tmp_path, stripped):
    host = build_host(ROOT / "examples/lua_host.c", tmp_path / "host", *["-s"] * stripped)
    profile, result = record(tmp_path, host)
    assert not result.stderr
    found = cpu(profile)
    assert below(found, "play > think") + below(found, "play > simulate") > 0.8 * found.total
    if not stripped:
        assert below(found, "run_worker > play > simulate > simulate_physics") > 0.1 * found.total, found


@pytest.fixture(scope="module")
def states_host(tmp_path_factory):
    return build_host(PROGRAMS / "states.c", tmp_path_factory.mktemp("host") / "host")


@pytest.mark.parametrize(
    ("way", "path"),
    [
        ("churn", "churn > spin"),
        ("moved", "drive > coroutine.resume > task > spin"),
        ("unprotected", "main > drive > coroutine.resume > task > spin"),
        ("resumed", "main > task > spin"),
    ],
)
def test_ways_in_which_hosts_run_states(tmp_path, states_host, way, path):
    found = cpu(record(tmp_path, states_host, way)[0])
    assert below(found, path) > 0.6 * found.total, found


def test_lua_built_as_cpp(tmp_path):
    host = build_host(PROGRAMS / "states.c", tmp_path / "host", lua=["-llua5.4-c++"])
    found = cpu(record(tmp_path, host, "moved")[0])
    assert below(found, "drive > coroutine.resume > task > spin") > 0.6 * found.total, found


def test_a_host_that_never_attaches_is_told_how(tmp_path):
    options = ["-DUNATTACHED", f"-I{ROOT}/core/include", *pkg_config("--cflags", "--libs", "lua5.4")]
    profile, _ = record(tmp_path, compile_c(PROGRAMS / "states.c", tmp_path / "host", *options), "moved")
    assert "cprof_lua_attach" in run(CPROF, "report", profile).stdout


def test_luarocks_installs_the_module_and_the_command(tmp_path):
    source, tree = tmp_path / "source", tmp_path / "tree"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns("build", ".*", "node_modules"))
    shutil.copytree(BUILD / "obj/core", source / "build/rock/obj/core")  # compiling it again would only take time
    run("luarocks", "--lua-version=5.4", "--tree", tree, "make", "CFLAGS=-O0", cwd=source, env={"MAKEFLAGS": "-j2"})
    shutil.rmtree(source)
    script = write(tmp_path / "app.lua", "local function work() for _ = 1, 3e7 do end end\nwork()")
    assert "work" in run(tree / "bin/cprof", "run", script, cwd=tmp_path).stderr
    own = "local cprof = require 'cprof'; cprof.start(); dofile 'app.lua'; print(cprof.stop())"
    assert "work" in run("lua5.4", "-e", own, cwd=tmp_path, env={"LUA_CPATH": f"{tree}/lib/lua/5.4/?.so"}).stdout
