//! One layout under each token budget and kernel that a question leaves open.

use std::sync::Arc;

use super::refusals::Refusals;
use crate::deployment::{Deployment, Pool, Role, Settings, Violation, Worker};
use crate::error::Result;
use crate::predict::Prepared;
use crate::resolve::Question;
use crate::scenario::Scenario;
use crate::serving::Policy;

const TOKEN_BUDGETS: &[u32] = &[2_048, 4_096, 8_192, 16_384, 32_768];

/// One worker, with the choices that are its own.
#[derive(Clone)]
pub struct WorkerConfig {
    pub role: Role,
    pub pool: Pool,
    /// Whether measured runs back every kind that the layout is of.
    pub backed: bool,
    pub prepared: Prepared,
    /// The requests that one rank's cache holds at their full length.
    pub max_requests: u32,
}

impl std::ops::Deref for WorkerConfig {
    type Target = Pool;

    fn deref(&self) -> &Pool {
        &self.pool
    }
}

pub fn or<'a, T>(listed: &'a [T], searched: &'a [T]) -> &'a [T] {
    if listed.is_empty() { searched } else { listed }
}

pub fn worker<'a>(deployment: &'a Deployment, role: Role, pool: &'a Pool) -> Worker<'a> {
    Worker {
        deployment,
        pool,
        role,
    }
}

/// A decode worker has none to choose.
pub fn token_budgets(scenario: &Scenario, role: Role) -> impl Iterator<Item = Option<u32>> {
    let budgets = or(&scenario.max_batch_tokens, TOKEN_BUDGETS)
        .iter()
        .copied();
    let choices = if role == Role::Decode { 1 } else { usize::MAX };
    budgets
        .take(choices)
        .map(move |budget| (role != Role::Decode).then_some(budget))
}

/// One layout under each token budget and kernel. Memory depends on the first alone, and the step
/// cost on the second.
pub fn worker_configs(
    question: &Question,
    template: &Deployment,
    role: Role,
    mut pool: Pool,
) -> Result<(Vec<WorkerConfig>, Refusals)> {
    let Question {
        scenario,
        traffic,
        predictor,
        ..
    } = question;
    let (mut configs, mut refusals) = (Vec::new(), Refusals::default());
    let (mut sized, mut misfits, mut legal_budget) = (Vec::new(), Vec::new(), None);
    for max_batch_tokens in token_budgets(scenario, role) {
        pool.settings.max_batch_tokens = max_batch_tokens;
        let Some(worker) = refusals.admit(worker(template, role, &pool)) else {
            continue;
        };
        let memory = worker.memory(traffic);
        let fit = worker.check_fit(&memory, traffic);
        match fit.and_then(|()| check_prefill_context(scenario, worker, memory.context)) {
            Ok(()) => sized.push((
                max_batch_tokens,
                worker.policy_in(&memory, traffic),
                Arc::new(memory),
            )),
            Err(violation) => misfits.push((memory.cache, violation)),
        }
        legal_budget.get_or_insert(max_batch_tokens);
    }
    // A larger budget takes memory from the cache. Its small gain is not worth most of the context.
    let longest = sized.iter().map(|(.., memory)| memory.context).max();
    let is_free = scenario.max_batch_tokens.is_empty();
    sized.retain(|(.., memory)| !is_free || Some(memory.context.saturating_mul(2)) >= longest);
    let Some(legal_budget) = legal_budget else {
        return Ok((configs, refusals));
    };
    pool.settings.max_batch_tokens = legal_budget;
    for (attention_kernel, moe_kernel) in kernels(question, worker(template, role, &pool))? {
        (pool.settings.attention_kernel, pool.settings.moe_kernel) = (attention_kernel, moe_kernel);
        let Some(worker) = refusals.admit(worker(template, role, &pool)) else {
            continue;
        };
        refusals.legal(role);
        // Memory is to blame only where some kernel is legal.
        for (cache, violation) in misfits.drain(..) {
            refusals.misfit(role, cache, violation);
        }
        if sized.is_empty() {
            break;
        }
        let cost = predictor.compile(worker, traffic)?;
        configs.extend(
            sized
                .iter()
                .map(|(max_batch_tokens, policy, memory)| WorkerConfig {
                    role,
                    pool: Pool {
                        settings: Settings {
                            max_batch_tokens: *max_batch_tokens,
                            ..pool.settings.clone()
                        },
                        ..pool.clone()
                    },
                    backed: pool.layout.unbacked_kinds(&pool.gpu).next().is_none(),
                    max_requests: max_requests(question, role, policy),
                    prepared: Prepared {
                        cost: cost.clone(),
                        policy: policy.clone(),
                        memory: memory.clone(),
                    },
                }),
        );
    }
    Ok((configs, refusals))
}

/// A prefill worker needs so little cache that one whose weights barely fit can win, and would
/// then limit every request of the deployment to about the planned length.
fn check_prefill_context(
    scenario: &Scenario,
    worker: Worker,
    context: u32,
) -> std::result::Result<(), Violation> {
    const LEAST_CONTEXT: u32 = 32_768;
    let is_pinned = scenario.max_context.is_some() || !scenario.prefill_tp.is_empty();
    let least = LEAST_CONTEXT.min(worker.deployment.model.max_context);
    if worker.role != Role::Prefill || is_pinned || context >= least {
        return Ok(());
    }
    Err(Violation {
        rule: "the prefill worker would admit only short requests",
        detail: format!(
            "a prefill worker would admit requests of only {context} tokens; give `max_context` to accept such a limit"
        ),
    })
}

/// Attention and MoE kernels: those listed, or else the default and each measured one.
fn kernels(question: &Question, worker: Worker) -> Result<Vec<(Option<String>, Option<String>)>> {
    if worker.role == Role::Prefill {
        return Ok(vec![(None, None)]);
    }
    let measured = question.predictor.kernel_choices(worker)?;
    let pick = |listed: &[String], measured| match listed {
        [] => measured,
        listed => listed.iter().cloned().map(Some).collect::<Vec<_>>(),
    };
    let moe = pick(&question.scenario.moe_kernel, measured.moe);
    let attention = pick(&question.scenario.attention_kernel, measured.attention);
    Ok(attention
        .iter()
        .flat_map(|attention| moe.iter().map(|moe| (attention.clone(), moe.clone())))
        .collect())
}

fn max_requests(question: &Question, role: Role, policy: &Policy) -> u32 {
    // Requests beyond a pinned `max_running` wait outside the cache. A decode worker shares no prefix.
    let max_running = if question.scenario.max_running.is_some() {
        u32::MAX
    } else {
        policy.max_running
    };
    let prefix_cache = policy.prefix_cache && role != Role::Decode;
    Policy {
        max_running,
        prefix_cache,
        ..policy.clone()
    }
    .most_that_fit(&question.traffic)
}
