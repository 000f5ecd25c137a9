"""What the preload exports and needs, and that a process which uses no GPU cannot tell that it is there."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
VRAMP, MPI = TARGET / "debug/vramp", ROOT / ".venv/mpi/openmpi5"
RUN = (VRAMP, "run", "--quiet", "--")
ENV = {name: value for name, value in os.environ.items() if not name.startswith("VRAMP_")} | {
    "VRAMP_BACKEND": "cpu",
    "XDG_CACHE_HOME": str(TARGET / "tmp/cache"),
}
# Calls that only the loader makes for one more library.
LOADING = {"mmap", "munmap", "mprotect", "brk", "read", "pread64", "close", "fstat", "newfstatat"}


def run(*command, cwd=None, status=0, **env):
    done = subprocess.run(command, env=ENV | env, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout, done.stderr


def needs(tool):
    if not shutil.which(tool):
        assert not os.environ.get("CI"), f"{tool} is missing"
        pytest.skip(f"this test needs {tool}")


def same_under_vramp(*command, **how):
    plain = run(*command, **how)
    assert run(*RUN, *command, **how) == plain
    return plain[0]


def build(program, source, *flags):
    program.with_suffix(".c").write_text(source)
    run("cc", program.with_suffix(".c"), *flags, "-o", program)
    return program


@pytest.fixture(scope="module")
def preload():
    return run(*RUN, "printenv", "LD_PRELOAD")[0].strip().split(":")[0]


@pytest.fixture(scope="module")
def libvramp():
    return run(VRAMP, "sdk", "--library")[0].strip()


def exports(library):
    return {line.split()[-1] for line in run("nm", "-D", "--defined-only", library)[0].splitlines()}


def source(crate):
    return "".join(file.read_text() for file in (ROOT / "crates" / crate / "src").rglob("*.rs"))


def test_it_exports_the_hooks_the_mpi_wrappers_and_the_library(preload, libvramp):
    """The library's own tests hold libvramp to vramp.h."""
    hooks = re.findall(r'"cu\w+" \d+ fn (cu\w+)(?:\s*\|\s*(cu\w+))?', source("vramp-ffi"))
    own = {"dlsym", "_exit", "_Exit", "vramp_preload_attach"}
    own |= set(re.findall(r"fn (hip[A-Z]\w+)", source("vramp-ffi")))
    exported = exports(preload)
    wrappers = exported & set(re.findall(r"\bMPIX?_[A-Z]\w+", source("vramp-mpi")))
    assert {"MPI_Allreduce", "MPI_Send_c"} < wrappers
    mpi = wrappers | {f"P{name}" for name in wrappers}
    assert exported == {name for pair in hooks for name in pair if name} | mpi | exports(libvramp) | own


def test_the_libraries_need_only_the_systems_and_add_no_folder_to_search(preload, libvramp):
    for library in (preload, libvramp):
        dynamic = run("readelf", "-dW", library, LC_ALL="C")[0]
        needed = re.findall(r"\(NEEDED\).*\[(.+?)\.so", dynamic)
        assert "libc" in needed and not re.search(r"\((RPATH|RUNPATH)\)", dynamic)
        assert all(re.fullmatch(r"lib(c|m|dl|rt|pthread|gcc_s)|ld-linux.*", name) for name in needed), needed


@pytest.mark.parametrize("old", ["", "/mine"])
def test_only_private_absolute_paths_join_the_search_lists(tmp_path, old):
    """An empty or relative entry would be the working folder."""
    env = {"PYTHONPATH": old, "LD_PRELOAD": "", "LD_LIBRARY_PATH": old, "XDG_CACHE_HOME": "cache"}
    env |= {"HOME": ".", "XDG_RUNTIME_DIR": "", "TMPDIR": str(tmp_path)}
    names = ("PYTHONPATH", "LD_PRELOAD", "LD_LIBRARY_PATH", "VRAMP_MARKER")
    python, preload, libraries, marker = run(*RUN, "printenv", *names, cwd=tmp_path, **env)[0].splitlines()
    hook, *rest = python.split(":")
    assert (rest, libraries) == ([old] if old else [], old) and Path(marker).is_absolute()
    home = tmp_path.resolve() / f"vramp-{os.geteuid()}"
    assert Path(hook).is_relative_to(home) and Path(preload).is_relative_to(home) and Path(preload).is_file()
    assert not any(path.lstat().st_mode & 0o077 for path in (home, *home.rglob("*")))


def test_it_makes_no_system_call_of_its_own(tmp_path, preload):
    """So it starts no thread, opens no file and sets no handler."""
    needs("strace")

    def calls(*flags):
        run("strace", "-f", "-o", tmp_path / "log", *flags, "true", LD_LIBRARY_PATH="")
        found = re.findall(r'^\d+ +(\w+)\((?:[^"\n]*"(.*?)")?', (tmp_path / "log").read_text(), re.MULTILINE)
        return Counter(call for call in found if call[0] not in LOADING)

    extra = calls("-E", f"LD_PRELOAD={preload}") - calls()
    assert ("openat", preload) in extra
    assert all(name == "openat" and re.search(r"/lib[^/]*\.so[.\d]*$", path) for name, path in extra), extra


@pytest.mark.parametrize("how", ["alone", "linked", "loaded"])
def test_a_program_finds_only_the_functions_that_it_would_find_anyway(tmp_path, how):
    some = "int cuInit(void) { return 0; } int MPI_Send(void) { return 0; }"
    library = build(tmp_path / "libsome.so", some, "-shared", "-fPIC")
    flags = (
        "-fPIE",
        "-pie",
        "-pthread",
        "-ldl",
        *(("-Wl,--no-as-needed", library) if how == "linked" else ()),
    )
    program = build(tmp_path / "bystander", (HERE / "bystander.c").read_text(), *flags)
    seen = same_under_vramp(program, *((library,) if how == "loaded" else ()))
    answer = "no no no" if how == "alone" else "yes yes yes"
    assert f"cuInit: weak {int(how == 'linked')}, dlsym {answer}" in seen
    assert "MPI_Send_c: weak 0, dlsym no no no" in seen
    assert "threads 1," in seen and "failed children 0" in seen


def test_a_library_that_probes_as_it_loads_never_calls_a_cleared_reference(tmp_path):
    source = """
        extern int cuMemGetInfo_v2(long *, long *) __attribute__((weak));
        static int has;
        __attribute__((constructor)) static void probe(void) { has = cuMemGetInfo_v2 != 0; }
        int has_gpu(void) { long free, total; return has && cuMemGetInfo_v2(&free, &total) == 0; }
    """
    library = build(tmp_path / "libprobe.so", source, "-shared", "-fPIC")
    main = '#include <stdio.h>\nint has_gpu(void);\nint main(void) { printf("%d\\n", has_gpu()); }'
    assert run(*RUN, build(tmp_path / "probe", main, "-Wl,--no-as-needed", library))[0] == "0\n"


def test_a_python_module_keeps_its_references_when_another_has_its_file_name(tmp_path):
    driver = build(tmp_path / "libcuda.so.1", "int cuInit(void) { return 0; }", "-shared", "-fPIC")
    source = """
        extern int cuInit(void) __attribute__((weak));
        int PyInit__C(void) { return cuInit != 0; }
    """
    for package, flags in (("with", ("-Wl,--no-as-needed", driver)), ("without", ())):
        (tmp_path / package).mkdir()
        build(tmp_path / package / "_C.so", source, "-shared", "-fPIC", *flags)
    code = """if True:
        from ctypes import CDLL
        print([has() for has in [CDLL(f"./{name}/_C.so").PyInit__C for name in ("with", "without")]])
    """
    assert same_under_vramp(sys.executable, "-c", code, cwd=tmp_path) == "[1, 0]\n"


def test_a_hook_is_found_once_the_driver_is_loaded_in_any_scope(tmp_path):
    driver = build(tmp_path / "libcuda.so.1", "int cuInit(void) { return 0; }", "-shared", "-fPIC")
    code = f"""if True:
        from ctypes import CDLL
        CDLL({str(driver)!r})
        print(hasattr(CDLL(None), "cuInit"), hasattr(CDLL(None), "cuMemAlloc_v2"))
    """
    assert run(*RUN, sys.executable, "-c", code)[0] == "True False\n"


def test_python_is_as_it_was():
    code = """if True:
        import ctypes, multiprocessing, os, sys
        print([hasattr(ctypes.CDLL(None), name) for name in ("cuInit", "MPI_Allreduce", "puts")])
        print(sys.path, os.listdir("/proc/self/fd"), len(os.listdir("/proc/self/task")))
        print([line for line in open("/proc/self/status") if line.startswith(("SigCgt", "SigBlk"))])
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(abs, range(-3, 0)))
    """
    assert "[False, False, True]" in same_under_vramp(sys.executable, "-c", code)


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_shell_is_as_it_was(shell):
    script = (
        'for i in $(seq 20); do (echo $i | cat) & wait; done; trap; ls /proc/self/fd; exec sh -c "exit 7"'
    )
    assert "\n20\n" in same_under_vramp(shell, "-c", script, status=7)


def test_make_and_the_compiler_build_the_same_and_leave_nothing_else(tmp_path):
    needs("make")
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    (tmp_path / "Makefile").write_text(
        "all:\n\tcc -O2 main.c -o main && ./main && cksum main && rm main && ls -A\n"
    )
    listed = same_under_vramp("make", "-s", cwd=tmp_path, TMPDIR=str(tmp_path / "none"))
    assert listed.split()[-2:] in (["Makefile", "main.c"], ["main.c", "Makefile"])


def test_mpirun_is_as_it_was():
    needs(MPI / "bin/mpirun")
    command = (MPI / "bin/mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2", "echo", "rank")
    assert same_under_vramp(*command) == "rank\nrank\n"


def test_a_static_child_runs(tmp_path):
    program = build(tmp_path / "static", "int main(void) { return 5; }", "-static")
    same_under_vramp("sh", "-c", program, status=5)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for x86")
@pytest.mark.parametrize("linking", ["-static", "-pie"])
def test_a_32_bit_child_runs(tmp_path, linking):
    """Its loader, if it has one, says that it passes the preload over."""
    code = 'void _start(void) { __asm__ volatile("int $0x80" : : "a"(1), "b"(5)); }'
    program = build(tmp_path / "small", code, "-m32", "-nostdlib", "-fPIE", linking)
    if subprocess.run(["sh", "-c", program], capture_output=True).returncode != 5:
        pytest.skip("this system cannot run such a program")
    output, errors = run(*RUN, "sh", "-c", program, status=5)
    assert not output and all("wrong ELF class" in line for line in errors.splitlines())
