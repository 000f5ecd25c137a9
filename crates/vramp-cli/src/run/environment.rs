//! The program's environment as a plain value, so that the rules which shape it are pure.

use std::collections::{BTreeMap, btree_map};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Variables by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// A variable's value. An empty one counts as unset.
    pub fn get(&self, variable: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(variable)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// The same, for a variable that holds words and no paths.
    pub fn text(&self, variable: &str) -> Option<String> {
        self.get(variable).map(|value| value.to_string_lossy().into_owned())
    }

    pub fn set(&mut self, variable: &str, value: impl Into<OsString>) {
        self.0.insert(variable.into(), value.into());
    }

    pub fn remove(&mut self, variable: &str) {
        self.0.remove(OsStr::new(variable));
    }

    /// Puts `path` first in a list. Entries with the same last component go: an enclosing
    /// `vramp run`, perhaps of another version, put them there.
    pub fn prepend_path(&mut self, variable: &str, path: &Path, separators: &[u8]) {
        let mut list = path.as_os_str().to_owned();
        let entries = self.get(variable).map(|old| old.as_bytes().split(|byte| separators.contains(byte)));
        for entry in entries.into_iter().flatten().map(OsStr::from_bytes) {
            if Path::new(entry).file_name() != path.file_name() {
                list.extend([OsStr::new(":"), entry]);
            }
        }
        self.set(variable, list);
    }
}

impl<Name: Into<OsString>, Value: Into<OsString>> FromIterator<(Name, Value)> for Environment {
    fn from_iter<Pairs: IntoIterator<Item = (Name, Value)>>(pairs: Pairs) -> Self {
        Environment(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl IntoIterator for Environment {
    type Item = (OsString, OsString);
    type IntoIter = btree_map::IntoIter<OsString, OsString>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prepended(old: &str, separators: &[u8]) -> String {
        let mut environment = Environment::from_iter([("LIST", old)]);
        environment.prepend_path("LIST", Path::new("/new/ours"), separators);
        environment.text("LIST").unwrap()
    }

    #[test]
    fn a_list_keeps_the_users_entries_and_loses_our_old_one() {
        assert_eq!(prepended("a.so /old/ours:/b.so", b": "), "/new/ours:a.so:/b.so");
        assert_eq!(prepended("/new/ours", b": "), "/new/ours");
    }

    /// To Python, an empty entry is the working directory.
    #[test]
    fn empty_entries_are_neither_added_nor_lost() {
        assert_eq!(prepended("", b":"), "/new/ours");
        assert_eq!(prepended(":/my lib", b":"), "/new/ours::/my lib");
    }
}
