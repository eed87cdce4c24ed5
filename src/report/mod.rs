//! Answers as terminal text, JSON, CSV and HTML. Does no I/O.

mod brief;
mod class_pools;
mod export;
mod fleet;
mod page;
mod review;
mod rows;
mod saved;
mod terminal;
#[cfg(test)]
mod tests;

pub use export::render_rows;
pub use page::render as render_page;
pub use review::CALIBRATION_FILE;

use self::brief::Medium;
use self::rows::Entry;
use self::terminal::Terminal;
use crate::error::Result;
use crate::precision::words;
use crate::predict::Estimate;
use crate::questions::{Fleet, Infeasible, Ranked, Recommendation, Sweep};
use crate::scenario::{Row, Scenario};
use crate::serving::Trace;

words! {
    Format, "format" {
        Table = "table",
        Json = "json",
        Csv = "csv",
    }
}

pub enum Answer {
    Estimate(Box<Estimate>),
    Recommendation(Box<Recommendation>),
    Sweep(Sweep<Ranked>),
    Plan(Sweep<Fleet>),
    Fleet(Box<crate::fleet::FleetPlan>),
    Review(Box<crate::review::Review>),
}

impl Answer {
    /// Whether nothing at all is feasible: in a sweep, no cell.
    pub fn is_infeasible(&self) -> bool {
        self.why().is_some()
    }

    /// How an estimate fails its targets, as in "misses the TPOT target".
    pub fn shortfall(&self) -> Option<String> {
        match self {
            Self::Estimate(estimate) => brief::shortfall(estimate),
            _ => None,
        }
    }

    pub fn rows(&self, scenario: &Scenario) -> Vec<Row> {
        self.each_row(scenario).collect()
    }

    pub fn render(&self, scenario: &Scenario, format: Format, colour: bool) -> Result<String> {
        match format {
            Format::Table => {
                Ok(Terminal { colour }.render(&self.brief(scenario, Medium::Terminal)?))
            }
            Format::Json => export::json(self.each_row(scenario), self.extras(scenario)),
            Format::Csv => export::csv(&self.columns(scenario), self.each_row(scenario)),
        }
    }

    pub fn why(&self) -> Option<&Infeasible> {
        fn first<E>(sweep: &Sweep<E>) -> Option<&Infeasible> {
            let none = sweep.cells.iter().all(|cell| cell.rows.is_empty());
            sweep.cells.first().filter(|_| none)?.why.as_ref()
        }
        match self {
            Self::Estimate(_) | Self::Review(_) => None,
            Self::Recommendation(found) => found.why.as_ref(),
            Self::Sweep(sweep) => first(sweep),
            Self::Plan(plan) => first(plan),
            Self::Fleet(plan) => plan.why.as_ref(),
        }
    }

    /// The name and the text of the file that asks the question again.
    fn source(&self, scenario: &Scenario) -> (&'static str, String) {
        match self {
            Self::Fleet(plan) => ("fleet.toml", plan.file.to_toml()),
            _ => ("scenario.toml", scenario.to_toml()),
        }
    }

    /// Those that some row replays.
    fn traces(&self) -> Vec<&Trace> {
        fn firsts<E: Entry>(sweep: &Sweep<E>) -> Vec<&Estimate> {
            let rows = sweep.cells.iter().filter_map(|cell| cell.rows.first());
            rows.map(E::estimate).collect()
        }
        let estimates = match self {
            Self::Sweep(sweep) => firsts(sweep),
            Self::Plan(plan) => firsts(plan),
            _ => Vec::from_iter(self.winner()),
        };
        let mut traces: Vec<&Trace> = Vec::new();
        for trace in estimates
            .iter()
            .filter_map(|each| each.traffic.trace.as_deref())
        {
            if traces.iter().all(|known| known.source != trace.source) {
                traces.push(trace);
            }
        }
        traces
    }

    /// The one deployment that answers the question; a grid of questions has none.
    fn winner(&self) -> Option<&Estimate> {
        match self {
            Self::Estimate(estimate) => Some(estimate),
            Self::Review(review) => Some(&review.current),
            Self::Recommendation(found) => Some(&found.rows.first()?.estimate),
            Self::Plan(plan) if plan.axes.is_empty() => {
                Some(&plan.cells.first()?.rows.first()?.estimate)
            }
            Self::Sweep(_) | Self::Plan(_) | Self::Fleet(_) => None,
        }
    }
}
