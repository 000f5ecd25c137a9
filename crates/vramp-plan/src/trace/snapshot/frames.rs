//! Picks, from the stack of a PyTorch allocation, the frames that tell a user whose it is.

use crate::trace::Site;

/// Whose code a frame is in, from the most telling to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Author {
    Program,
    /// An installed package other than PyTorch.
    Library,
    /// PyTorch's Python, and what it generates.
    Torch,
    /// A node of the backward pass, whose threads have no Python frames.
    Backward,
    /// Native code outside PyTorch, the interpreter and the C library.
    Native,
    /// One of PyTorch's native operators.
    Operator,
    /// Allocators, dispatchers, the interpreter and its standard library.
    Plumbing,
}

/// PyTorch's own files, where it runs from a checkout.
const TORCH: [&str; 11] = [
    "/torch/_",
    "/torch/amp/",
    "/torch/autograd/",
    "/torch/cuda/",
    "/torch/distributed/",
    "/torch/functional.py",
    "/torch/fx/",
    "/torch/nn/",
    "/torch/optim/",
    "/torch/serialization.py",
    "/torch/utils/",
];

impl Author {
    pub(super) fn of(frame: &Site) -> Author {
        let file = format!("/{}", frame.file.replace('\\', "/"));
        let has = |parts: &[&str]| parts.iter().any(|part| file.contains(part));
        let is_unfiled = file.starts_with("/<") && !has(&["/<invalid>", "/<unknown"]);
        if !file.ends_with(".py") && !is_unfiled {
            Author::of_native(&frame.name)
        } else if has(&TORCH) || has(&["-packages/torch/", "/torchinductor_", "/<eval_with_key>"]) {
            Author::Torch
        } else if has(&["/site-packages/", "/dist-packages/"]) {
            Author::Library
        } else if has(&["/lib/python3", "/lib64/python3", "/<frozen "]) {
            Author::Plumbing
        } else {
            Author::Program
        }
    }

    fn of_native(name: &str) -> Author {
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        if has(&["torch::autograd::generated::", "torch::autograd::AccumulateGrad"]) && has(&["::apply"]) {
            Author::Backward
        } else if name.starts_with("at::native::") && !has(&["empty", "resize"]) {
            Author::Operator
        } else if (has(&["("]) || name == "main") && !has(&["at::", "c10", "torch::", "pybind11", "std::"]) {
            // C symbols come without parameters, and are the interpreter's or the C library's.
            Author::Native
        } else {
            Author::Plumbing
        }
    }
}

/// The places in `stack`, innermost frame first, of the call site and of the library frame below it.
pub(super) fn choose(stack: &[Author]) -> Option<(usize, Option<usize>)> {
    let best = |frames: &[Author]| {
        let telling = frames.iter().enumerate().filter(|(_, author)| **author != Author::Plumbing);
        telling.min_by_key(|(_, author)| **author).map(|(place, _)| place)
    };
    let site = best(stack)?;
    Some((site, best(&stack[..site])))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(stack: &[(&str, &str)]) -> Option<(usize, Option<usize>)> {
        let site = |&(file, name): &(&str, &str)| Site { name: name.into(), file: file.into(), line: 1 };
        choose(&stack.iter().map(|frame| Author::of(&site(frame))).collect::<Vec<_>>())
    }

    #[test]
    fn the_innermost_frame_of_the_most_telling_kind_is_the_site() {
        let stack = [
            ("??", "torch::unwind::unwind()"),
            ("CUDACachingAllocator.cpp", "c10::cuda::CUDACachingAllocator::Native::malloc(void**, int)"),
            ("??", "at::native::empty_cuda(c10::ArrayRef<long>)"),
            ("??", "at::native::matmul(at::Tensor const&, at::Tensor const&)"),
            ("/usr/local/src/python-3.12/Objects/call.c", "_PyObject_MakeTpCall"),
            ("/env/lib/python3.12/site-packages/torch/nn/modules/linear.py", "forward"),
            ("/env/lib/python3.12/site-packages/transformers/llama.py", "forward"),
            ("/env/lib/python3.12/contextlib.py", "inner"),
            ("/home/ada/torch/train.py", "step"),
            ("/home/ada/torch/train.py", "<module>"),
        ];
        assert_eq!(chosen(&stack), Some((8, Some(6))));
        assert_eq!(chosen(&stack[..8]), Some((6, Some(5))));
        assert_eq!(chosen(&stack[..5]), Some((3, None)));
        assert_eq!(chosen(&stack[..3]), None);
        let backward = ("??", "torch::autograd::generated::MmBackward0::apply(std::vector<at::Tensor>&&)");
        assert_eq!(chosen(&[stack[2], stack[3], backward, ("", "clone")]), Some((2, Some(1))));
        assert_eq!(
            chosen(&[("/src/pytorch/torch/optim/adam.py", "step"), ("<stdin>", "f")]),
            Some((1, Some(0)))
        );
    }
}
