//! Keeps frameworks' allocators from hiding which bytes are dead, since vramp would page those too.

use std::path::Path;

use super::environment::Environment;

const PYTORCH_VARIABLES: [&str; 2] = ["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"];
const NO_COMMAND_BUFFERS: &str = "--xla_gpu_enable_command_buffer=";

/// What JAX and TensorFlow need. `None` is unset.
const VARIABLES: [(&str, Option<&str>); 4] = [
    ("XLA_PYTHON_CLIENT_ALLOCATOR", Some("cuda_async")),
    ("XLA_PYTHON_CLIENT_PREALLOCATE", Some("false")),
    ("TF_GPU_ALLOCATOR", Some("cuda_malloc_async")),
    ("TF_CUDA_MALLOC_ASYNC_SUPPORTED_PREALLOC", None),
];

/// Changes `environment`, and returns a notice for each choice of the user's that it overrides.
/// `python_path` is the folder with the hook for CuPy and PyTorch.
pub fn set_up_allocators(environment: &mut Environment, python_path: &Path) -> Vec<String> {
    let mut notices = pytorch(environment);
    for (variable, wanted) in VARIABLES {
        if let Some(old) = environment.text(variable)
            && !wanted.is_some_and(|wanted| wanted.eq_ignore_ascii_case(&old))
        {
            notices.push(overridden(&format!("{variable}={old}")));
        }
        match wanted {
            Some(value) => environment.set(variable, value),
            None => environment.remove(variable),
        }
    }
    notices.extend(xla_flags(environment));
    environment.prepend_path("PYTHONPATH", python_path, b":");
    notices
}

fn overridden(choice: &str) -> String {
    format!("{choice} is switched off, since vramp's heap does that job; --keep-allocator leaves it on")
}

/// Switches expandable segments off, whose memory cannot be paged. White space means nothing to PyTorch.
fn pytorch(environment: &mut Environment) -> Vec<String> {
    const EXPANDABLE: &str = "expandable_segments:True";
    let mut notices = Vec::new();
    for variable in PYTORCH_VARIABLES {
        let list = environment.text(variable).unwrap_or_default().replace(char::is_whitespace, "");
        if list.split(',').any(|option| option == EXPANDABLE) {
            let others: Vec<_> = list.split(',').filter(|&option| option != EXPANDABLE).collect();
            environment.set(variable, others.join(","));
            notices = vec![overridden(&format!("PyTorch's {EXPANDABLE}"))];
        }
    }
    notices
}

/// Keeps XLA from building CUDA graphs, whose pages must all be resident at once.
fn xla_flags(environment: &mut Environment) -> Option<String> {
    let text = environment.text("XLA_FLAGS").unwrap_or_default();
    // XLA takes a value that does not start with a flag for the name of a file of flags.
    if text.split_whitespace().next().is_some_and(|first| !first.starts_with('-')) {
        return Some(format!(
            "XLA_FLAGS names a file, which is left as it is; add {NO_COMMAND_BUFFERS} to it"
        ));
    }
    let chosen = text.split_whitespace().rfind(|flag| flag.starts_with(NO_COMMAND_BUFFERS));
    if chosen == Some(NO_COMMAND_BUFFERS) {
        return None;
    }
    let mut flags = environment.get("XLA_FLAGS").unwrap_or_default().to_owned();
    if !flags.is_empty() {
        flags.push(" ");
    }
    flags.push(NO_COMMAND_BUFFERS);
    environment.set("XLA_FLAGS", flags);
    chosen
        .map(|flag| format!("{flag} is switched off, since graphs page badly; --keep-allocator leaves it on"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOOK: &str = "/cache/vramp-python";

    fn changed(variables: &[(&str, &str)]) -> (Environment, Vec<String>) {
        let mut environment = variables.iter().copied().collect();
        let notices = set_up_allocators(&mut environment, Path::new(HOOK));
        (environment, notices)
    }

    #[test]
    fn a_bare_environment_gets_every_framework_and_no_notice() {
        let expected = Environment::from_iter([
            ("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async"),
            ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
            ("XLA_FLAGS", "--xla_gpu_enable_command_buffer="),
            ("TF_GPU_ALLOCATOR", "cuda_malloc_async"),
            ("PYTHONPATH", HOOK),
        ]);
        assert_eq!(changed(&[]), (expected, vec![]));
    }

    #[test]
    fn pytorch_loses_expandable_segments_and_no_other_option() {
        let [cuda, any] = PYTORCH_VARIABLES;
        let (environment, notices) = changed(&[
            (any, "roundup_power2_divisions:[256:1, >:4], expandable_segments: True"),
            (cuda, "expandable_segments:True,backend:cudaMallocAsync"),
        ]);
        assert_eq!(environment.text(any).unwrap(), "roundup_power2_divisions:[256:1,>:4]");
        assert_eq!(environment.text(cuda).unwrap(), "backend:cudaMallocAsync");
        assert!(matches!(&notices[..], [only] if only.contains("expandable_segments")), "{notices:?}");
    }

    #[test]
    fn each_overridden_choice_gets_one_notice() {
        let choices = [
            ("XLA_PYTHON_CLIENT_ALLOCATOR", "vmm"),
            ("XLA_PYTHON_CLIENT_PREALLOCATE", "true"),
            ("TF_GPU_ALLOCATOR", "cuda_malloc"),
            ("TF_CUDA_MALLOC_ASYNC_SUPPORTED_PREALLOC", "-1"),
        ];
        for (variable, value) in choices {
            let (environment, notices) = changed(&[(variable, value)]);
            assert_eq!(environment, changed(&[]).0, "{variable}");
            assert!(matches!(&notices[..], [only] if only.contains(value)), "{notices:?}");
        }
    }

    #[test]
    fn xla_flags_grow_unless_they_name_a_file() {
        let outcome = |flags| {
            let (environment, notices) = changed(&[("XLA_FLAGS", flags)]);
            (environment.text("XLA_FLAGS").unwrap(), notices.len())
        };
        assert_eq!(outcome("--xla_dump_to=/d"), (format!("--xla_dump_to=/d {NO_COMMAND_BUFFERS}"), 0));
        let fusion = "--xla_gpu_enable_command_buffer=FUSION";
        assert_eq!(outcome(fusion), (format!("{fusion} {NO_COMMAND_BUFFERS}"), 1));
        assert_eq!(outcome("/etc/xla.flags"), ("/etc/xla.flags".to_owned(), 1));
    }

    #[test]
    fn a_second_pass_changes_nothing() {
        let (once, _) = changed(&[
            (PYTORCH_VARIABLES[1], "expandable_segments:True,max_split_size_mb:64"),
            ("XLA_FLAGS", "--xla_dump_to=/d"),
            ("PYTHONPATH", "/mine"),
        ]);
        let mut twice = once.clone();
        assert_eq!(set_up_allocators(&mut twice, Path::new(HOOK)), [""; 0]);
        assert_eq!(twice, once);
    }
}
