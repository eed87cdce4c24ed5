//! A plan for whoever pays: its cost, the next choice and its risks, without an engineer's terms.

use super::phrases::{self, chance, dollars};
use super::sweep::Metric;
use super::{Block, Fact, Section, assurance};
use crate::fleet::HOURS_A_MONTH;
use crate::precision::Weights;
use crate::questions::{CONFIDENT, Fleet, Sweep};
use crate::text::grouped;

const TITLE: &str = "Before you commit";

pub const MONTHLY: Metric = Metric {
    name: "dollars a month",
    value: |_, bill| Some(bill.per_hour()?.0 * HOURS_A_MONTH),
    show: dollars,
    more_is_better: false,
};

pub fn headline(best: &Fleet) -> String {
    let model = &best.estimate.deployment.model.name;
    let (load, gpus) = (phrases::load(best.demand), hardware(best));
    match MONTHLY.of(best).map(dollars) {
        Some(cost) => format!("Serving {model} for {load} costs {cost} a month, on {gpus}."),
        None => format!("Serving {model} for {load} takes {gpus}. Give a `price` to see the cost."),
    }
}

/// `fleets` are ranked, the best first.
pub fn section(fleets: &[Fleet]) -> Section {
    let facts = [runner_up(fleets)].into_iter().chain(other_gpu(fleets));
    Section::new(TITLE, Block::facts(facts.chain(risks(&[&fleets[0]]))))
}

/// The risks of a grid's winners.
pub fn of_grid(plan: &Sweep<Fleet>) -> Section {
    let winners = Vec::from_iter(plan.cells.iter().filter_map(|cell| cell.rows.first()));
    Section::new(TITLE, Block::facts(risks(&winners)))
}

fn gpu(fleet: &Fleet) -> String {
    phrases::gpu(&fleet.estimate.deployment)
}

/// "10 H100 GPUs"
fn hardware(fleet: &Fleet) -> String {
    let plural = if fleet.gpus == 1 { "" } else { "s" };
    let gpus = phrases::billed_hardware(&fleet.estimate.deployment, fleet.gpus);
    format!("{gpus} GPU{plural}")
}

/// "12 H200 GPUs for $21,900 a month (20% more)"
fn offer(best: &Fleet, other: &Fleet) -> String {
    let costs = MONTHLY.of(best).zip(MONTHLY.of(other));
    let cost = costs.map(|(least, cost)| {
        format!(
            " for {} a month ({})",
            dollars(cost),
            phrases::change(least, cost)
        )
    });
    hardware(other) + &cost.unwrap_or_default()
}

fn first_other_hardware(fleets: &[Fleet]) -> Option<usize> {
    fleets
        .iter()
        .position(|fleet| hardware(fleet) != hardware(&fleets[0]))
}

fn runner_up(fleets: &[Fleet]) -> Fact {
    let best = &fleets[0];
    let text = match first_other_hardware(fleets) {
        Some(1) => format!("{}.", offer(best, &fleets[1])),
        Some(place) => format!(
            "The same GPUs set up another way, at the same cost. The next thing to buy is {}.",
            offer(best, &fleets[place])
        ),
        None if fleets.len() > 1 => "The same GPUs set up another way, at the same cost.".into(),
        None => "No other choice is listed.".into(),
    };
    Fact::new("Runner-up", text)
}

/// The best on another type of GPU, unless the runner-up is that.
fn other_gpu(fleets: &[Fleet]) -> Option<Fact> {
    let place = fleets
        .iter()
        .position(|fleet| gpu(fleet) != gpu(&fleets[0]))?;
    (Some(place) != first_other_hardware(fleets))
        .then(|| Fact::new("Another GPU", offer(&fleets[0], &fleets[place]) + "."))
}

fn risks(fleets: &[&Fleet]) -> Vec<Fact> {
    let any = |holds: &dyn Fn(&Fleet) -> bool| fleets.iter().any(|fleet| holds(fleet));
    let chances = fleets
        .iter()
        .filter_map(|fleet| fleet.estimate.uncertainty.meet_probability);
    let speed = chances.reduce(f64::min).map(|least| {
        let about = if fleets.len() > 1 { "at worst " } else { "" };
        let mut text = format!("The chance that it answers as quickly as you asked is {about}{}.", chance(least));
        if least < CONFIDENT {
            text += " If it falls short, you will need more GPUs. For a safer budget, ask for this plan at 90% confidence.";
        }
        Fact::new("Speed", text).caution(least < assurance::SAFE_CHANCE)
    });
    let is_unusual = any(&|fleet| !fleet.estimate.uncertainty.uncovered.is_empty());
    let unusual = if is_unusual {
        ", and few real tests resemble this setup"
    } else {
        ""
    };
    let proof = format!(
        "These figures are predicted, not measured{unusual}. Have an engineer try a small part before you buy the rest."
    );
    let proof = (!fleets.is_empty()).then(|| Fact::new("Proof", proof).caution(is_unusual));
    let quality = any(&|fleet| fleet.estimate.deployment.weights != Weights::Bf16).then(|| {
        let text = "The model runs in a compressed form. That saves GPUs, but may make its answers a little worse, which is not predicted here.";
        Fact::new("Quality", text)
    });
    let failures = any(&|fleet| fleet.spares == 0).then(|| {
        Fact::new("Failures", "Nothing is set aside for a GPU that fails. Until it is replaced, the service may slow down or stop.")
    });
    let price = any(&|fleet| MONTHLY.of(fleet).is_some()).then(|| {
        let hours = grouped(HOURS_A_MONTH);
        Fact::new("Not included", format!("The cost is for GPUs alone, running all {hours} hours of a month. Storage, networking and staff are extra."))
    });
    [speed, proof, quality, failures, price]
        .into_iter()
        .flatten()
        .collect()
}
