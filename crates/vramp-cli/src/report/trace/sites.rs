//! Puts a call site into words.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};
use vramp_plan::trace::Site;
use vramp_plan::trace::limits::MAX_NAME_BYTES;

/// A frame as in `train.py:12 in step`, or an operation by its name in C++.
pub fn label(site: &Site) -> String {
    let name = demangled(&site.name).unwrap_or_else(|| site.name.clone());
    let file = site.file.rsplit_once("-packages/").map_or(&*site.file, |(_, within)| within);
    match (file, site.line) {
        ("" | "??", _) | (_, 0) if !file.ends_with(".py") => without_parameters(&name).to_owned(),
        (file, 0) => format!("{file} in {name}"),
        (file, line) => format!("{file}:{line} in {name}"),
    }
}

/// A native frame comes with its parameters' types, which bury its name.
fn without_parameters(name: &str) -> &str {
    let (Some(end), mut depth) = (name.rfind(')'), 0) else { return name };
    let start = name[..=end].rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    });
    let is_last =
        name[end + 1..].is_empty() || name[end + 1..].starts_with(" [clone") || &name[end + 1..] == " const";
    start.filter(|&start| is_last && name[..start].contains("::")).map_or(name, |start| &name[..start])
}

fn demangled(name: &str) -> Option<String> {
    // Short names would otherwise pass for types, as `f` for `float`.
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok())??;
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &DemangleOptions::new().no_params().no_return_type()).ok()?;
    Some(text.0)
}

/// A short mangled name can stand for an endless one.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sites_read_as_programmers_name_them() {
        let cases = [
            ("step", "/job/train.py", 12, "/job/train.py:12 in step"),
            ("f", "/env/site-packages/torch/optim/adam.py", 0, "torch/optim/adam.py in f"),
            ("MmBackward0::apply()", "??", 0, "MmBackward0::apply"),
            (
                "at::(anonymous namespace)::f(at::(anonymous namespace)::A, bool) [clone .isra.0]",
                "??",
                0,
                "at::(anonymous namespace)::f",
            ),
            ("at::(anonymous namespace)::f", "", 0, "at::(anonymous namespace)::f"),
            ("copy (to host)", "", 0, "copy (to host)"),
            ("a::b)", "", 0, "a::b)"),
            ("_ZN4heat4stepIfEEvPT_i", "", 0, "heat::step<float>"),
            ("_Z!", "", 0, "_Z!"),
        ];
        for (name, file, line, expected) in cases {
            assert_eq!(label(&Site { name: name.into(), file: file.into(), line }), expected);
        }
    }
}
