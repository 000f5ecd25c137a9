//! What a plan comes to, in JSON and in words.

use std::process::ExitCode;
use std::time::Duration;

use serde::{Serialize, Serializer};
use vramp_plan::offsets::Problem;
use vramp_plan::size::Bytes;

use super::solve::Plan;
use crate::output::{printable, row};

/// How a plan stands to the capacity. Without one, every plan fits.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Fits,
    CannotFit,
    NotFoundInTime,
}

impl Verdict {
    pub fn status(self) -> ExitCode {
        match self {
            Verdict::Fits => ExitCode::SUCCESS,
            Verdict::CannotFit => ExitCode::from(3),
            Verdict::NotFoundInTime => ExitCode::from(4),
        }
    }
}

#[derive(Serialize)]
pub struct Figures<'a> {
    pub verdict: Verdict,
    buffers: usize,
    capacity_bytes: Option<u64>,
    alignment_bytes: u64,
    peak_bytes: u64,
    lower_bound_bytes: u64,
    least_bytes: u64,
    fixed_offsets: bool,
    /// Only of a plan that fits.
    offsets: Option<Offsets<'a>>,
}

/// Each id's offset, in the file's order.
struct Offsets<'a>(&'a [String], &'a [u64]);

impl Serialize for Offsets<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().zip(self.1))
    }
}

impl<'a> Figures<'a> {
    pub fn count(problem: &'a Problem, plan: &'a Plan, capacity: Option<u64>) -> Figures<'a> {
        let verdict = match capacity {
            Some(capacity) if plan.least > capacity => Verdict::CannotFit,
            Some(capacity) if plan.peak > capacity => Verdict::NotFoundInTime,
            _ => Verdict::Fits,
        };
        Figures {
            verdict,
            buffers: problem.ids().len(),
            capacity_bytes: capacity,
            alignment_bytes: problem.alignment(),
            peak_bytes: plan.peak,
            lower_bound_bytes: plan.lower_bound,
            least_bytes: plan.least,
            fixed_offsets: plan.is_fixed,
            offsets: (verdict == Verdict::Fits).then(|| Offsets(problem.ids(), &plan.offsets)),
        }
    }

    /// The report on the input that is called `name`.
    pub fn text(&self, name: &str) -> String {
        let (peak, bound) = (self.peak_bytes, self.lower_bound_bytes);
        let excess = match 100.0 * (peak - bound) as f64 / bound as f64 {
            _ if peak == bound => ", at the lower bound".to_owned(),
            _ if bound == 0 => String::new(),
            ..0.01 => ", less than 0.01% above the lower bound".to_owned(),
            percent => format!(", {percent:.2}% above the lower bound"),
        };
        let aligned = (self.alignment_bytes > 1).then(|| format!(", aligned to {}", self.alignment_bytes));
        let mut text = row("Input", printable(name));
        text += &row("Buffers", format_args!("{}{}", self.buffers, aligned.unwrap_or_default()));
        text += &row("Lower bound", exact(bound));
        text += &row(if self.verdict == Verdict::Fits { "Peak" } else { "Best peak" }, exact(peak) + &excess);
        text.extend(self.capacity_bytes.map(|capacity| row("Capacity", exact(capacity))));
        text += &row(
            "Result",
            match self.verdict {
                Verdict::CannotFit => "cannot fit",
                Verdict::NotFoundInTime => "not found in time",
                Verdict::Fits if self.fixed_offsets => "the file's own offsets, which are kept",
                Verdict::Fits if self.capacity_bytes.is_some() => "fits",
                Verdict::Fits if peak == self.least_bytes => "no plan is smaller",
                Verdict::Fits => "the smallest within the time limit",
            },
        );
        text + &row("Check", "no overlaps")
    }

    /// Why there is no plan, and the way out.
    pub fn failure(&self, limit: Duration) -> Option<String> {
        let (capacity, least, peak) = (self.capacity_bytes?, self.least_bytes, self.peak_bytes);
        let enough = format!("--capacity {peak} is enough");
        let reason = match self.verdict {
            Verdict::Fits => return None,
            Verdict::NotFoundInTime => {
                return Some(format!(
                    "not found in time: a plan within {capacity} bytes may exist, but {} s found none; \
                     raise --time-limit, or --capacity to {peak}",
                    limit.as_secs_f64()
                ));
            }
            _ if self.lower_bound_bytes > capacity => format!("{} are live at once", self.lower_bound_bytes),
            _ if self.fixed_offsets => "its offset column fixes every buffer".to_owned(),
            _ => format!("every plan needs at least {least}"),
        };
        Some(format!("cannot fit in {capacity} bytes: {reason}; {enough}"))
    }
}

/// A size to the byte, since plans differ by little.
fn exact(bytes: u64) -> String {
    if bytes < 1024 { format!("{bytes} bytes") } else { format!("{bytes} bytes ({})", Bytes(bytes)) }
}
