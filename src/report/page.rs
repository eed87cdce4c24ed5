//! A brief as HTML: one web page that needs nothing else, or its parts for the app.

use askama::Template;

use super::Answer;
use super::brief::{Bars, Block, Brief, Chart, DETAILS, Medium, Opens, Section, View};
use super::export::failed;
use crate::error::Result;
use crate::evidence::Evidence;
use crate::scenario::Scenario;
use crate::text::percent;

/// Users' text reaches the page only as escaped text or attributes, never as part of a script.
/// What the templates mark as `safe` is another template, the style sheet or the script.
#[derive(Template)]
#[template(path = "report.html")]
struct Page {
    body: Body,
    style: &'static str,
    script: &'static str,
}

#[derive(Template)]
#[template(path = "answer.html")]
struct Body {
    brief: Brief,
    /// The name and the text of the file that asks the question.
    source: (&'static str, String),
    version: &'static str,
}

#[derive(Template)]
#[template(path = "view.html")]
struct ViewPart<'a> {
    label: &'a str,
    blocks: &'a [Block],
}

/// Prose, with what stands between backticks set as code.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for piece in pieces %}\
        {% if loop.index0 % 2 == 1 %}<code>{{ piece }}</code>{% else %}{{ piece }}{% endif %}\
        {% endfor %}"
)]
struct Words<'a> {
    pieces: Vec<&'a str>,
}

pub fn render(answer: &Answer, scenario: &Scenario) -> Result<String> {
    let page = Page {
        body: Body::of(answer, scenario)?,
        style: include_str!("../../templates/report.css"),
        script: include_str!("../../templates/report.js"),
    };
    page.render().map_err(failed)
}

impl Answer {
    /// The page's content, without its style and script.
    pub fn html(&self, scenario: &Scenario) -> Result<String> {
        Body::of(self, scenario)?.render().map_err(failed)
    }

    /// The details that a row of that content opens.
    pub fn detail_html(&self, index: usize) -> Result<Option<String>> {
        let view = self.detail(index)?;
        view.map(|view| view.html().render().map_err(failed))
            .transpose()
    }
}

impl Body {
    fn of(answer: &Answer, scenario: &Scenario) -> Result<Self> {
        Ok(Self {
            brief: answer.brief(scenario, Medium::Page)?,
            source: answer.source(scenario),
            version: env!("CARGO_PKG_VERSION"),
        })
    }
}

impl<'a> Words<'a> {
    fn of(text: &'a str) -> Self {
        let pieces = Vec::from_iter(text.split('`'));
        let is_paired = pieces.len() % 2 == 1;
        let pieces = if is_paired { pieces } else { vec![text] };
        Self { pieces }
    }
}

impl View {
    fn html(&self) -> ViewPart<'_> {
        let Self { label, blocks } = self;
        ViewPart { label, blocks }
    }
}

impl Section {
    /// Whether its views' names are too long to stand side by side as tabs.
    fn needs_menu(&self) -> bool {
        const LETTERS_IN_A_ROW: usize = 80;
        let letters: usize = self.views.iter().map(|view| view.label.len()).sum();
        self.views.len() > 1 && (letters > LETTERS_IN_A_ROW || self.title == DETAILS)
    }
}

/// The attribute that the script looks for.
impl std::fmt::Display for Opens {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Detail(view) => write!(out, r#" data-detail="{view}""#),
            Self::Reason(why) => {
                let Ok(why) = askama::filters::escape(why, askama::filters::Html);
                write!(out, r#" data-reason="{why}""#)
            }
        }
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
