//! Reads `--vram` and `--host`, and refuses sizes that are too small to be meant.

use anyhow::{Result, bail};
use vramp_plan::size::{Bytes, Size};
use vramp_runtime::MIN_BUDGET;

/// A VRAM budget. A percentage passes, since only the runtime knows the card.
pub fn budget(text: &str) -> Result<Size> {
    match text.parse()? {
        Size::Bytes(bytes) if bytes < MIN_BUDGET => {
            let way_out = missing_unit(text, bytes).unwrap_or_else(|| "raise it".to_owned());
            bail!("a budget of {} is below the minimum of {}; {way_out}", Bytes(bytes), Bytes(MIN_BUDGET))
        }
        size => Ok(size),
    }
}

/// Budgets with commas between them. A comma after a digit may be a decimal one, and is refused.
pub fn budgets(text: &str) -> Result<Vec<Size>> {
    let items = text.split(',');
    let lacks_unit = |item: &str| item.ends_with(|c: char| c.is_ascii_digit());
    if text.contains(',') && items.clone().any(lacks_unit) {
        bail!("{text:?} is ambiguous; give each size its unit and use a decimal point, as in 1.5G,16G");
    }
    items.map(budget).collect()
}

/// A cap on pinned host memory. Zero is allowed, and turns paging off.
pub fn host(text: &str) -> Result<Size> {
    let size = text.parse()?;
    if let Size::Bytes(bytes @ ..1_048_576) = size
        && let Some(way_out) = missing_unit(text, bytes)
    {
        bail!("{} cannot hold a page; {way_out}", Bytes(bytes));
    }
    Ok(size)
}

fn missing_unit(text: &str, bytes: u64) -> Option<String> {
    let number = text.trim();
    let unit = if bytes < 256 { "GiB" } else { "MiB" };
    (number.parse::<f64>().is_ok_and(|number| number > 0.0))
        .then(|| format!("a bare number counts bytes, so add a unit, as in {number}{unit}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_budget_and_any_share_pass() {
        assert_eq!(budget("16M").unwrap(), Size::Bytes(MIN_BUDGET));
        assert_eq!(budget("16777216").unwrap(), Size::Bytes(MIN_BUDGET));
        assert_eq!(budget("0.001%").unwrap(), Size::Percent(0.001));
        assert!(budget("16777215").is_err());
    }

    #[test]
    fn only_a_bare_number_gets_the_hint_about_units() {
        for (text, end) in
            [("12", "12GiB"), ("1.5", "1.5GiB"), ("8000", "8000MiB"), ("1M", "it"), ("0", "it")]
        {
            let message = budget(text).unwrap_err().to_string();
            assert!(message.ends_with(end), "{message}");
        }
    }

    #[test]
    fn host_memory_may_be_zero_but_not_lack_its_unit() {
        assert_eq!(host("0").unwrap(), Size::Bytes(0));
        assert!(host("32").unwrap_err().to_string().ends_with("32GiB"));
    }
}
