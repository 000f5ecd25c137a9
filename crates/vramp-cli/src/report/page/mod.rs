//! Lays a document and its charts out as one HTML page that needs nothing else.

use anyhow::{Result, ensure};

use super::document::{Cell, Chart, Document, Table};
use crate::output::printable;

/// Past this, a page outgrows the longest string that browsers can parse.
const MAX_MOMENTS: usize = 20_000_000;

pub fn render(name: &str, document: &Document, charts: &[Chart], notices: &[String]) -> Result<String> {
    ensure!(
        charts.iter().all(|chart| chart.moments <= MAX_MOMENTS),
        "{name}: a page holds at most {MAX_MOMENTS} events; use --json, or record fewer steps"
    );
    let fact = |(label, value, remark): &(&str, Cell, String)| {
        format!(
            "<div><dt>{label}</dt><dd><b{}>{}</b>{}</dd></div>",
            exact(value),
            escape(value),
            escape(remark)
        )
    };
    let notes = |class, notes: &[String]| -> String {
        notes.iter().map(|note| format!("<p class=\"{class}\">{}</p>\n", escape(note))).collect()
    };
    Ok(format!(
        include_str!("page.html"),
        name = escape(name),
        subject = escape(&document.subject),
        facts = document.facts.iter().map(fact).collect::<String>(),
        notices = notes("notice", notices),
        hints = notes("hint", &document.hints),
        tables = document.tables.iter().filter(|it| !it.rows.is_empty()).map(table).collect::<String>(),
        // Only a `<` can end the element that holds the data.
        data = serde_json::to_string(charts)?.replace('<', "\\u003c"),
        style = include_str!("page.css"),
        script = concat!(include_str!("timeline.js"), include_str!("chart.js")),
    ))
}

fn escape(text: impl ToString) -> String {
    printable(&text.to_string())
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// Attributes with the figure that a cell's text rounds.
fn exact(cell: &Cell) -> String {
    match cell {
        Cell::Bytes(bytes) => format!(" title=\"{bytes} bytes\""),
        Cell::Share(..) => format!(" style=\"--share:{cell}\""),
        _ => String::new(),
    }
}

fn table(table: &Table) -> String {
    let class = |column| if table.has_figures(column) { " class=\"figure\"" } else { "" };
    let classes: Vec<_> = (0..table.head.len()).map(class).collect();
    let head = table.head.iter().zip(&classes).map(|(title, class)| format!("<th{class}>{title}</th>"));
    let row = |row: &Vec<Cell>| {
        let part = if row.iter().any(|cell| matches!(cell, Cell::Part(_))) { " class=\"part\"" } else { "" };
        let cells = row
            .iter()
            .zip(&classes)
            .map(|(it, class)| format!("<td{class}{}>{}</td>", exact(it), escape(it)));
        format!("<tr{part}>{}</tr>\n", cells.collect::<String>())
    };
    format!(
        "<section><h2>{}</h2><div class=\"rows\" tabindex=\"0\"><table><thead><tr>{}</tr></thead>\n\
         <tbody>{}</tbody></table></div></section>\n",
        escape(&table.title),
        head.collect::<String>(),
        table.rows.iter().map(row).collect::<String>()
    )
}
