//! The single changes that are worth trying on a deployment.

use crate::command::Reading;
use crate::deployment::{Deployment, Layout, Pins, PrefixCache};
use crate::error::Result;
use crate::precision::{KvType, StateType, Weights};
use crate::predict::keys::{has_state, token_budget};
use crate::serving::Router;
use crate::text::{grouped, percent};

const TOKEN_BUDGETS: &[u32] = &[1_024, 2_048, 4_096, 8_192, 16_384, 32_768];
const MOST_DRAFT_TOKENS: u32 = 4;
/// On a rank.
const RUNNING_WITH_DRAFTS: u32 = 256;

/// One way to change one thing.
pub struct Proposal {
    pub words: String,
    pub keys: Vec<(&'static str, String)>,
}

/// Ways to change the same thing, of which only the best is shown. The smallest step comes first.
pub struct Topic {
    pub name: String,
    pub proposals: Vec<Proposal>,
}

fn one_key(words: String, key: &'static str, value: impl ToString) -> Proposal {
    let keys = vec![(key, value.to_string())];
    Proposal { words, keys }
}

fn topic(name: impl Into<String>, proposals: impl IntoIterator<Item = Proposal>) -> Topic {
    Topic {
        name: name.into(),
        proposals: Vec::from_iter(proposals),
    }
}

fn limit(what: &str, key: &'static str, now: u32, values: impl IntoIterator<Item = u32>) -> Topic {
    let mut values = Vec::from_iter(
        values
            .into_iter()
            .filter(|value| *value != now && *value > 0),
    );
    values.sort_unstable_by_key(|value| (value.abs_diff(now), *value));
    values.dedup();
    let proposal = |value: u32| {
        let verb = if value > now { "Raise" } else { "Lower" };
        one_key(
            format!(
                "{verb} the {what} from {} to {}",
                grouped(now),
                grouped(value)
            ),
            key,
            value,
        )
    };
    topic(format!("the {what}"), values.into_iter().map(proposal))
}

pub fn topics(reading: &Reading) -> Result<Vec<Topic>> {
    let mut topics = types(&reading.deployment);
    topics.extend(limits(reading));
    topics.extend(kernels(reading)?);
    topics.extend(reuse(reading));
    topics.extend([
        layouts(reading),
        pools(&reading.deployment),
        speculation(reading),
    ]);
    topics.retain(|topic| !topic.proposals.is_empty());
    Ok(topics)
}

fn types(now: &Deployment) -> Vec<Topic> {
    let mut topics = Vec::new();
    for weights in now.weights_on_offer() {
        let offered = now
            .model
            .checkpoint(weights)
            .filter(|_| weights != now.weights);
        // Another revision or fine-tune is another model.
        let Some(checkpoint) =
            offered.filter(|each| each.weights_of == now.checkpoint().weights_of)
        else {
            continue;
        };
        let words = match checkpoint.quantised_at_load {
            true => format!("Quantise the weights to {weights} at load"),
            false => format!("Serve the {weights} checkpoint, {}", checkpoint.id),
        };
        topics.push(topic(
            format!("{weights} weights"),
            [one_key(words, "weights", weights)],
        ));
    }
    if now.kv == KvType::Bf16 && now.kv_on_offer().contains(&KvType::Fp8) {
        let words = "Keep the KV cache in fp8".into();
        topics.push(topic("an fp8 cache", [one_key(words, "kv", KvType::Fp8)]));
    }
    if has_state(now) && now.state_dtype == StateType::Fp32 {
        let words = "Keep the recurrent state in bf16".into();
        topics.push(topic(
            "a bf16 state",
            [one_key(words, "state_dtype", StateType::Bf16)],
        ));
    }
    topics
}

/// Whether a deployment computes with fewer bits, or other ones, than today's.
pub fn may_cost_quality(now: &Deployment, new: &Deployment) -> bool {
    (new.weights != now.weights && new.weights != Weights::Bf16)
        || new.kv.bytes() < now.kv.bytes()
        || (has_state(now) && new.state_dtype.bytes() < now.state_dtype.bytes())
}

fn limits(reading: &Reading) -> Vec<Topic> {
    let (now, traffic) = (&reading.deployment, &reading.question.traffic);
    let (worker, settings) = (now.worker(), &now.pool.settings);
    let running = settings.max_running.unwrap_or(1);
    let mut free = now.clone();
    free.pool.settings.max_running = None;
    let covering = free
        .worker()
        .memory(traffic)
        .running
        .saturating_mul(worker.ranks_in_a_limit());
    let higher = [2, 4, 8, 16].map(|factor| running.saturating_mul(factor).min(covering));
    // A lower limit gives the memory that it sets aside back to the cache.
    let lower = [2, 4, 8].map(|factor| running / factor);

    free.pool.settings.max_running = Some(running.min(covering));
    free.pool.settings.memory_fraction = None;
    let usual = free.worker().memory(traffic).fraction;
    let fraction = settings.memory_fraction.filter(|own| *own < usual);
    let fraction = fraction.map(|own| {
        one_key(
            format!("Raise the memory fraction from {own} to {usual}"),
            "memory_fraction",
            usual,
        )
    });
    let balanced = now.unbalanced_prefills.then(|| {
        let words = "Have the ranks prefill together".into();
        one_key(words, "unbalanced_prefills", false)
    });
    let mut topics = vec![
        limit(
            "running limit",
            "max_running",
            running,
            higher.into_iter().chain(lower),
        ),
        topic("the memory fraction", fraction),
        topic("balanced prefills", balanced),
    ];
    if reading.commands.len() == now.workers().count() {
        let toggled = match now.prefix_cache {
            Some(PrefixCache::Off) => traffic.shares_prefixes().then_some(PrefixCache::On),
            _ => (has_state(now) && !traffic.shares_prefixes()).then_some(PrefixCache::Off),
        };
        let toggled = toggled.map(|state| {
            one_key(
                format!("Turn the prefix cache {state}"),
                "prefix_cache",
                state,
            )
        });
        topics.push(topic("the prefix cache", toggled));
        topics.push(limit(
            "token budget",
            "max_batch_tokens",
            token_budget(now),
            TOKEN_BUDGETS.iter().copied(),
        ));
    }
    topics
}

/// Ways to find more prefixes, where there are more than one cache holds or sees.
fn reuse(reading: &Reading) -> Vec<Topic> {
    /// Of a node's memory, which the engine and the system need too.
    const OFFLOADED_SHARE: f64 = 0.5;
    let now = &reading.deployment;
    if !reading.question.traffic.has_many_prefixes() {
        return Vec::new();
    }
    let worker = now.prefill_worker().unwrap_or(now.worker());
    let has_choice = worker.workers > reading.replicas;
    let routers = [Router::Sticky, Router::CacheAware].into_iter();
    let routers = routers.filter(|router| has_choice && *router != now.router);
    let routers =
        routers.map(|router| one_key(format!("Use the {router} router"), "router", router));
    let gpu = &worker.gpu;
    let gib = (gpu.host_memory.gib() * OFFLOADED_SHARE / f64::from(gpu.gpus_per_node)).floor();
    let offload = (gib > now.offload.gib()).then(|| {
        let words = format!("Keep {gib} GiB of cache on the host for each GPU");
        one_key(words, "offload_gib", gib)
    });
    vec![topic("the router", routers), topic("host offload", offload)]
}

/// Those that a search would try: the default, and the ones that have been measured.
fn kernels(reading: &Reading) -> Result<[Topic; 2]> {
    let mut free = reading.deployment.clone();
    (
        free.pool.settings.attention_kernel,
        free.pool.settings.moe_kernel,
    ) = (None, None);
    let (now, free) = (reading.deployment.worker(), free.worker());
    let choices = reading.question.predictor.kernel_choices(free)?;
    let of =
        |what: &str, key, choices: Vec<Option<String>>, usual: Option<&str>, now: Option<&str>| {
            let kernels = choices
                .iter()
                .filter_map(|choice| choice.as_deref().or(usual));
            let others = kernels.filter(|kernel| Some(*kernel) != now);
            topic(
                format!("the {what} kernel"),
                others
                    .map(|kernel| one_key(format!("Use the {kernel} {what} kernel"), key, kernel)),
            )
        };
    Ok([
        of(
            "attention",
            "attention_kernel",
            choices.attention,
            Some(free.attention_kernel()),
            Some(now.attention_kernel()),
        ),
        of(
            "MoE",
            "moe_kernel",
            choices.moe,
            free.moe_kernel(),
            now.moe_kernel(),
        ),
    ])
}

/// Other ways to divide the GPUs of the pool that decodes. A worker is not spread over more nodes.
fn layouts(reading: &Reading) -> Topic {
    let (worker, pool) = (reading.deployment.worker(), &reading.deployment.pool);
    let gpus = pool.layout.gpus().saturating_mul(pool.workers);
    let is_open = |layout: &Layout| {
        *layout != pool.layout
            && gpus.is_multiple_of(layout.gpus())
            && (layout.gpus() <= pool.gpu.gpus_per_node || layout.gpus() == pool.layout.gpus())
            && (reading.question.scenario.explore
                || layout.unbacked_kinds(&pool.gpu).next().is_none())
    };
    let proposal = |layout: Layout| {
        let (Layout { tp, dp, pp, ep }, workers) = (layout, gpus / layout.gpus());
        let keys = [
            ("tp", tp),
            ("dp", dp),
            ("pp", pp),
            ("ep", ep),
            ("workers", workers),
        ];
        let degrees = keys[..4].iter().filter(|(_, degree)| *degree > 1);
        let mut degrees = Vec::from_iter(degrees.map(|(key, degree)| format!("{key}{degree}")));
        degrees.extend((layout == Layout::ONE_GPU).then(|| "one GPU".to_owned()));
        let noun = if workers == 1 { "worker" } else { "workers" };
        Proposal {
            words: format!("Run {workers} {noun} of {}", degrees.join(" ")),
            keys: keys.map(|(key, value)| (key, value.to_string())).into(),
        }
    };
    let legal = worker.layouts(gpus, &Pins::default()).legal.into_iter();
    topic("the layout", legal.filter(is_open).map(proposal))
}

/// Other splits of the same GPUs between prefill and decode workers.
fn pools(now: &Deployment) -> Topic {
    const MOST_MOVED: i64 = 8;
    let splits = now.prefill.iter().flat_map(|prefill| {
        let steps = (1..=MOST_MOVED).flat_map(|step| [step, -step]);
        steps.filter_map(|step| {
            let prefills = u32::try_from(i64::from(prefill.workers) + step).ok()?;
            let rest = now
                .gpus()
                .checked_sub(prefills.checked_mul(prefill.layout.gpus())?)?;
            let decodes = rest / now.pool.layout.gpus();
            (prefills > 0 && decodes > 0 && prefill.gpu == now.pool.gpu).then(|| Proposal {
                words: format!("Run {prefills} prefill and {decodes} decode workers"),
                keys: vec![
                    ("prefill_workers", prefills.to_string()),
                    ("workers", decodes.to_string()),
                ],
            })
        })
    });
    topic("the split between prefill and decode", splits)
}

fn speculation(reading: &Reading) -> Topic {
    let (now, given) = (&reading.deployment, reading.question.traffic.accept_rate);
    let accepted = given.unwrap_or(now.model.typical_accept_rate());
    let proposal = |tokens: u32| {
        let noun = if tokens == 1 { "token" } else { "tokens" };
        let words = match tokens {
            0 => "Turn speculation off".to_owned(),
            _ => format!(
                "Draft {tokens} {noun} a step, if {} are accepted",
                percent(accepted)
            ),
        };
        let mut proposal = one_key(words, "accept_rate", accepted);
        proposal.keys.push(("draft_tokens", tokens.to_string()));
        proposal
    };
    let counts = (0..=MOST_DRAFT_TOKENS)
        .filter(|tokens| *tokens != now.draft_tokens && !now.model.draft.is_empty());
    // An engine may run far fewer requests by default once it speculates.
    let limit = RUNNING_WITH_DRAFTS.saturating_mul(now.worker().ranks_in_a_limit());
    let with_limit = counts
        .clone()
        .filter(|_| now.draft_tokens == 0)
        .map(|tokens| {
            let mut proposal = proposal(tokens);
            proposal.keys.push(("max_running", limit.to_string()));
            proposal
        });
    topic("speculation", counts.map(proposal).chain(with_limit))
}
