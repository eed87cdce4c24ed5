//! The brief of a fleet's plan, for whoever pays.

mod charts;
mod tables;

use super::phrases::{self, chance, count, dollars, fine_percent};
use super::{Block, Brief, Fact, Figure, Medium, Section, View, assurance, detail};
use crate::error::Result;
use crate::fleet::{Addition, FleetPlan, HOURS_A_MONTH, LAST_MONTH, Outlook, Placed};
use crate::precision::Weights;
use crate::serving::Method;
use crate::text::{figure, grouped, percent};

pub fn brief(plan: &FleetPlan, medium: Medium) -> Result<Brief> {
    let names = Vec::from_iter(
        plan.file
            .services
            .iter()
            .map(|service| service.name.as_str()),
    );
    let mut brief = match &plan.why {
        Some(why) => Brief::infeasible(Some(why)),
        None => fitted(plan, medium)?,
    };
    brief.kind = "Fleet plan";
    brief.model = if names.len() > 4 {
        count(names.len() as f64, "service")
    } else {
        phrases::list(&names)
    };
    brief.question = question(plan);
    brief
        .sections
        .retain(|section| section.views.iter().any(|view| !view.blocks.is_empty()));
    Ok(brief)
}

fn fitted(plan: &FleetPlan, medium: Medium) -> Result<Brief> {
    let mut sections = vec![tables::gpus(plan), tables::services(plan), outlook(plan)];
    if medium == Medium::Page {
        sections.extend([charts::gpus(plan), charts::demand(plan)]);
    }
    sections.extend([
        tables::placements(plan),
        tables::hours(plan, medium),
        trust(plan),
    ]);
    sections.push(match medium {
        Medium::Page => detail::section(entries(plan))?,
        Medium::Terminal => {
            let next = "--save DIR writes a page with charts, every hour's rows, and a launch folder for each service on each type of GPU.";
            Section::new("Launch", [Block::Aside(next.into())])
        }
    });
    Ok(Brief {
        headline: headline(plan),
        figures: figures(plan),
        sections,
        ..Brief::default()
    })
}

fn entries(plan: &FleetPlan) -> impl Iterator<Item = (String, &Placed)> {
    let name = |name: &str, placed: &Placed| format!("{name} in hour {}", placed.busiest_hour);
    plan.placements()
        .map(move |(service, placed)| (name(&service.name, placed), placed))
}

pub fn detail(plan: &FleetPlan, index: usize) -> Result<Option<View>> {
    detail::nth(entries(plan), index)
}

fn question(plan: &FleetPlan) -> Vec<String> {
    let start = plan
        .horizon
        .origin
        .and_then(|hours| chrono::DateTime::from_timestamp(hours * 3600, 0));
    let hours = match plan.horizon.hours {
        1 => "constant demand".into(),
        hours => format!("{}, repeating", count(hours as f64, "hour")),
    };
    let parts = [
        Some(count(plan.file.services.len() as f64, "service")),
        Some(count(plan.file.gpus.len() as f64, "GPU type")),
        Some(hours),
        start.map(|start| format!("hour 0 is {}", start.naive_utc())),
        plan.file
            .growth
            .map(|share| format!("growing {} a month", fine_percent(share))),
    ];
    parts.into_iter().flatten().collect()
}

fn most_in_use(plan: &FleetPlan) -> u32 {
    let in_use = |hour| plan.gpus.iter().map(|gpu| gpu.in_use(hour)).sum();
    (0..plan.horizon.hours).map(in_use).fold(0, u32::max)
}

fn headline(plan: &FleetPlan) -> String {
    let owned: u32 = plan.gpus.iter().map(|gpu| gpu.inventory.owned).sum();
    let listed = |gpus: &dyn Fn(usize) -> u32| {
        let used = (0..plan.gpus.len()).filter(|gpu| gpus(*gpu) > 0);
        let each = Vec::from_iter(
            used.map(|gpu| format!("{} {}", grouped(gpus(gpu)), plan.gpus[gpu].gpu.title())),
        );
        (!each.is_empty()).then(|| phrases::list(&each))
    };
    let reserved = listed(&|gpu| plan.gpus[gpu].reserved).map(|gpus| format!("reserve {gpus}"));
    let on_demand = listed(&|gpu| plan.gpus[gpu].most_on_demand())
        .map(|gpus| format!("rent up to {gpus} on demand"));
    let steps = Vec::from_iter(reserved.into_iter().chain(on_demand));
    let cost = dollars(plan.usd_per_month());
    let beside = if owned > 0 {
        format!(" beside the {} that you own", count(owned, "GPU"))
    } else {
        String::new()
    };
    match steps.is_empty() {
        true => format!(
            "The fleet fits on what you own, with nothing to rent. Its busiest hour takes {} of the {}.",
            grouped(most_in_use(plan)),
            count(owned, "GPU")
        ),
        false => format!(
            "The fleet costs {cost} a month{beside}: {}.",
            steps.join(", and ")
        ),
    }
}

fn figures(plan: &FleetPlan) -> Vec<Figure> {
    let gap = format!(
        "within {} of the least possible",
        fine_percent(plan.optimality_gap())
    );
    let runs_out = plan
        .outlook
        .as_ref()
        .and_then(|outlook| outlook.runs_out_month);
    let month = |month: u32| {
        if month == 0 {
            "Now".into()
        } else {
            format!("Month {month}")
        }
    };
    let figures = [
        Some(Figure::new(
            dollars(plan.usd_per_month()),
            "a month in rent",
            gap,
        )),
        Some(Figure::new(
            grouped(most_in_use(plan)),
            "GPUs",
            "in the busiest hour",
        )),
        plan.owned_utilisation()
            .map(|share| Figure::new(percent(share), "of owned GPUs in use", "over all hours")),
        runs_out.map(|own| Figure::new(month(own), "demand outruns", "the GPUs that you own")),
        plan.power().map(|(peak, _)| {
            Figure::new(
                format!("{} kW", figure(peak)),
                "at most",
                "for the GPUs alone",
            )
        }),
    ];
    figures.into_iter().flatten().collect()
}

fn outlook(plan: &FleetPlan) -> Section {
    let growth = |outlook: &Outlook| {
        let when = match outlook.runs_out_month {
            Some(0) => "Today's demand already outruns the GPUs that you own.".into(),
            Some(month) => format!("Demand outruns the GPUs that you own in month {month}."),
            None => format!("The GPUs that you own last for over {LAST_MONTH} months."),
        };
        let additions = outlook.additions.iter().map(|(month, all)| match month {
            0 => format!("To rent none today, add {}.", Addition::in_words(all)),
            _ => format!(
                "To rent none in month {month}, add {} to what you own today.",
                Addition::in_words(all)
            ),
        });
        Fact::list(
            "Growth",
            Vec::from_iter([when].into_iter().chain(additions)),
        )
    };
    let power = match plan.power() {
        Some((peak, energy)) => format!(
            "At most {} kW and {} kWh a month. This is an upper bound, with every GPU in use at its rated \
             power. Idle GPUs, hosts and cooling are extra.",
            figure(peak),
            figure(energy)
        ),
        None => "Not known, as a data sheet has no `power_w`.".into(),
    };
    let facts = plan
        .outlook
        .iter()
        .flat_map(growth)
        .chain([Fact::new("Power", power)]);
    Section::new("Growth and power", Block::facts(facts))
}

fn trust(plan: &FleetPlan) -> Section {
    let estimates = || plan.placements().map(|(_, placed)| &placed.at_busiest);
    let services = |holds: &dyn Fn(usize, &Placed) -> bool| {
        let concerned = plan.services.iter().enumerate();
        let concerned = concerned
            .filter(|(place, own)| own.placements.iter().any(|placed| holds(*place, placed)));
        match &Vec::from_iter(concerned.map(|(_, own)| own.name.as_str()))[..] {
            [] => None,
            all if all.len() == plan.services.len() => Some("every service".into()),
            many if many.len() > 4 => Some(count(many.len() as f64, "service")),
            few => Some(phrases::list(few)),
        }
    };
    let cost = match plan.optimality_gap() {
        0.0 => "No placement of the replicas that the search offered costs less.".into(),
        gap => format!(
            "No placement of the replicas that the search offered costs less than {} a month, which is {} below this one.",
            dollars(plan.bound),
            fine_percent(gap)
        ),
    };
    let capacity = match services(&|_, placed| placed.at_capacity.outcome.method == Method::Steady) {
        None => "The replicas of each service's peak met its targets in a simulation at their full capacity.".into(),
        Some(names) => format!("For {names}, `method` is steady, so the solver and no simulation confirmed the capacity."),
    };
    let chances = plan.placements().filter_map(|(service, placed)| {
        Some((
            placed.at_busiest.uncertainty.meet_probability?,
            &service.name,
        ))
    });
    let speed = chances.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(least, name)| {
        let is_low = least < assurance::SAFE_CHANCE;
        let advice = if is_low { " `confidence = 0.9` or `headroom` sizes a safer fleet." } else { "" };
        let text = format!("The chance that real hardware meets the targets at the peak is lowest for {name}, at {}.{advice}", chance(least));
        Fact::new("Chance", text).caution(is_low)
    });
    let split = services(&|place, _| plan.services[place].placements.len() > 1).map(|names| {
        Fact::new("Routing", format!("Several types of GPU serve {names}. Send each type requests in proportion to its capacity in that hour."))
    });
    let quality = services(&|_, placed| placed.replica.weights != Weights::Bf16).map(|names| {
        Fact::new("Quality", format!("Quantised weights serve {names}, which may cost some quality. `weights` pins the type."))
    });
    let has_none = |place: usize, _: &Placed| {
        let entry = &plan.file.services[place];
        entry.batch.is_none() && entry.scenario.spare.unwrap_or(0) == 0
    };
    let failures = services(&has_none).map(|names| {
        Fact::new(
            "Failures",
            format!("There is no `spare` replica for {names}."),
        )
    });
    let cautions = Fact::list(
        "Caution",
        super::cautions(estimates())
            .into_iter()
            .map(|(text, _)| text),
    );
    let scope = format!(
        "The cost is for GPUs alone, over a month of {} hours.",
        grouped(HOURS_A_MONTH)
    );
    let facts = [
        Some(Fact::new("Cost", format!("{cost} {scope}"))),
        Some(Fact::new("Capacity", capacity)),
        speed,
        split,
        quality,
        failures,
    ];
    let facts = facts
        .into_iter()
        .flatten()
        .chain(cautions.map(|fact| fact.caution(true)));
    Section::new("How sure this is", Block::facts(facts))
}
