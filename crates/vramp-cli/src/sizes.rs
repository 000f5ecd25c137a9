//! Reads the sizes and speeds of flags, and refuses those that cannot be meant.

use anyhow::{Result, bail, ensure};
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

/// Bytes a second. Units are decimal, as on data sheets, unless they have an `i`.
pub fn speed(text: &str) -> Result<f64> {
    const FORMS: &str = "write it like 25GB/s or 4.2TB/s";
    let typed = text.trim();
    let number = typed.trim_end_matches(|c: char| c.is_alphabetic() || c == '/');
    let unit = &typed[number.len()..];
    ensure!(!["Gb", "Tb"].iter().any(|bits| unit.starts_with(bits)), "{text:?} counts bits; {FORMS}");
    let scale = match unit.to_lowercase().trim_end_matches("/s").trim_end_matches("ps") {
        "b" => 1.0,
        "m" | "mb" => 1e6,
        "g" | "gb" => 1e9,
        "t" | "tb" => 1e12,
        "gib" => 1024f64.powi(3),
        "tib" => 1024f64.powi(4),
        _ => bail!("{text:?} lacks a unit of speed; {FORMS}"),
    };
    match number.trim_end().parse().map(|number: f64| number * scale) {
        Ok(speed @ 1e6..=1e15) => Ok(speed),
        _ => bail!("{text:?} is not a speed from 1MB/s to 1000TB/s; {FORMS}"),
    }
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

    #[test]
    fn speeds_read_as_data_sheets_give_them() {
        for text in ["4.5TB/s", "4500 GB/s", "4.5t", "4500gb/s", "4.5e12B/s", " 4500GBps "] {
            assert_eq!(speed(text).unwrap(), 4.5e12, "{text}");
        }
        assert_eq!(speed("1GiB/s").unwrap(), 1073741824.0);
        for text in ["", "900", "0GB/s", "-1TB/s", "4,2TB/s", "900Gb/s", "nanTB/s", "1e9TB/s", "5 km/s"] {
            assert!(speed(text).is_err(), "{text}");
        }
    }
}
