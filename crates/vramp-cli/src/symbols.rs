//! Reads `--symbol N=512`, which gives values to the symbols of an SDFG.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

/// The `--symbol` flags of a command.
#[derive(clap::Args)]
pub struct SymbolArgs {
    /// The value of one of an SDFG's symbols, as in N=512; repeat it, or write N=512,K=80
    #[arg(long = "symbol", value_name = "NAME=VALUE", value_delimiter = ',', value_parser = assignment)]
    assignments: Vec<(String, i64)>,
}

impl SymbolArgs {
    pub fn is_empty(&self) -> bool {
        self.assignments.is_empty()
    }

    /// Each symbol's value. A symbol may be given twice only with the same value.
    pub fn values(&self) -> Result<BTreeMap<String, i64>> {
        let mut values = BTreeMap::new();
        for (name, value) in &self.assignments {
            let first = *values.entry(name.clone()).or_insert(*value);
            ensure!(first == *value, "--symbol gives {name} both {first} and {value}; keep one");
        }
        Ok(values)
    }
}

fn assignment(text: &str) -> Result<(String, i64)> {
    let parts = text.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
    let (name, value) = parts
        .filter(|(name, _)| !name.is_empty())
        .with_context(|| format!("{text:?} is not a name with a value; write it like N=512"))?;
    let number = value.parse().ok().with_context(|| {
        format!("{value:?} is not a whole number of up to 64 bits; write digits only, like {name}=512")
    })?;
    Ok((name.to_owned(), number))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    #[command(args_override_self = true)]
    struct Command {
        #[command(flatten)]
        symbols: SymbolArgs,
    }

    fn values(flags: &[&str]) -> Result<BTreeMap<String, i64>> {
        let flags = flags.iter().flat_map(|flag| ["--symbol", flag]);
        Command::try_parse_from(["vramp"].into_iter().chain(flags))?.symbols.values()
    }

    #[test]
    fn flags_add_up() {
        let expected = [("K", -1), ("M", 1 << 40), ("N", 512)].map(|(name, value)| (name.to_owned(), value));
        assert_eq!(values(&["N=512", "K = -1, M=1099511627776", "N=512"]).unwrap(), expected.into());
    }

    #[test]
    fn conflicts_and_other_text_are_refused() {
        assert!(values(&["N=1", "N=2"]).unwrap_err().to_string().contains("N both 1 and 2"));
        for flag in ["N", "=1", "N=", "N=1.5", "N=1,024", "N=1e3", "N=9223372036854775808"] {
            assert!(values(&[flag]).is_err(), "{flag}");
        }
    }
}
