//! The ways to choose which pages move.

use std::fmt;
use std::str::FromStr;

/// How the pager chooses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// Learns the job's order, evicts what is needed last, and moves pages ahead of need. Where
    /// nothing repeats it is `Lru`.
    #[default]
    Predict,
    /// Evicts what was used longest ago, and fetches on demand.
    Lru,
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Policy::Predict => "predict",
            Policy::Lru => "lru",
        })
    }
}

/// Text that names no policy.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a policy: write predict or lru")]
pub struct PolicyError(String);

impl FromStr for Policy {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let is_named = |policy: &Policy| policy.to_string().eq_ignore_ascii_case(text.trim());
        [Policy::Predict, Policy::Lru].into_iter().find(is_named).ok_or_else(|| PolicyError(text.to_owned()))
    }
}
