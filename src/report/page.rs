//! A brief as one web page that needs nothing else.

use askama::Template;

use super::Answer;
use super::brief::{Bars, Block, Brief, Chart, Medium, Section};
use super::export::failed;
use crate::error::Result;
use crate::evidence::Evidence;
use crate::scenario::Scenario;
use crate::text::percent;

/// Users' text reaches the page only as escaped text or attributes, never as part of a script.
#[derive(Template)]
#[template(path = "report.html")]
struct Page {
    brief: Brief,
    scenario: String,
    style: &'static str,
    scripts: [&'static str; 2],
    version: &'static str,
}

pub fn render(answer: &Answer, scenario: &Scenario) -> Result<String> {
    let page = Page {
        brief: answer.brief(scenario, Medium::Page)?,
        scenario: scenario.to_toml(),
        style: include_str!("../../templates/report.css"),
        scripts: [
            include_str!("../../templates/chart.js"),
            include_str!("../../templates/report.js"),
        ],
        version: env!("CARGO_PKG_VERSION"),
    };
    page.render().map_err(failed)
}

impl Section {
    /// Whether its views' names are too long to stand side by side as tabs.
    fn needs_menu(&self) -> bool {
        const LETTERS_IN_A_ROW: usize = 80;
        let letters: usize = self.views.iter().map(|view| view.label.len()).sum();
        self.views.len() > 1 && letters > LETTERS_IN_A_ROW
    }
}

impl Chart {
    fn json(&self) -> serde_json::Result<String> {
        serde_json::to_string(self)
    }
}

impl Bars {
    fn has_evidence(&self) -> bool {
        let mut parts = self.bars.iter().flat_map(|bar| &bar.parts);
        parts.any(|(evidence, _)| evidence.is_some())
    }

    /// A share of the whole, as a percentage of the longest bar.
    fn width(&self, share: &f64) -> String {
        let longest = self.bars.iter().map(|bar| bar.share()).fold(0.0, f64::max);
        format!("{:.2}", 100.0 * share / longest)
    }
}
