//! The little that is read from statements and tasklets, which are Python or C++ text.

use rustc_hash::FxHashSet;

use crate::symbolic::words;

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn first_word(text: &str) -> &str {
    text.split(|c| !is_in_word(c)).next().unwrap_or_default()
}

/// The names that are followed by `[`.
pub fn indexed(code: &str) -> impl Iterator<Item = &str> {
    code.rsplit('[').skip(1).filter_map(|before| before.trim_end().rsplit(|c| !is_in_word(c)).next())
}

/// The arrays that code anywhere in the file names as DaCe names persistent ones: `__state->__0_name`.
pub fn persistent_names(file: &str) -> FxHashSet<&str> {
    file.split("__state->__").skip(1).filter_map(|rest| Some(first_word(rest).split_once('_')?.1)).collect()
}

/// The names that statements such as `i = 0` and `i += 1` may set.
pub fn targets(statements: &str) -> impl Iterator<Item = &str> {
    statements.split([';', '\n']).flat_map(|one| words(one.rsplit_once('=').map_or(one, |sides| sides.0)))
}

/// The two sides of `name = value`.
pub fn assignment(statement: &str) -> Option<(&str, &str)> {
    let name = first_word(statement.trim_start());
    let value = statement.trim_start()[name.len()..].trim_start().strip_prefix('=')?;
    (!name.is_empty() && !value.starts_with('=')).then(|| (name, value.trim()))
}

/// Whether a tasklet gives `output` a value on every path.
pub fn always_sets(code: &str, output: &str) -> bool {
    if words(code).any(|word| matches!(word, "return" | "goto" | "break" | "continue")) {
        return false;
    }
    let mut lines = Vec::new();
    for line in code.lines().map(str::trim_end).filter(|line| !line.is_empty()) {
        let indent = line.len() - line.trim_start().len();
        lines.extend(line.split(';').map(|statement| (indent, statement.trim())).filter(|l| !l.1.is_empty()));
    }
    sets(&lines, output, 0)
}

/// Only Python's branches are followed. Any other control flow ends the search.
fn sets(mut lines: &[(usize, &str)], output: &str, depth: usize) -> bool {
    let mut in_all_branches = false;
    while let [(indent, line), rest @ ..] = lines {
        if !line.ends_with(':') {
            let is_control = |part: &str| {
                matches!(first_word(part.trim_start()), "if" | "else" | "for" | "while" | "do" | "switch")
            };
            if line.split(['{', '}', '#']).any(is_control) || line.contains("/*") {
                return false;
            } else if assignment(line).is_some_and(|(name, _)| name == output) {
                return true;
            }
            lines = rest;
            continue;
        }
        let (body, after) = rest.split_at(rest.iter().take_while(|line| line.0 > *indent).count());
        let in_body = depth < 16 && sets(body, output, depth + 1);
        in_all_branches = match first_word(line) {
            "if" => in_body,
            "elif" => in_body && in_all_branches,
            "else" if in_body && in_all_branches => return true,
            _ => false,
        };
        lines = after;
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_output_counts_only_if_every_path_sets_it() {
        let (head, tail) = ("if (a > 0):\n    y = 1\n", "else:\n    y = 2");
        for code in ["y = (a if c else b)", "double t = a; y = t;", &format!("{head}{tail}")] {
            assert!(always_sets(code, "y"), "{code}");
        }
        let gap = format!("{head}elif b:\n    z = 1\n{tail}");
        for code in
            ["y += a", "y[i] = a", "yy = a", "y == a", head, &gap, "if (a) {\ny = 1;\n}", "if (a)\ny = 1;"]
        {
            assert!(!always_sets(code, "y"), "{code}");
        }
    }
}
