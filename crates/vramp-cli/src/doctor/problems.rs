//! The list of what is wrong. Each entry is one line, in the form `cause; way out`.

use std::fmt::Display;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// `vramp run` cannot work.
    Error,
    /// It can, but perhaps slowly or not for every job.
    Warning,
}

#[derive(Debug, Serialize)]
struct Problem {
    severity: Severity,
    message: String,
}

/// Problems in the order found.
#[derive(Debug, Default, Serialize)]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub fn add(&mut self, severity: Severity, message: impl Display) {
        self.0.push(Problem { severity, message: format!("{message:#}") });
    }

    pub fn error(&mut self, message: impl Display) {
        self.add(Severity::Error, message);
    }

    pub fn warn(&mut self, message: impl Display) {
        self.add(Severity::Warning, message);
    }

    /// The messages of one severity.
    pub fn of(&self, severity: Severity) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |problem| problem.severity == severity).map(|problem| &*problem.message)
    }
}
