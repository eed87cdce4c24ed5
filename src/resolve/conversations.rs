//! The keys of conversations and prefix groups, checked and added to the traffic.

use crate::error::{Error, Result};
use crate::model::Model;
use crate::scenario::{Scenario, refuse_if};
use crate::serving::{Conversations, Traffic};
use crate::text::grouped;

pub fn add(traffic: Traffic, scenario: &Scenario, model: &Model) -> Result<Traffic> {
    let traffic = Traffic {
        prefix_groups: scenario.prefix_groups.unwrap_or(1),
        conversations: conversations(scenario, model)?,
        ..traffic
    };
    refuse_if(
        traffic.prefix_groups > 1 && traffic.shared_prefix_tokens == 0,
        "`prefix_groups` needs `shared_prefix_tokens`, the length of each prefix",
    )?;
    check_context(&traffic, scenario)?;
    Ok(traffic)
}

pub fn check_offload(traffic: &Traffic, scenario: &Scenario) -> Result<()> {
    let offloads = scenario.offload_gib.iter().any(|&gib| gib > 0.0);
    refuse_if(
        offloads && !traffic.shares_prefixes(),
        "`offload_gib` keeps prefixes for reuse, but this traffic reuses none; give `turns`, \
         `shared_prefix_tokens`, or a trace with prefix hashes",
    )
}

fn conversations(scenario: &Scenario, model: &Model) -> Result<Option<Conversations>> {
    refuse_if(
        scenario.turns.is_none()
            && (scenario.turn_tokens.is_some() || scenario.think_time.is_some()),
        "`turn_tokens` and `think_time` describe conversations, so they need `turns`",
    )?;
    let Some(turns) = scenario.turns.filter(|&turns| turns > 1.0) else {
        return Ok(None);
    };
    let unknown = "`turns` needs `turn_tokens`, the new prompt tokens in each later request";
    Ok(Some(Conversations {
        turns,
        turn_tokens: scenario.turn_tokens.ok_or_else(|| Error::input(unknown))?,
        think_time: scenario.think_time.unwrap_or_default(),
        context: scenario.max_context.unwrap_or(model.max_context),
    }))
}

fn check_context(traffic: &Traffic, scenario: &Scenario) -> Result<()> {
    let last = traffic.mean_final_context();
    let Some(each) = (traffic.conversations).filter(|each| last > f64::from(each.context)) else {
        return Ok(());
    };
    let limit = match scenario.max_context {
        Some(_) => "`max_context`",
        None => "the model's context",
    };
    Err(Error::input(format!(
        "a mean conversation outgrows the context: after {} turns it holds {} tokens, but {limit} \
         is {}; lower `turns`, `turn_tokens` or the other lengths",
        each.turns,
        grouped(last),
        grouped(each.context)
    )))
}
