//! Lays a document out for a terminal.

use super::document::{Cell, Document, Table};
use crate::chart;
use crate::output::{printable, row};

/// The most characters of a name that are shown.
const LONGEST_CELL: usize = 160;

pub fn render(name: &str, document: &Document) -> String {
    let mut head = row("File", printable(&format!("{name} ({})", document.subject)));
    for (label, value, remark) in &document.facts {
        let comma = if remark.is_empty() { "" } else { ", " };
        head += &row(label, printable(&format!("{value}{comma}{remark}")));
    }
    let tables = document.tables.iter().filter(|table| !table.rows.is_empty()).map(table);
    let hints = document.hints.iter().map(|hint| printable(hint) + "\n");
    let parts = [head].into_iter().chain(chart::draw(&document.levels)).chain(tables).chain(hints);
    parts.collect::<Vec<_>>().join("\n")
}

fn table(table: &Table) -> String {
    let head = table.head.iter().map(|&title| title.to_owned()).collect();
    let rows = table.rows.iter().map(|row| row.iter().map(cell).collect());
    let lines: Vec<Vec<String>> = [head].into_iter().chain(rows).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let columns: Vec<_> =
        (0..table.head.len()).map(|column| (width(column), table.has_figures(column))).collect();
    let mut text = printable(&table.title) + "\n";
    for line in &lines {
        let pad = |(cell, &(width, has_figures))| match has_figures {
            true => format!("  {cell:>width$}"),
            false => format!("  {cell:<width$}"),
        };
        text += line.iter().zip(&columns).map(pad).collect::<String>().trim_end();
        text.push('\n');
    }
    text
}

fn cell(cell: &Cell) -> String {
    let indent = if matches!(cell, Cell::Part(_)) { "  " } else { "" };
    let text: Vec<char> = printable(&format!("{indent}{cell}")).chars().collect();
    if text.len() <= LONGEST_CELL {
        return String::from_iter(text);
    }
    // The start of a kernel's name says the most, and the end of a path.
    let (start, end) = (&text[..LONGEST_CELL / 2], &text[text.len() - LONGEST_CELL / 2..]);
    format!("{}...{}", String::from_iter(start), String::from_iter(end))
}
