//! The brief of a review of a running deployment.

use super::listing::{Cell, Listing, Shown};
use super::phrases::{self, count, duration};
use super::{Block, Brief, Fact, Medium, Section, View, assurance, detail};
use crate::predict::Estimate;
use crate::report::review::{compared, words};
use crate::review::{Change, Kind, Review};
use crate::search::Target;
use crate::serving::Router;
use crate::text::{figure, grouped, percent};

/// The terminal shows the whole commands of this many rows.
const COMMANDS_SHOWN: usize = 3;

pub fn brief(review: &Review, medium: Medium) -> Brief {
    let current = &review.current;
    let about = [
        detail::settings(current),
        limits(current),
        detail::cache(current),
    ];
    let unmodelled = review.unmodelled.iter().map(|each| match each.slow {
        _ if each.unknown.is_some() => format!("{} (not a flag of this release)", each.setting),
        Some(what) => format!(
            "{} {what}, which is slow; try without it first.",
            each.setting
        ),
        None => each.setting.clone(),
    });
    let unmodelled = Fact::list("Not modelled", unmodelled).map(|fact| fact.caution(true));
    let read = about
        .into_iter()
        .chain(unmodelled)
        .chain(Fact::list("Note", review.notes.clone()));
    let trust = (assurance::range(current).into_iter())
        .chain(assurance::cautions(current))
        .chain(assurance::notes(current));
    let mut sections = vec![
        Section::new("What runs today", Block::facts(read)),
        Section::new("Predicted and observed", comparison(review)),
        Section::new("Changes", ranking(review)),
        Section::new("How sure this is", Block::facts(trust)),
    ];
    let ranked = (1..).zip(&review.changes);
    sections.push(match medium {
        Medium::Terminal => {
            let more = (review.changes.len() > COMMANDS_SHOWN).then(|| {
                Block::Aside("--format json and --save DIR have the commands of every row.".into())
            });
            let shown = ranked
                .take(COMMANDS_SHOWN)
                .flat_map(|(rank, change)| commands(rank, change));
            Section::new("Commands", shown.chain(more))
        }
        Medium::Page => Section {
            title: "Commands",
            views: ranked
                .map(|(rank, change)| View::new(format!("Rank {rank}"), commands(rank, change)))
                .collect(),
        },
    });
    Brief {
        headline: format!("{} {}", today(current), verdict(review)),
        figures: assurance::figures(current),
        sections,
        ..Brief::default()
    }
}

fn today(current: &Estimate) -> String {
    let deployment = &current.deployment;
    let (load, tokens) = (phrases::load(current.load), phrases::throughput(current));
    let state = match current.outcome.overloaded {
        true => format!("is overloaded at {load}"),
        false => format!(
            "serves {tokens} output tokens/s for {load}, at {}",
            phrases::latencies(current)
        ),
    };
    format!(
        "{} on {}, as {}, {state}.",
        deployment.model.name,
        phrases::hardware(deployment),
        phrases::workers(deployment, 1)
    )
}

fn verdict(review: &Review) -> String {
    let Some(first) = review.changes.first() else {
        return match review.baseline_meets_targets {
            true => "No change on these GPUs gains 2% or more.".into(),
            false => "Nothing on these GPUs meets the targets.".into(),
        };
    };
    if !review.baseline_meets_targets {
        return "It meets the targets at no load, but the changes below do.".into();
    }
    let bound = match review.holds_latency {
        true => "At this latency",
        false if review.scenario.gives_target() => "Within the targets",
        false => "At full load",
    };
    let gain = |change: &Change| format!("{} more", percent(change.gain));
    let safe = review
        .changes
        .iter()
        .find(|change| !change.may_cost_quality);
    let safe = match safe {
        _ if !first.may_cost_quality => String::new(),
        Some(safe) => format!(", or {} with no risk to quality", gain(safe)),
        None => ", but only at some risk to quality".into(),
    };
    format!(
        "{bound}, the same GPUs could serve {} tokens{safe}.",
        gain(first)
    )
}

fn limits(estimate: &Estimate) -> Fact {
    let memory = &estimate.memory;
    let prefix = estimate
        .deployment
        .prefix_cache
        .map(|state| format!(", prefix cache {state}"));
    let text = format!(
        "{} on a rank, {} tokens of context, memory fraction {}{}.",
        count(memory.running, "request"),
        grouped(memory.context),
        memory.fraction,
        prefix.unwrap_or_default()
    );
    Fact::new("Limits", text)
}

/// A line's label, its column in a row, and how its figures are shown.
type Compared = (&'static str, &'static str, fn(f64) -> String);

fn comparison(review: &Review) -> Vec<Block> {
    let Some(comparison) = &review.comparison else {
        return Vec::new();
    };
    let [observed, predicted, calibrated] = compared(review, comparison);
    let shown: [Compared; 6] = [
        ("mean TTFT", "ttft_mean_ms", milliseconds),
        ("mean TPOT", "tpot_mean_ms", milliseconds),
        ("mean end to end", "e2e_mean_ms", milliseconds),
        ("requests in flight", "concurrency", figure),
        ("cache tokens", "cache_tokens", grouped),
        ("prefix hit rate", "prefix_hit_rate", phrases::fine_percent),
    ];
    let mut listing = Listing::<Estimate>::new([]);
    listing.cells(
        "",
        Shown::Always,
        shown.map(|(label, ..)| Cell::text(label)),
    );
    let columns = [
        ("observed", Some(observed)),
        ("predicted", Some(predicted)),
        (
            "calibrated",
            review.calibration.as_ref().map(|_| calibrated),
        ),
    ];
    for (header, row) in columns {
        let cell = |(_, key, show): Compared| Cell::number(row.as_ref()?.get(key)?.as_f64()?, show);
        listing.cells(header, Shown::Always, shown.map(cell));
    }
    let remarks =
        [
            Some(format!(
                "The scrapes cover {}.",
                count(comparison.observed.requests, "request")
            )),
            comparison.predicted.outcome.overloaded.then(|| {
                "Before calibration, the deployment was predicted to be overloaded.".into()
            }),
            comparison.copies_hit_rate.then(|| {
                "The traffic is set to give the observed hit rate, so that is no prediction.".into()
            }),
            review
                .calibration
                .as_ref()
                .map(|_| "Everything else here is calibrated on them.".into()),
        ];
    let remarks = Vec::from_iter(remarks.into_iter().flatten()).join(" ");
    vec![
        Block::Table(listing.table(false, false)),
        Block::Aside(remarks),
    ]
}

fn milliseconds(ms: f64) -> String {
    duration(crate::units::Seconds::from_ms(ms))
}

pub(in crate::report) fn describe(deployment: &crate::deployment::Deployment) -> String {
    let pools = phrases::pools(deployment, 1);
    let drafts = (deployment.draft_tokens > 0).then(|| count(deployment.draft_tokens, "draft"));
    let drafts = drafts.map_or(String::new(), |drafts| format!(", {drafts}"));
    format!(
        "{} {pools}, {}{drafts}",
        phrases::engine(deployment),
        phrases::types(deployment)
    )
}

fn ranking(review: &Review) -> Vec<Block> {
    let (changes, baseline) = (&review.changes, &review.baseline);
    let mut listing = Listing::new(changes.iter().map(Some));
    listing.ranks(1..);
    let mut column = |header: &str, when: Shown, cell: &dyn Fn(&Change) -> Option<Cell>| {
        listing.cells(header, when, changes.iter().map(cell))
    };
    column("change", Shown::Always, &|change| {
        Cell::text(words(change) + if change.may_cost_quality { " †" } else { "" })
    });
    column("gain", Shown::Always, &|change| {
        Cell::number(change.gain, |gain| format!("{:+.0}%", gain * 100.0))
    });
    column(
        phrases::load_unit(baseline.load),
        Shown::Always,
        &|change| {
            Cell::number(phrases::amount(change.estimate.load), |amount| {
                if amount.fract() == 0.0 {
                    grouped(amount)
                } else {
                    figure(amount)
                }
            })
        },
    );
    column("output\ntok/s", Shown::Derived, &|change| {
        Cell::number(change.estimate.outcome.output_tokens_per_s.0, figure)
    });
    for (place, header) in ["TTFT\nms", "TPOT\nms"].into_iter().enumerate() {
        column(header, Shown::IfItFits, &|change| {
            Cell::number(
                phrases::statistics(&change.estimate)[place].value.ms(),
                figure,
            )
        });
    }
    column("flags", Shown::PageOnly, &|change| {
        Cell::text(change.edits.join(" "))
    });

    let targets = Target::ALL.iter().filter_map(|target| {
        Some(format!(
            "{} ≤ {}",
            target.name(),
            phrases::target(target.of(&baseline.targets)?)
        ))
    });
    let targets = match Vec::from_iter(targets) {
        none if none.is_empty() => "with no limit on latency".to_owned(),
        some => format!(
            "within {} {}",
            phrases::statistic(&baseline.targets),
            phrases::list(&some)
        ),
    };
    let against = format!(
        "{} output tokens/s for {}",
        phrases::throughput(baseline),
        phrases::load(baseline.load)
    );
    let remarks = [
        Some(match review.baseline_meets_targets {
            true => format!(
                "Each gain is in throughput {targets}, where today's deployment reaches {against}."
            ),
            false => format!(
                "Each gain is in throughput {targets}, against today's {against}, which misses that."
            ),
        }),
        (changes.len() > 1).then(|| "Gains do not add up.".into()),
        (changes.iter().any(|change| change.may_cost_quality))
            .then(|| "† may cost quality, which is not predicted.".into()),
        (!review.without_gain.is_empty()).then(|| {
            format!(
                "Tried without gain: {}.",
                phrases::list(&review.without_gain)
            )
        }),
    ];
    let table = (!changes.is_empty()).then(|| Block::Table(listing.table(true, false)));
    let remarks = Block::Prose(Vec::from_iter(remarks.into_iter().flatten()).join(" "));
    table.into_iter().chain([remarks]).collect()
}

fn commands(rank: usize, change: &Change) -> Vec<Block> {
    let deployment = &change.estimate.deployment;
    let how = match &change.kind {
        Kind::Single(_) if !change.edits.is_empty() => format!(": {}", change.edits.join(", ")),
        _ => String::new(),
    };
    let copies = match &deployment.prefill {
        Some(prefill) => format!(
            " Start {} and {}, behind a router.",
            count(change.copies, "decode worker"),
            count(prefill.workers, "prefill worker")
        ),
        None if change.copies > 1 => format!(
            " Start it {} times, each on its own GPUs and port, behind a router.",
            change.copies
        ),
        None => String::new(),
    };
    let router = match deployment.router {
        Router::RoundRobin => String::new(),
        policy => format!(" The router's policy is {policy}, as in the serve.sh of --save DIR."),
    };
    let kept = match change.kind {
        Kind::Single(_) => "",
        _ => " Of today's flags it keeps only the served name, the address and any API key.",
    };
    let lead = Block::Prose(format!(
        "{rank}. {}{how}.{copies}{router}{kept}",
        words(change)
    ));
    let commands = change
        .commands
        .iter()
        .map(|command| Block::Command(command.to_string()));
    [lead].into_iter().chain(commands).collect()
}
