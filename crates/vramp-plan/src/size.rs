//! Sizes as people type and read them. Every unit is binary, as on a GPU's box: 16G, 16GB and
//! 16GiB are the same size.

use std::fmt;
use std::str::FromStr;

/// A number of bytes that displays in binary units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let power = self.0.checked_ilog(1024).unwrap_or(0);
        let value = self.0 as f64 / 1024f64.powi(power as i32);
        let digits = format!("{value:.*}", if value < 100.0 { 2 } else { 1 });
        f.pad(&format!("{} {}", digits.trim_end_matches('0').trim_end_matches('.'), UNITS[power as usize]))
    }
}

/// A size that a user gave: absolute, or a share of some whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    /// This many bytes.
    Bytes(u64),
    /// This share of the whole, above 0 and at most 100.
    Percent(f64),
}

impl Size {
    /// The size in bytes, where 100% is `whole`.
    ///
    /// ```
    /// # use vramp_plan::size::Size;
    /// assert_eq!("25%".parse::<Size>().unwrap().of(4096), 1024);
    /// assert_eq!("1.5k".parse::<Size>().unwrap().of(4096), 1536);
    /// assert!("1,5G".parse::<Size>().is_err());
    /// ```
    pub fn of(self, whole: u64) -> u64 {
        match self {
            Size::Bytes(bytes) => bytes,
            Size::Percent(share) => (whole as f64 * share / 100.0) as u64,
        }
    }
}

/// Writes the size so that it parses back to the same value.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Size::Bytes(bytes) => write!(f, "{bytes}"),
            Size::Percent(share) => write!(f, "{share}%"),
        }
    }
}

/// Text that is not a size.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a size: {cause}")]
pub struct SizeError {
    text: String,
    cause: &'static str,
}

impl FromStr for Size {
    type Err = SizeError;

    fn from_str(text: &str) -> Result<Self, SizeError> {
        const FORMS: &str = "write it like 16GiB, 1.5g, 512M or 50%";
        let refuse = |cause| SizeError { text: text.to_owned(), cause };
        let typed = text.trim();
        if typed.contains(',') {
            return Err(refuse("a comma is ambiguous; write 1.5G or 1500M"));
        }
        if let Some(number) = typed.strip_suffix('%') {
            return match number.trim_end().parse::<f64>() {
                Ok(share) if share > 0.0 && share <= 100.0 => Ok(Size::Percent(share)),
                Ok(_) => Err(refuse("a share must be above 0% and at most 100%")),
                Err(_) => Err(refuse(FORMS)),
            };
        }
        let (number, unit) = typed.split_at(typed.find(char::is_alphabetic).unwrap_or(typed.len()));
        let number = number.trim_end();
        if !number.contains(|c: char| c.is_ascii_digit()) || number.contains(char::is_whitespace) {
            return Err(refuse(FORMS));
        }
        match parse_size::Config::new().with_binary().parse_size(format!("0{number}{unit}")) {
            Ok(bytes) => Ok(Size::Bytes(bytes)),
            Err(parse_size::Error::PosOverflow) => Err(refuse("it is too large")),
            Err(_) => Err(refuse(FORMS)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_people_type_them() {
        for text in ["16G", "16GiB", "16 gb", " 16g ", "16Gi", "16384M", "16\u{a0}GB", "17179869184"] {
            assert_eq!(text.parse(), Ok(Size::Bytes(16 << 30)), "{text}");
        }
        assert_eq!("1.5g".parse(), Ok(Size::Bytes(3 << 29)));
        assert_eq!(".5G".parse(), Ok(Size::Bytes(1 << 29)));
        assert_eq!("50 %".parse(), Ok(Size::Percent(50.0)));
    }

    #[test]
    fn other_text_is_refused() {
        let bad = ["", "G", ".G", "-1G", "1,5G", "1 5G", "16Q", "1.2.3G", "0%", "101%", "nan%", "99999999T"];
        for text in bad {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn bytes_display_in_binary_units() {
        let shown = [0, 100, 1536, 16 << 30, 25_448_420_856].map(|n| Bytes(n).to_string());
        assert_eq!(shown, ["0 B", "100 B", "1.5 KiB", "16 GiB", "23.7 GiB"]);
    }
}
