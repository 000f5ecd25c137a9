//! Puts frameworks on their stream-ordered allocators. A framework's own cache hides which bytes
//! are dead, and vramp would page those too.

use std::path::Path;

use super::environment::Environment;

const PYTORCH_CUDA: &str = "PYTORCH_CUDA_ALLOC_CONF";
const PYTORCH_ANY_DEVICE: &str = "PYTORCH_ALLOC_CONF";
const PYTORCH_BACKEND: &str = "backend:cudaMallocAsync";
const NO_COMMAND_BUFFERS: &str = "--xla_gpu_enable_command_buffer=";

/// What JAX and TensorFlow need. `None` is unset.
const VARIABLES: [(&str, Option<&str>); 4] = [
    ("XLA_PYTHON_CLIENT_ALLOCATOR", Some("cuda_async")),
    ("XLA_PYTHON_CLIENT_PREALLOCATE", Some("false")),
    ("TF_GPU_ALLOCATOR", Some("cuda_malloc_async")),
    ("TF_CUDA_MALLOC_ASYNC_SUPPORTED_PREALLOC", None),
];

/// Changes `environment`, and returns a notice for each choice of the user's that it overrides.
/// `python_path` is the folder with the hook for CuPy.
pub fn make_stream_ordered(environment: &mut Environment, python_path: &Path) -> Vec<String> {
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

/// PyTorch reads only one of its two variables, and versions differ on which. So the options of
/// both are merged, and no variable that is set says anything else.
fn pytorch(environment: &mut Environment) -> Vec<String> {
    let key = |option: &str| option.split(':').next().unwrap_or(option).to_owned();
    let mut options: Vec<String> = Vec::new();
    for list in [PYTORCH_ANY_DEVICE, PYTORCH_CUDA].into_iter().filter_map(|name| environment.text(name)) {
        for option in split_options(&list) {
            options.retain(|earlier| key(earlier) != key(&option));
            options.push(option);
        }
    }
    let notices = options
        .extract_if(.., |option| matches!(key(option).as_str(), "backend" | "expandable_segments"))
        .filter(|option| {
            option != PYTORCH_BACKEND && !option.eq_ignore_ascii_case("expandable_segments:False")
        })
        .map(|option| overridden(&format!("PyTorch's {option}")))
        .collect();
    options.insert(0, PYTORCH_BACKEND.to_owned());
    if environment.get(PYTORCH_ANY_DEVICE).is_some() {
        environment.set(PYTORCH_ANY_DEVICE, options.join(","));
    } else {
        environment.remove(PYTORCH_ANY_DEVICE);
    }
    environment.set(PYTORCH_CUDA, options.join(","));
    notices
}

/// Splits at commas outside brackets. White space means nothing to PyTorch.
fn split_options(list: &str) -> Vec<String> {
    let mut depth = 0;
    let ends_option = |character| {
        depth += i32::from(character == '[') - i32::from(character == ']');
        character == ',' && depth == 0
    };
    let list = list.replace(char::is_whitespace, "");
    list.split(ends_option).filter(|option| !option.is_empty()).map(str::to_owned).collect()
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
        let notices = make_stream_ordered(&mut environment, Path::new(HOOK));
        (environment, notices)
    }

    #[test]
    fn a_bare_environment_gets_every_framework_and_no_notice() {
        let expected = Environment::from_iter([
            ("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync"),
            ("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async"),
            ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
            ("XLA_FLAGS", "--xla_gpu_enable_command_buffer="),
            ("TF_GPU_ALLOCATOR", "cuda_malloc_async"),
            ("PYTHONPATH", HOOK),
        ]);
        assert_eq!(changed(&[]), (expected, vec![]));
    }

    #[test]
    fn both_pytorch_variables_are_merged_and_the_cuda_one_wins() {
        let (environment, notices) = changed(&[
            (PYTORCH_ANY_DEVICE, "max_split_size_mb:64,roundup_power2_divisions:[256:1, >:4],"),
            (PYTORCH_CUDA, "expandable_segments:False, max_split_size_mb: 128"),
        ]);
        let merged = "backend:cudaMallocAsync,roundup_power2_divisions:[256:1,>:4],max_split_size_mb:128";
        assert_eq!(environment.text(PYTORCH_CUDA).unwrap(), merged);
        assert_eq!(environment.text(PYTORCH_ANY_DEVICE).unwrap(), merged);
        assert_eq!(notices, [""; 0]);
    }

    #[test]
    fn each_overridden_choice_gets_one_notice() {
        let choices = [
            (PYTORCH_CUDA, "expandable_segments:True"),
            (PYTORCH_CUDA, "backend:native"),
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
            (PYTORCH_ANY_DEVICE, "expandable_segments:True,max_split_size_mb:64"),
            ("XLA_FLAGS", "--xla_dump_to=/d"),
            ("PYTHONPATH", "/mine"),
        ]);
        let mut twice = once.clone();
        assert_eq!(make_stream_ordered(&mut twice, Path::new(HOOK)), [""; 0]);
        assert_eq!(twice, once);
    }
}
