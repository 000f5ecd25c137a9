//! The settings and hooks that PyTorch, CuPy and NCCL get.

use std::env;
use std::process::Command;

use crate::{MARK, World, succeeds};

#[test]
fn allocators_change_unless_they_are_kept() {
    let world = World::new();
    let outcome = |flags| {
        let mut command =
            world.shell(flags, &format!(r#"{MARK}; echo "$PYTORCH_CUDA_ALLOC_CONF ${{PYTHONPATH:+hook}}""#));
        succeeds(command.env("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"))
    };
    let (out, notice) = outcome(&[]);
    assert!(notice.contains("expandable_segments") && notice.lines().count() == 1, "{notice}");
    assert_eq!(out, " hook\n");
    assert_eq!(outcome(&["--quiet"]), (out, "".into()));
    assert_eq!(outcome(&["--keep-allocator"]), ("expandable_segments:True \n".into(), "".into()));
}

#[test]
fn nccl_registers_no_buffers() {
    let world = World::new();
    let mut command = world.shell(&["--quiet"], "echo $NCCL_GRAPH_REGISTER $NCCL_LOCAL_REGISTER");
    assert_eq!(succeeds(command.env("NCCL_LOCAL_REGISTER", "1")).0, "0 0\n");
}

fn python() -> Option<String> {
    let python = env::var("VRAMP_TEST_PYTHON").unwrap_or_else(|_| "python3".to_owned());
    let found = Command::new(python).args(["-c", "import sys; print(sys.executable)"]).output();
    String::from_utf8(found.inspect_err(|_| eprintln!("skipped: there is no Python")).ok()?.stdout).ok()
}

#[test]
fn pytorch_gets_the_options_that_it_knows_whenever_the_program_sets_its_own() {
    const OURS: &str = "garbage_collection_threshold:1e-9,per_process_memory_fraction:0.9999";
    let (Some(python), world) = (python(), World::new()) else { return };
    let package = "import os, types\n\
                   show = lambda: print(os.environ.get('PYTORCH_CUDA_ALLOC_CONF', os.environ.get('PYTORCH_ALLOC_CONF')))\n\
                   _C = types.SimpleNamespace(_cuda_init=show, _accelerator_setAllocatorSettings=print)";
    for (version, library) in [("new", "parsePerProcessMemoryFraction"), ("old", "")] {
        world.write(&format!("{version}/torch/__init__.py"), package);
        world.write(&format!("{version}/torch/lib/libc10_cuda.so"), library);
    }
    let settings = |version, script: &str| {
        let script = format!("import os, torch\n{script}");
        succeeds(world.run(&["--quiet", python.trim(), "-c", &script]).env("PYTHONPATH", world.path(version)))
            .0
    };
    let late = |value| format!("os.environ['PYTORCH_CUDA_ALLOC_CONF'] = '{value}'; torch._C._cuda_init()");
    assert_eq!(settings("new", "torch.show()"), format!("max_split_size_mb:21,{OURS}\n"));
    world.write("new/torch/lib/libc10.so", "parseLargeSegmentSize");
    let smaller = format!("large_segment_size_mb:16,max_split_size_mb:17,{OURS}\n");
    assert_eq!(settings("new", "torch.show()"), smaller);
    assert_eq!(settings("old", "torch.show()"), "None\n");
    let own = late("expandable_segments:True, max_split_size_mb:64");
    assert_eq!(settings("new", &own), format!("max_split_size_mb:64,{OURS}\n"));
    assert_eq!(settings("old", &own), "max_split_size_mb:64\n");
    assert_eq!(settings("new", &late("backend:cudaMallocAsync")), "backend:cudaMallocAsync\n");
    assert_eq!(settings("old", &late(smaller.trim())), "\n");
    let call = "torch._C._accelerator_setAllocatorSettings('expandable_segments:True')";
    assert_eq!(settings("new", call), smaller);
}

#[test]
fn python_gets_the_cupy_hook_and_keeps_its_own_sitecustomize() {
    let Some(python) = python() else { return };
    let world = World::new();
    world.write("site/cupy/__init__.py", "from . import cuda");
    world.write("site/cupy/cuda.py", "malloc_async = 'async'\nchosen = []\nset_allocator = chosen.append");
    world.write("broken/cupy.py", "");
    let outcome = |path, script| {
        succeeds(world.run(&["--quiet", python.trim(), "-c", script]).env("PYTHONPATH", world.path(path)))
    };
    let script = "import importlib.util, sys\n\
                  importlib.util.find_spec('cupy')\n\
                  print('cupy' in sys.modules, any('vramp-python' in entry for entry in sys.path))\n\
                  import cupy.cuda\n\
                  print(cupy.cuda.chosen, type(cupy.__loader__).__name__)";
    let report = "False False\n['async'] SourceFileLoader\n";
    assert_eq!(outcome("site", script), (report.into(), "".into()));
    world.write("site/sitecustomize.py", "print('mine')");
    assert_eq!(outcome("site", script), (format!("mine\n{report}"), "".into()));
    assert!(outcome("broken", "import cupy").1.starts_with("vramp: CuPy stays on its own pool"));
}

#[test]
fn the_hook_is_compiled_once_even_where_python_writes_no_bytecode() {
    let Some(python) = python() else { return };
    let world = World::new();
    world.write("site/mine.py", "");
    let script = "import mine, os, sys\n\
                  hook = os.environ['PYTHONPATH'].split(':')[0]\n\
                  print(sys.dont_write_bytecode, os.path.exists(mine.__spec__.cached), *os.listdir(hook + '/__pycache__'))";
    let mut command = world.run(&["--quiet", python.trim(), "-B", "-c", script]);
    let (printed, _) = succeeds(command.env("PYTHONPATH", world.path("site")));
    assert!(printed.starts_with("True False sitecustomize."), "{printed}");
}
