"""Unwinding and naming native frames."""

import pytest
from native_programs import library, native
from pytest import approx
from support import names, record, run, stacks


@pytest.fixture(scope="module", params=["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def hard_stacks(request, tmp_path_factory):
    profile, _ = record(tmp_path_factory.mktemp("frames"), native("frames.c", request.param))
    return stacks(profile)


def share_starting(found, start):
    return sum(seconds for stack, seconds in found.items() if names(stack)[: len(start)] == start) / found.total


@pytest.mark.parametrize(
    "chain",
    [
        ["main", "large_frame", "leaf"],
        ["main", "aligned_and_sized_at_run_time", "leaf"],
        ["main", "blocked", "blocked_leaf", "poll"],
        ["main", "core::fmt::write"],
    ],
    ids=lambda chain: chain[1],
)
def test_whole_stacks(hard_stacks, chain):
    found = hard_stacks.under(chain[1])
    assert found.total > 0.17
    assert share_starting(found, chain) > 0.95


def test_deep_recursion_keeps_root_and_leaf_and_marks_the_cut(hard_stacks):
    deep = hard_stacks.under("recurse").under("leaf")
    assert deep.total > 0.17
    assert all("[truncated]" in stack for stack in deep)
    assert share_starting(deep, ["main", "recurse"]) > 0.8


def test_code_without_unwind_data_is_a_marked_cut(hard_stacks):
    found = hard_stacks.under("no_unwind_data")
    assert found.total > 0.15
    assert share_starting(found, ["[truncated]", "no_unwind_data"]) == 1


def test_wrong_unwind_data_is_a_marked_cut(hard_stacks):
    found = hard_stacks.under("wrong_unwind_data")
    assert found.total > 0.15
    assert share_starting(found, ["[truncated]", "wrong_unwind_data"]) > 0.95


def test_a_stack_of_the_programs_own_making(hard_stacks):
    assert hard_stacks.under("on_fibre").under("leaf").total > 0.15


def test_cpp_exceptions_work_and_names_are_demangled(tmp_path):
    profile, result = record(tmp_path, native("exceptions.cpp"), options=["--rate", 5000])
    unwinder, leaked = result.stdout.split()
    assert "libgcc_s" in unwinder and leaked == "0"
    assert stacks(profile).under("shapes::Thrower<int>::raise").total > 0.15


def test_libraries_unloaded_before_the_end_keep_their_own_names(tmp_path):
    libraries = [library(tmp_path / f"{name}.so", f"-DINNER={name}") for name in ["first", "other"]]
    profile, _ = record(tmp_path, native("loader.c"), *libraries, *libraries)
    found = stacks(profile, "--weight", "cpu")
    for name in ["first", "other"]:
        assert found.under(name).total == approx(0.3, abs=0.03)
        assert all(f"{name} [{name}.so]" in stack for stack in found.under(name))
    assert found.under("[unknown code]").total < 0.005


def test_a_library_that_is_loaded_for_a_moment_never_gets_anothers_name(tmp_path):
    libraries = [library(tmp_path / f"{name}.so", f"-DINNER={name}") for name in ["first", "other"]]
    found = stacks(record(tmp_path, native("loader.c"), "-in-turn", *libraries)[0], "--weight", "cpu")
    assert not found.under("use_first").under("other") and not found.under("use_other").under("first")
    assert found.under("[unknown code]").total > 0.1


def test_a_stripped_function_is_library_and_offset_not_a_neighbour(tmp_path):
    plain = library(tmp_path / "lib.so")
    offset = next(int(line.split()[0], 16) for line in run("nm", plain).stdout.splitlines() if "inner" in line)
    run("strip", plain)
    profile, _ = record(tmp_path, native("loader.c"), plain)
    found = stacks(profile).under("exported")
    assert share_starting(found, ["main", "exported", f"lib.so+{offset:#x}"]) > 0.9


def test_names_come_from_a_separate_debug_file(tmp_path):
    plain = library(tmp_path / "lib.so", "-g")
    run("objcopy", "--only-keep-debug", plain, tmp_path / "lib.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=lib.debug", plain, cwd=tmp_path)
    profile, _ = record(tmp_path, native("loader.c"), plain)
    assert stacks(profile).under("inner").total > 0.12


def test_a_library_deleted_as_it_loads_keeps_its_exported_names(tmp_path):
    profile, _ = record(tmp_path, native("loader.c"), "-delete", library(tmp_path / "lib.so"))
    assert stacks(profile).under("exported").total > 0.12


def test_a_library_deleted_later_keeps_all_its_names(tmp_path):
    plain = library(tmp_path / "lib.so")
    profile, _ = record(tmp_path, "sh", "-c", f"{native('loader.c')} {plain}; rm {plain}")
    assert stacks(profile).under("inner").total > 0.12


def test_no_native_leaves_only_time(tmp_path):
    profile, _ = record(tmp_path, native("loader.c"), library(tmp_path / "lib.so"), options=["--no-native"])
    found = stacks(profile)
    assert found.total > 0.14 and not found.under("main")


@pytest.mark.parametrize("sanitizer", ["address", "undefined"])
def test_programs_built_with_sanitizers(tmp_path, sanitizer):
    program = native("loader.c", f"-fsanitize={sanitizer}")
    profile, result = record(tmp_path, "setarch", "-R", program, library(tmp_path / "lib.so"))
    assert result.stderr == ""
    assert stacks(profile).under("inner").total > 0.12
