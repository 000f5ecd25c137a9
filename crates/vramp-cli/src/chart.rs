//! Draws live and held memory over a trace, in ASCII.

use vramp_plan::size::Bytes;

const COLUMNS: usize = 64;
const ROWS: u64 = 8;

/// Draws the live and the held bytes after each event, unless nothing is ever held. A column shows
/// the highest levels among its events, so that no peak is lost.
pub fn draw(levels: &[(u64, u64)]) -> Option<String> {
    let top = levels.iter().map(|&(_, held)| held).max().filter(|&top| top > 0)?;
    let height =
        |bytes: u64| ((u128::from(bytes) * u128::from(ROWS) + u128::from(top / 2)) / u128::from(top)) as u64;
    let column = |index: usize| {
        let first = index * levels.len() / COLUMNS;
        let end = ((index + 1) * levels.len() / COLUMNS).max(first + 1);
        let (live, held) =
            levels[first..end].iter().fold((0, 0), |most, level| (level.0.max(most.0), level.1.max(most.1)));
        (height(live), height(held))
    };
    let columns: Vec<_> = (0..COLUMNS).map(column).collect();

    let mut chart = String::new();
    for row in (1..=ROWS).rev() {
        let label = if row % (ROWS / 2) == 0 {
            Bytes(top / ROWS * row + top % ROWS * row / ROWS).to_string()
        } else {
            String::new()
        };
        let mark = |&(live, held): &(u64, u64)| match (live >= row, held >= row) {
            (true, _) => '#',
            (false, true) => '.',
            (false, false) => ' ',
        };
        chart += &format!("{label:>10} |{}\n", columns.iter().map(mark).collect::<String>().trim_end());
    }
    chart += &format!("{:>10} +{}\n", 0, "-".repeat(COLUMNS));
    let (legend, events) = ("# live   . held, not live", format!("{} events", levels.len()));
    Some(chart + &format!("{:12}{legend}{events:>1$}\n", "", COLUMNS - legend.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(levels: &[(u64, u64)]) -> Vec<String> {
        draw(levels).unwrap().lines().filter_map(|line| Some(line.split_once('|')?.1.to_owned())).collect()
    }

    #[test]
    fn a_peak_of_one_event_shows_wherever_it_is() {
        for at in [0, 500, 1000] {
            let mut levels = vec![(1, 1); 1001];
            levels[at] = (800, 800);
            assert_eq!(rows(&levels)[0].trim(), "#", "{at}");
        }
    }

    #[test]
    fn a_short_trace_fills_the_width_and_tells_held_from_live() {
        let rows = rows(&[(4, 4), (2, 8)]);
        assert_eq!(rows[0], " ".repeat(32) + &".".repeat(32));
        assert_eq!(rows[4], "#".repeat(32) + &".".repeat(32));
        assert_eq!(rows[7], "#".repeat(64));
    }

    #[test]
    fn nothing_held_draws_nothing() {
        assert_eq!((draw(&[]), draw(&[(0, 0)])), (None, None));
    }
}
