//! Finds the environment variables that would get in the way of `vramp run`.

use std::path::Path;

use vramp_plan::size::Size;
use vramp_runtime::Settings;

use super::problems::Problems;
use crate::run::{Environment, read_variables, set_up_allocators};

/// The settings that a run would have, or the defaults if it would refuse them.
pub fn examine(environment: &Environment, problems: &mut Problems) -> Settings {
    let settings = read_variables(environment).map_err(|error| problems.error(error)).unwrap_or_default();
    if settings.host == Some(Size::Bytes(0)) {
        problems.warn("VRAMP_HOST is 0, so nothing can be paged; unset it");
    }
    if settings.keep_allocator {
        problems.warn("VRAMP_KEEP_ALLOCATOR is on, so frameworks' cached dead bytes get paged too; unset it");
    } else {
        for notice in set_up_allocators(&mut environment.clone(), Path::new("")) {
            problems.warn(format_args!("under `vramp run`, {notice}"));
        }
    }
    if environment.get("VRAMP_TEST_CORRUPT").is_some() {
        problems.error("VRAMP_TEST_CORRUPT is set, which damages a page on purpose; unset it");
    }
    let slowdowns = [
        ("CUDA_LAUNCH_BLOCKING", "paging cannot overlap with kernels"),
        ("PYTORCH_NO_CUDA_MEMORY_CACHING", "PyTorch may wait for the GPU at each free"),
    ];
    for (variable, effect) in slowdowns {
        if let Some(value) = environment.text(variable).filter(|value| value != "0") {
            problems.warn(format_args!("with {variable}={value}, {effect}; unset it"));
        }
    }
    if let Some(libraries) = environment.text("LD_PRELOAD") {
        problems.warn(format_args!(
            "LD_PRELOAD holds {libraries}, which loads after vramp's library; unset it if that hooks CUDA or must load first"
        ));
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::super::problems::Severity::{Error, Warning};
    use super::*;

    #[test]
    fn each_variable_in_the_way_gets_one_problem_that_names_it() {
        let cases = [
            ("VRAMP_VRAM", "12", Some(Error)),
            ("VRAMP_VRAM", "12G", None),
            ("VRAMP_QUIET", "maybe", Some(Error)),
            ("VRAMP_TEST_CORRUPT", "1", Some(Error)),
            ("VRAMP_HOST", "0", Some(Warning)),
            ("VRAMP_KEEP_ALLOCATOR", "1", Some(Warning)),
            ("XLA_PYTHON_CLIENT_PREALLOCATE", "true", Some(Warning)),
            ("CUDA_LAUNCH_BLOCKING", "1", Some(Warning)),
            ("CUDA_LAUNCH_BLOCKING", "0", None),
            ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", Some(Warning)),
            ("LD_PRELOAD", "libasan.so", Some(Warning)),
        ];
        for (variable, value, expected) in cases {
            let mut problems = Problems::default();
            examine(&Environment::from_iter([(variable, value)]), &mut problems);
            for severity in [Error, Warning] {
                let named: Vec<_> = problems.of(severity).map(|message| message.contains(variable)).collect();
                assert_eq!(named, vec![true; usize::from(expected == Some(severity))], "{problems:?}");
            }
        }
    }
}
