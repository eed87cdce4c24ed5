//! `tables check`: what was cleaned, and how well lookups do.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Selection, cleaning, count, import_counts};
use crate::cli::Context;
use crate::error::{Error, Result};
use crate::report::{Format, render_rows};
use crate::scenario::{Row, row};
use crate::tables::check::{Check, GPU_PAIRS, Scores};
use crate::tables::{Pack, Table};
use crate::text;

pub(super) fn run(selection: &Selection, context: &Context) -> Result<String> {
    let all = selection.open(context)?;
    let pack = match selection.tables[..] {
        [] => all.built_in(),
        _ => all.users(),
    };
    let tables = selection.of(pack)?;
    if tables.is_empty() {
        return Err(Error::input(
            "no table matches --gpu, --engine and --operator",
        ));
    }
    let scores = all.score(&tables)?;
    let rules = tables.iter().flat_map(|table| all.rules_for(table));
    let faults = rules.filter(|rule| rule.action.is_fault() || rule.by.is_some());
    let rules = BTreeSet::from_iter(faults.map(|rule| (rule.action, &rule.reason)));
    if context.format != Format::Table {
        let object = |(action, reason)| json!({"action": action, "reason": reason});
        let rules = Vec::from_iter(rules.into_iter().map(object));
        let extra = row! {"left_out": pack.left_out, "rules": rules};
        return render_rows(&check_rows(&tables, &scores), extra, context.format);
    }
    let mut page = format!("Cleaned\n\n{}", cleaning(&tables));
    if !pack.left_out.is_empty() {
        page += &format!("\nLeft out of the whole import\n\n{}", left_out(pack));
    }
    if !rules.is_empty() {
        let line = |(action, reason)| vec![format!("{action}"), format!("{reason}")];
        let lines = Vec::from_iter(rules.into_iter().map(line));
        page += "\nKnown faults\n\n";
        page += &text::table(&["action", "reason"], &lines);
    }
    Ok(page + &errors(&scores))
}

fn left_out(pack: &Pack) -> String {
    const MOST_REASONS: usize = 12;
    let mut reasons = Vec::from_iter(pack.left_out.clone());
    reasons.sort_by_key(|reason| std::cmp::Reverse(reason.1));
    if reasons.len() > MOST_REASONS {
        let rest = reasons.drain(MOST_REASONS..).map(|reason| reason.1).sum();
        reasons.push(("Other reasons, which --format json lists.".to_owned(), rest));
    }
    let line = |(reason, rows)| vec![count(rows), reason];
    let lines = Vec::from_iter(reasons.into_iter().map(line));
    text::table(&["rows", "reason"], &lines)
}

fn predicted_from(gpu: Option<&str>) -> Option<&'static str> {
    Some(GPU_PAIRS.iter().find(|pair| Some(pair.0) == gpu)?.1)
}

fn check_rows(tables: &[&Table], scores: &Scores) -> Vec<Row> {
    let cleaned = import_counts(tables).into_iter().map(|(operator, counts)| {
        row! {
            "check": "cleaning",
            "operator": operator,
            "points": counts.points,
            "repeats_merged": counts.repeats,
            "spikes_repaired": counts.spikes,
            "raised_to_roofline": counts.too_fast,
        }
    });
    let scored = scores.iter().map(|(&(check, gpu, operator), errors)| {
        row! {
            "check": check,
            "operator": operator,
            "points": errors.points(),
            "gpu": gpu,
            "like": predicted_from(gpu),
            "median_error": errors.within(0.5),
            "p90_error": errors.within(0.9),
            "bias": errors.bias(),
        }
    });
    cleaned.chain(scored).collect()
}

fn errors(scores: &Scores) -> String {
    let scores = Vec::from_iter(scores);
    let mut page = String::new();
    for section in scores.chunk_by(|(a, _), (b, _)| (a.0, a.1) == (b.0, b.1)) {
        let &(check, gpu, _) = section[0].0;
        let title = match (check, gpu.zip(predicted_from(gpu))) {
            (_, Some((gpu, like))) => format!("Error of {gpu}'s tables predicted from {like}'s"),
            (Check::Interpolation, _) => "Interpolation error, leaving one point out".to_owned(),
            (Check::Extrapolation, _) => "Extrapolation error, to 4 times the count".to_owned(),
            _ => "Error with the shape hidden from every table".to_owned(),
        };
        let mut lines = Vec::new();
        for ((_, _, operator), errors) in section {
            let percent = |share: f64| format!("{:.1}%", 100.0 * share);
            let figures = [errors.within(0.5), errors.within(0.9), errors.bias()].map(percent);
            let names = [operator.to_string(), text::grouped(errors.points() as f64)];
            lines.push([&names[..], &figures].concat());
        }
        page += &format!("\n{title}\n\n");
        page += &text::table(&["operator", "points", "median", "p90", "bias"], &lines);
    }
    page
}
