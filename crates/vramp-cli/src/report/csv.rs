//! Writes one table as CSV, with the names and the figures that JSON has.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use vramp_plan::offsets::csv::cell_of;

use crate::output::printable;

/// The fields of `rows` that `header` names, with commas between them. No name can be a formula.
pub fn table(header: &str, rows: impl IntoIterator<Item = impl Serialize>) -> Result<String> {
    let mut text = format!("{header}\n");
    for row in rows {
        let row = serde_json::to_value(row)?;
        let cells = header.split(',').map(|column| match &row[column] {
            Value::Null => String::new(),
            Value::String(name) => cell_of(printable(name).trim_start()).into_owned(),
            figure => figure.to_string(),
        });
        text += &(cells.collect::<Vec<_>>().join(",") + "\n");
    }
    Ok(text)
}
