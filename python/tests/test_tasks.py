"""Runs the programs that check tasks, each in a process with several devices."""

import pytest
from support import BUDGET, BUILD, MIB, ROOT, python

import vramp

CPU = {"VRAMP_BACKEND": "cpu", "VRAMP_DEVICES": "0,1,2", "VRAMP_VRAM": str(BUDGET)}
START = "import numpy, time, vramp; tasks = vramp.Tasks(); x = tasks.register(numpy.zeros(1))\n"


def test_on_several_cpu_devices():
    assert python("-W", "error", ROOT / "python/tests/tasks_on_cpu.py", **CPU) == "passed\n"


@pytest.mark.parametrize("under", [[], ["vramp", "run", "--quiet", "--"]])
def test_on_the_stand_in_driver(tmp_path, under):
    (tmp_path / "libcuda.so.1").symlink_to(BUILD / "libcuda_standin.so")
    env = {"LD_LIBRARY_PATH": str(tmp_path), "VRAMP_VRAM": str(BUDGET), "VRAMP_HOST": str(4 * BUDGET)}
    assert python(ROOT / "python/tests/tasks_on_driver.py", under=under, **env) == "passed\n"


def test_tasks_that_are_queued_at_exit_run_and_a_failure_is_told():
    code = """if True:
        tasks.submit_host(lambda x: time.sleep(0.1), x.read_write())
        tasks.submit(lambda x: print("ran"), x.read_write())
        tasks.submit(lambda x: 1 / 0, x.read(), name="last")
    """
    output = python("-uc", START + code, under=["sh", "-c", '"$@" 2>&1', "sh"], **CPU)
    assert output.startswith("ran\nvramp: ") and "last" in output and "ZeroDivisionError" in output


def test_a_forked_child_exits():
    code = "import os, sys; sys.exit(os.wait()[1] if os.fork() else 0)"
    python("-W", "ignore", "-c", START + code, **CPU)


def test_sizes_may_be_text(runtime):
    vramp.set_budget("16MiB")
    assert vramp.get_budget() == 16 * MIB
    vramp.set_budget(BUDGET)
    vramp.set_graph_cache("1.5m")
    for text, cause in (("8 apples", "not a size"), ("50%", "a share")):
        with pytest.raises(vramp.InvalidError, match=cause):
            vramp.trim(text)


def test_data_inside_a_list_is_refused(runtime):
    with vramp.Tasks() as tasks:
        data = tasks.empty((1,), "int32")
        for hidden in ([data.write()], {"out": data}):
            with pytest.raises(TypeError, match="inside a list"):
                tasks.submit(print, hidden)
