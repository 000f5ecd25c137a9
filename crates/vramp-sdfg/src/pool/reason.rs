//! Why an array stays persistent, in words.

/// Why an array stays persistent. Those with text hold the label of a state.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Reason {
    #[error("may carry a value from an earlier call: state {0} may read elements that are not yet written")]
    ReadFirst(String),
    #[error(
        "may carry a value from an earlier call: state {0} accumulates into elements that may not be set"
    )]
    Accumulated(String),
    #[error("may carry a value from an earlier call: code in state {0} may leave old elements in place")]
    PartlyWritten(String),
    #[error("may carry a value from an earlier call: a library node in state {0} may not overwrite it")]
    Library(String),
    #[error("carries values between a loop's rounds, and DaCe would allocate it anew in each")]
    CarriedOverRounds,
    #[error("host code in state {0} gets its address, and may keep it")]
    Callback(String),
    #[error("state {0} points a reference at it, which may outlive it")]
    Reference(String),
    #[error("state {0} has a view of it whose direction is unclear")]
    UnclearView(String),
    #[error("a condition, an index or custom code names it directly")]
    Named,
    #[error("nothing uses it, so DaCe does not allocate it")]
    Unused,
    #[error("it is not a plain array")]
    NotArray,
    #[error("it is declared or placed inside a map, where DaCe cannot pool it")]
    InMap,
    #[error("it is zeroed when it is allocated, which would then happen in every call")]
    Zeroed,
    #[error("its size depends on a value that the program sets as it runs")]
    SizeVaries,
    #[error("its graph may return early, and DaCe would then not free it")]
    EarlyReturn,
    #[error("its last use is in a loop, where DaCe before 2.0 would free it in the first round")]
    FreedInLoop,
    #[error("DaCe before 2.0 may free it in state {0} while a kernel or copy there has yet to read it")]
    FreedBeforeRead(String),
    #[error("DaCe before 2.0 would not free it on every path")]
    NotFreed,
    #[error("its graph is too intricate to prove that it carries no value from an earlier call")]
    Intricate,
}
