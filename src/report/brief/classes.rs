//! What each class of traffic gets, and whether a pool for each would cost less.

use super::listing::{Cell, Listing, Shown};
use super::phrases::{self, chance, count, dollars, duration, statistics};
use super::{Block, Section};
use crate::predict::Estimate;
use crate::questions::{ClassPool, Fleet};
use crate::report::class_pools::{Comparison, Pooling};
use crate::report::rows::Entry;
use crate::rows::Bill;
use crate::text::{figure, grouped, percent};
use crate::units::Seconds;

/// Fewer measured requests give no tail to speak of.
const FEW_REQUESTS: usize = 100;

pub fn section(estimate: &Estimate) -> Section {
    let classes = Vec::from_iter(estimate.by_class());
    let mut listing = Listing::<Estimate>::new([]);
    let mut column = |header: &str, when, cell: &dyn Fn(usize, &Estimate) -> Option<Cell>| {
        let cells = classes.iter().enumerate();
        listing.cells(
            header,
            when,
            cells.map(|(place, (_, own))| cell(place, own)),
        );
    };
    let (traffic, class) = (&estimate.traffic, |place: usize| classes[place].0);
    column("class", Shown::Always, &|place, _| {
        Cell::text(&class(place).name)
    });
    column("share", Shown::Always, &|place, _| {
        Cell::number(class(place).share, percent)
    });
    column("priority", Shown::Always, &|place, _| {
        Cell::number(class(place).priority.into(), grouped).filter(|_| traffic.has_priorities())
    });
    column("tokens\nin/out", Shown::IfItFits, &|_, own| {
        let [input, output] = [own.traffic.mean_input(), own.traffic.mean_output()].map(grouped);
        Cell::text(format!("{input}/{output}"))
    });
    column("req/s", Shown::Derived, &|_, own| {
        Cell::number(own.outcome.requests_per_s.0, figure)
    });
    column("hits", Shown::IfItFits, &|_, own| {
        Cell::number(own.outcome.reuse.hit_rate, percent).filter(|_| traffic.shares_prefixes())
    });
    column("at", Shown::Always, &|_, own| {
        Cell::text(phrases::statistic(&own.targets))
    });
    let has_e2e = classes.iter().any(|(_, own)| own.targets.e2e.is_some());
    let names = ["TTFT", "TPOT", "e2e"];
    for (index, name) in names.into_iter().enumerate().take(2 + usize::from(has_e2e)) {
        column(name, Shown::Always, &|_, own| {
            let latency = Some(statistics(own)[index]).filter(|latency| latency.exists)?;
            Cell::number(latency.value.0, |time| duration(Seconds(time)))
        });
        column(&format!("{name}\ntarget"), Shown::Always, &|_, own| {
            Cell::number(statistics(own)[index].target?.0, |time| {
                phrases::target(Seconds(time))
            })
        });
    }
    column("meets", Shown::Always, &|_, own| {
        Cell::number(own.uncertainty.meet_probability?, chance)
    });
    let counts = traffic.classes.iter().zip(&estimate.outcome.classes);
    let rare = counts
        .filter(|(_, own)| own.measured < FEW_REQUESTS)
        .map(|(class, own)| {
            Block::Aside(format!(
                "The simulation measured only {} of `{}`, so its latencies are rough.",
                count(own.measured as f64, "request"),
                class.name
            ))
        });
    let table = (!classes.is_empty()).then(|| Block::Table(listing.table(false, false)));
    Section::new("Classes", table.into_iter().chain(rare))
}

/// "24 GPUs at $60.00 an hour"
fn size(bills: &[Bill]) -> String {
    let gpus: u32 = bills.iter().map(|bill| bill.gpus).sum();
    let hourly: Option<f64> = bills.iter().map(|bill| Some(bill.per_hour()?.0)).sum();
    let cost = hourly.map(|usd| format!(" at {} an hour", dollars(usd)));
    format!("{}{}", count(gpus, "GPU"), cost.unwrap_or_default())
}

/// Which of the two is cheaper, in a sentence.
pub fn verdict(shared: Option<&Fleet>, pools: &[ClassPool<Fleet>]) -> Option<String> {
    let comparison = Comparison::of(shared, pools)?;
    let together = comparison.shared.map(|bill| size(&[bill]));
    let apart = comparison.separate.as_deref().map(size);
    Some(match (together, apart, comparison.cheaper()?) {
        (Some(together), Some(apart), Pooling::Separate) => {
            format!("A pool for each class is cheaper: {apart}, against {together} shared.")
        }
        (Some(together), Some(apart), Pooling::Shared) => {
            format!(
                "One shared pool is cheaper: {together}, against {apart} in a pool for each class."
            )
        }
        (Some(together), Some(_), Pooling::Either) => {
            format!("A pool for each class costs the same as one shared pool: {together}.")
        }
        (None, Some(apart), _) => format!("A pool for each class meets the targets, with {apart}."),
        _ => "Only a shared pool was found: some class has no pool of its own.".into(),
    })
}

pub fn pools(shared: Option<&Fleet>, pools: &[ClassPool<Fleet>], budget: Option<u32>) -> Section {
    let fleets = Vec::from_iter(pools.iter().map(|pool| pool.best.as_ref().ok()));
    let gpus: u32 = fleets.iter().flatten().map(|fleet| fleet.bill().gpus).sum();
    let table = fleets.iter().any(Option::is_some).then(|| {
        let mut listing = Listing::new(fleets.iter().copied());
        listing.cells(
            "class",
            Shown::Always,
            pools.iter().map(|pool| Cell::text(&pool.name)),
        );
        let demands = pools
            .iter()
            .map(|pool| Cell::text(phrases::load(pool.demand)));
        listing.cells("demand", Shown::Always, demands);
        listing.deployment(&[]);
        listing.fleet_results();
        Block::Table(listing.table(false, false))
    });
    let failures = pools.iter().filter_map(|pool| {
        let why = pool.best.as_ref().err()?;
        Some(Block::Prose(format!("`{}` alone: {why}", pool.name)))
    });
    let over = budget.filter(|&budget| gpus > budget).map(|budget| {
        Block::Prose(format!(
            "Together these pools exceed the budget of {}.",
            count(budget, "GPU")
        ))
    });
    let aside = "Each class then has an endpoint of its own. --save DIR writes their launch files.";
    let aside = table.as_ref().map(|_| Block::Aside(aside.into()));
    // The headline of a plan that has a winner says it already.
    let verdict = verdict(shared, pools)
        .filter(|_| shared.is_none())
        .map(Block::Prose);
    let blocks = verdict.into_iter().chain(table).chain(failures).chain(over);
    Section::new("A pool for each class", blocks.chain(aside))
}
