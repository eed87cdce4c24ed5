//! What an answer says, as sections of plain blocks. The terminal and the page only lay them out.

mod alternatives;
mod assurance;
mod best_gpu;
mod cautions;
mod charts;
mod classes;
mod detail;
mod estimate;
mod fleet;
mod grid;
mod listing;
mod payer;
mod phrases;
mod plan;
mod recommendation;
mod reuse;
mod review;
mod sweep;
mod trend;

pub use cautions::most_important as cautions;
pub use charts::Chart;
pub use detail::TITLE as DETAILS;
pub use estimate::shortfall;
pub use grid::Grid;
pub use listing::{Column, Shown, Table};
pub(super) use review::describe;

use super::Answer;
use crate::error::Result;
use crate::evidence::Evidence;
use crate::questions::Infeasible;
use crate::scenario::Scenario;
use crate::serving::Trace;
use crate::text::grouped;

/// The page shows more sections and columns than the terminal.
#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Terminal,
    Page,
}

#[derive(Default)]
pub struct Brief {
    pub kind: &'static str,
    pub model: String,
    pub headline: String,
    /// What was asked, a few words at a time.
    pub question: Vec<String>,
    pub figures: Vec<Figure>,
    pub sections: Vec<Section>,
}

/// A number that the page shows large.
pub struct Figure {
    pub value: String,
    pub label: String,
    pub note: String,
}

pub struct Section {
    pub title: &'static str,
    /// The page lets the reader switch between them; the terminal shows the first.
    pub views: Vec<View>,
}

pub struct View {
    pub label: String,
    pub blocks: Vec<Block>,
}

pub enum Block {
    Prose(String),
    /// Small print.
    Aside(String),
    /// Says what has been left out for length.
    Omitted(String),
    /// Names the next block.
    Heading(String),
    Facts(Vec<Fact>),
    Table(Table),
    Bars(Bars),
    Chart(Chart),
    Grid(Grid),
    Command(String),
    File {
        name: String,
        text: String,
    },
}

/// What a click on a row or a tile of the page opens.
#[derive(Clone)]
pub enum Opens {
    /// This view of the section of details.
    Detail(usize),
    /// Why a cell has no answer.
    Reason(String),
}

pub struct Fact {
    pub label: String,
    pub text: String,
    pub caution: bool,
}

pub struct Bars {
    pub title: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub label: String,
    pub amount: String,
    /// Shares of the whole.
    pub parts: Vec<(Option<Evidence>, f64)>,
}

impl Answer {
    pub(super) fn brief(&self, scenario: &Scenario, medium: Medium) -> Result<Brief> {
        let (kind, mut brief) = match self {
            Self::Estimate(estimate) => ("Estimate", estimate::brief(estimate, medium)?),
            Self::Recommendation(found) => (
                "Recommendation",
                recommendation::brief(found, scenario, medium)?,
            ),
            Self::Fleet(plan) => return fleet::brief(plan, medium),
            Self::Review(review) => ("Review", review::brief(review, medium)),
            Self::Sweep(grid) => ("What-if sweep", sweep::of_winners(grid, scenario, medium)?),
            Self::Plan(plan) => ("Capacity plan", plan::brief(plan, scenario, medium)?),
        };
        brief.kind = kind;
        brief.model = phrases::models(scenario, self.winner());
        brief.question = phrases::question(scenario);
        brief.sections.insert(0, trace_section(&self.traces()));
        (brief.sections).retain(|section| section.views.iter().any(|view| !view.blocks.is_empty()));
        Ok(brief)
    }

    /// The details of a row of a sweep or a ranking, even one for which the page has no room.
    pub(super) fn detail(&self, index: usize) -> Result<Option<View>> {
        match self {
            Self::Recommendation(found) => detail::nth(recommendation::entries(found), index),
            Self::Sweep(grid) => detail::nth(grid::WinnerMap::new(grid).entries(), index),
            Self::Plan(plan) => detail::nth(grid::WinnerMap::new(plan).entries(), index),
            Self::Fleet(plan) => fleet::detail(plan, index),
            _ => Ok(None),
        }
    }
}

/// What was read, so that a misread shows at once.
fn trace_section(traces: &[&Trace]) -> Section {
    let facts = traces.iter().filter_map(|trace| {
        let file = (traces.len() > 1).then(|| ("File", trace.source.path.display().to_string()));
        let lines = file.into_iter().chain(trace.summary());
        Block::facts(lines.map(|(label, text)| Fact::new(label, text)))
    });
    Section::new("Trace", facts)
}

impl Brief {
    fn infeasible(why: Option<&Infeasible>) -> Self {
        let remedy = why.and_then(|why| why.remedy.clone());
        let limit = why.map_or("", |why| &why.limit);
        let remedy = remedy.map(Block::Prose);
        Self {
            headline: format!("Nothing is feasible. {limit}"),
            sections: vec![Section::new("What would work", remedy)],
            ..Self::default()
        }
    }
}

impl Figure {
    fn new(value: impl Into<String>, label: impl Into<String>, note: impl Into<String>) -> Self {
        Self {
            value: value.into(),
            label: label.into(),
            note: note.into(),
        }
    }
}

impl Section {
    fn new(title: &'static str, blocks: impl IntoIterator<Item = Block>) -> Self {
        let views = vec![View::new("", blocks)];
        Self { title, views }
    }
}

impl View {
    fn new(label: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self {
            label: label.into(),
            blocks: Vec::from_iter(blocks),
        }
    }
}

impl Block {
    /// Says that only the first `shown` are here, if there are more, and where the `rest` are.
    fn omitted(shown: usize, all: usize, things: &str, rest: &str) -> Option<Self> {
        let [first, of] = [shown, all].map(|number| grouped(number as f64));
        (shown < all).then(|| {
            Self::Omitted(format!(
                "Cut short: this shows the first {first} of {of} {things}. {rest}"
            ))
        })
    }

    fn facts(facts: impl IntoIterator<Item = Fact>) -> Option<Self> {
        let facts = Vec::from_iter(facts);
        (!facts.is_empty()).then_some(Self::Facts(facts))
    }
}

impl Fact {
    fn new(label: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            label: label.into(),
            text: text.into(),
            caution: false,
        }
    }

    /// Only the first is labelled.
    fn list(label: &str, texts: impl IntoIterator<Item = String>) -> impl Iterator<Item = Self> {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        labels
            .zip(texts)
            .map(|(label, text)| Self::new(label, text))
    }

    fn caution(self, caution: bool) -> Self {
        Self { caution, ..self }
    }
}

impl Bar {
    pub fn share(&self) -> f64 {
        self.parts.iter().map(|(_, share)| share).sum()
    }
}
