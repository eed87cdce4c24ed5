//! One deployment up close: its settings, time, memory and launch.

use super::phrases::{self, count};
use super::{Bar, Bars, Block, Fact, Section, View, assurance};
use crate::deployment::{Memory, Worker};
use crate::error::Result;
use crate::evidence::Evidence;
use crate::launch;
use crate::predict::Estimate;
use crate::predict::keys::{has_state, token_budget};
use crate::report::rows::Entry;
use crate::text::{figure, grouped};
use crate::units::Bytes;

pub const TITLE: &str = "Time, memory and launch";

const MAX_VIEWS: usize = 250;
/// The launch files are most of a view's size.
const MAX_VIEWS_WITH_FILES: usize = 50;
/// A share of the time that is not worth a bar.
const NEGLIGIBLE: f64 = 1e-5;

pub const LAUNCH_CAVEAT: &str = "No launch command or file has been run on a GPU.";

pub fn settings(estimate: &Estimate) -> Fact {
    let deployment = &estimate.deployment;
    let kernels = |worker: Worker| {
        let experts = worker.moe_kernel().map(|name| format!(", {name} experts"));
        let attention = worker.attention_kernel();
        format!("{attention} attention{}", experts.unwrap_or_default())
    };
    let decode = kernels(deployment.worker());
    let kernels = match deployment.prefill_worker().map(kernels) {
        Some(prefill) if prefill != decode => format!("{prefill} in prefill; {decode} in decode"),
        _ => decode,
    };
    let budget = format!("{} tokens a step", grouped(token_budget(deployment)));
    let state = has_state(deployment).then(|| format!("{} state", deployment.state_dtype));
    let drafts = Some(deployment.draft_tokens).filter(|tokens| *tokens > 0);
    let drafts = drafts.map(|tokens| count(tokens, "draft token"));
    let settings = [kernels, budget].into_iter().chain(state).chain(drafts);
    Fact::new("Settings", Vec::from_iter(settings).join(", ") + ".")
}

pub fn cache(estimate: &Estimate) -> Fact {
    let cache = format!(
        "{} tokens in {} GiB on each GPU; this load peaks at {} on a rank.",
        grouped(estimate.cache_tokens),
        figure(estimate.memory.cache.gib()),
        count(estimate.outcome.running, "request"),
    );
    Fact::new("Cache", cache)
}

pub fn breakdowns(estimate: &Estimate) -> Vec<Block> {
    let mut bars = vec![time(estimate)];
    match &estimate.prefill_memory {
        None => bars.push(memory("Memory of one GPU", &estimate.memory)),
        Some(prefill) => bars.extend([
            memory("Memory of one decode GPU", &estimate.memory),
            memory("Memory of one prefill GPU", prefill),
        ]),
    }
    bars.into_iter().map(Block::Bars).collect()
}

fn time(estimate: &Estimate) -> Bars {
    let total = estimate.evidence.total();
    let mut operators = estimate.time_by_operator.clone();
    operators.retain(|(_, time)| time.total() > total * NEGLIGIBLE);
    operators.sort_by(|(_, a), (_, b)| b.total().0.total_cmp(&a.total().0));
    let bars = operators.iter().map(|(operator, time)| Bar {
        label: operator.name().into(),
        amount: format!("{} ms", figure(time.total().ms())),
        parts: Vec::from(Evidence::ALL.map(|kind| (Some(kind), time[kind] / total))),
    });
    Bars {
        title: format!(
            "Time by operator ({} of a worker's time for each request)",
            phrases::duration(total)
        ),
        bars: bars.collect(),
    }
}

fn memory(title: &str, memory: &Memory) -> Bars {
    let total: Bytes = memory.parts.iter().map(|(_, size)| *size).sum();
    let parts = memory.parts.iter().filter(|(_, size)| *size != Bytes::ZERO);
    let bars = parts.map(|(part, size)| Bar {
        label: (*part).into(),
        amount: format!("{} GiB", figure(size.gib())),
        parts: vec![(None, (*size / total).clamp(0.0, 1.0))],
    });
    Bars {
        title: format!("{title} ({} GiB)", figure(total.gib())),
        bars: bars.collect(),
    }
}

/// The command of one worker, for the terminal.
pub fn launch(estimate: &Estimate) -> Section {
    let rest = match estimate.deployment.prefill {
        Some(_) => "This is a decode worker; --save DIR adds the prefill workers and the router.",
        None => "This is one worker; --save DIR writes the scripts, a manifest and a report.",
    };
    let command = Block::Command(launch::command(estimate));
    let blocks = caveats(estimate)
        .into_iter()
        .chain([command, Block::Aside(rest.into())]);
    Section::new("Launch", blocks)
}

fn caveats(estimate: &Estimate) -> Option<Block> {
    let duties = Fact::list("Clients", launch::client_duties(estimate));
    let facts = duties.chain(Fact::list("Note", estimate.caveats.clone()));
    Block::facts(facts.map(|fact| fact.caution(true)))
}

/// The command of each role under its name, after their caveats.
fn commands(estimate: &Estimate) -> impl Iterator<Item = Block> + use<> {
    let roles = launch::role_commands(estimate).into_iter();
    let named =
        roles.flat_map(|(role, command)| [Block::Heading(role.into()), Block::Command(command)]);
    caveats(estimate).into_iter().chain(named)
}

/// The commands and the whole launch folder, for the page.
pub fn launch_files(entry: &impl Entry) -> Result<Vec<Block>> {
    // The page gets forwarded, and a log of real requests is both large and private.
    let files = entry.launch_files()?.into_iter();
    let files = files.filter(|file| !crate::files::has_extension(&file.path, "jsonl"));
    let files = files.map(|file| Block::File {
        name: file.path.display().to_string(),
        text: file.text,
    });
    let aside =
        format!("A worker's command starts one worker; the files start them all. {LAUNCH_CAVEAT}");
    let blocks = commands(entry.estimate()).chain(files);
    Ok(blocks.chain([Block::Aside(aside)]).collect())
}

/// A view of each of the first entries, under its name.
pub fn section<'a, E: Entry + 'a>(
    mut entries: impl Iterator<Item = (String, &'a E)>,
) -> Result<Section> {
    let shown = entries.by_ref().take(MAX_VIEWS).enumerate();
    let views =
        shown.map(|(place, (name, entry))| view(&name, entry, place < MAX_VIEWS_WITH_FILES));
    let mut views = views.collect::<Result<Vec<_>>>()?;
    let all = views.len() + entries.count();
    let rest = "For another, run `inferplan estimate ranked.csv --row N`.";
    for view in &mut views {
        view.blocks
            .extend(Block::omitted(MAX_VIEWS, all, "rows' details", rest));
    }
    Ok(Section {
        title: TITLE,
        views,
    })
}

/// One view of [`section`], in full.
pub fn nth<'a, E: Entry + 'a>(
    mut entries: impl Iterator<Item = (String, &'a E)>,
    index: usize,
) -> Result<Option<View>> {
    let entry = entries.nth(index);
    entry
        .map(|(name, entry)| view(&name, entry, true))
        .transpose()
}

fn view(name: &str, entry: &impl Entry, with_files: bool) -> Result<View> {
    let estimate = entry.estimate();
    let facts = ([result(estimate), settings(estimate), cache(estimate)].into_iter())
        .chain(assurance::range(estimate))
        .chain(assurance::cautions(estimate))
        .chain(assurance::notes(estimate));
    let launch = if with_files {
        launch_files(entry)?
    } else {
        let omitted = format!(
            "Cut short: only the first {MAX_VIEWS_WITH_FILES} rows show their launch files here. {LAUNCH_CAVEAT}"
        );
        commands(estimate)
            .chain([Block::Omitted(omitted)])
            .collect()
    };
    let blocks = (Block::facts(facts).into_iter())
        .chain(breakdowns(estimate))
        .chain(launch);
    let deployment = &estimate.deployment;
    let (label, gpu) = (phrases::label(deployment), phrases::gpu(deployment));
    let spares = entry.bill().gpus - deployment.gpus();
    let spares = (spares > 0).then(|| format!(", and {}", count(spares, "spare GPU")));
    let name = format!("{name}: {label} on {gpu}{}", spares.unwrap_or_default());
    Ok(View::new(name, blocks))
}

fn result(estimate: &Estimate) -> Fact {
    let text = format!(
        "{} output tokens/s for {}, at {}.",
        phrases::throughput(estimate),
        phrases::load(estimate.load),
        phrases::latencies(estimate)
    );
    Fact::new("Result", text)
}

pub fn ranked<E>(entries: impl IntoIterator<Item = E>) -> impl Iterator<Item = (String, E)> {
    (1..).map(|rank| format!("Rank {rank}")).zip(entries)
}
