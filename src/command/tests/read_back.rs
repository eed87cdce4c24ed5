//! Every command that is written reads back to its own row.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{LIBRARY, row, scenario, try_read};
use crate::command::Reading;
use crate::deployment::Deployment;
use crate::files::Inputs;
use crate::launch;
use crate::model::catalogue::{self, Entry};
use crate::precision::KvType;
use crate::predict::Estimate;
use crate::predict::keys::planned_keys;
use crate::resolve::Question;

/// One of each is drawn. Blanks make a choice rarer.
const CHOICES: &[&str] = &[
    "engine=vllm|engine=sglang|engine=trtllm|engine=vllm engine_version=0.24.0|\
     engine=sglang engine_version=0.5.14",
    "|tp=2|tp=4|tp=8|tp=4 ep=4|dp=8 ep=8|tp=2 dp=4 ep=8|dp=4|tp=4 pp=2|tp=16|dp=16 ep=16",
    "||workers=3|prefill_tp=4 prefill_workers=2|prefill_dp=8 prefill_ep=8 workers=2",
    "kv=fp8|kv=bf16",
    "|||draft_tokens=1|draft_tokens=3",
    "|||max_running=48|max_batch_tokens=4096|memory_fraction=0.8|max_context=9000",
    "||||stream_interval=4|state_dtype=bf16|trust_remote_code=true|prefix_cache=on",
    "||||router=sticky|router=least_loaded|router=cache_aware|offload_gib=100",
];
const TRAFFIC: &[&str] = &[
    "gpu=h100|gpu=h200|gpu=b200|gpu=gb200",
    "concurrency=4|concurrency=64",
    "||shared_prefix_tokens=512",
];

fn draw(choices: &[&str], random: &mut ChaCha8Rng) -> String {
    let one = |choices: &&str| {
        let all = Vec::from_iter(choices.split('|'));
        all[random.random_range(0..all.len())].to_owned()
    };
    Vec::from_iter(choices.iter().map(one)).join(" ")
}

/// A deployment that the release starts, with the keys of its traffic.
fn planned(models: &[Entry], random: &mut ChaCha8Rng) -> Option<(Estimate, String)> {
    let checkpoints = &models[random.random_range(0..models.len())].checkpoints;
    let checkpoint = &checkpoints[random.random_range(0..checkpoints.len())];
    let (name, weights) = (&checkpoint.id, checkpoint.weights);
    let traffic = format!("{} accept_rate=0.7 method=steady", draw(TRAFFIC, random));
    let pins = draw(CHOICES, random);
    let keys = format!("model={name} weights={weights} {pins} {traffic}");
    let question = Question::resolve(&scenario(&keys), &LIBRARY).ok()?;
    let (deployment, load) = question.pinned().ok()?;
    deployment.check(&question.traffic).ok()?;
    question.check_support(&deployment).ok()?;
    // A lone worker is launched without a router.
    let is_routed = deployment.pool.workers > 1 || deployment.prefill.is_some();
    (is_routed || !question.names_a_router()).then_some(())?;
    has_its_own_command(&deployment).then_some(())?;
    Some((question.estimate(&deployment, load).ok()?, traffic))
}

/// Not so for a cache type that the checkpoint overrules, or for a dense model's attention DP,
/// which vLLM runs as whole workers.
fn has_its_own_command(deployment: &Deployment) -> bool {
    let is_overruled = deployment.engine.types.checkpoint_picks_cache
        && deployment.checkpoint().fp8_cache
        && deployment.kv == KvType::Bf16;
    let has_ranks = deployment.workers().any(|worker| worker.layout.dp > 1);
    !is_overruled && (deployment.moe().is_some() || !has_ranks)
}

fn differences(estimate: &Estimate, reading: &Reading) -> Vec<String> {
    let (planned, mut found) = (planned_keys(estimate), Vec::new());
    let mut read = row(reading);
    // A row names the model, and a command its checkpoint.
    read.shift_remove("model");
    let [was, is] = [&estimate.deployment, &reading.deployment].map(|each| &each.checkpoint().id);
    if was != is {
        found.push(format!("the checkpoint is {is}, not {was}"));
    }
    for (key, value) in read {
        if !planned[&key].is_null() && planned[&key] != value {
            found.push(format!("{key} is {value}, not {}", planned[&key]));
        }
    }
    let again = reading
        .question
        .estimate(&reading.deployment, estimate.load);
    let [was, is] = [estimate, &again.unwrap()].map(|each| each.outcome.e2e.mean.0);
    // The command pins the limits that the row left open. No gain under 2% is shown.
    if (is / was - 1.0).abs() > 0.02 {
        found.push(format!("a request takes {is} s, not {was}"));
    }
    let unmodelled = reading.unmodelled().unwrap().into_iter();
    found.extend(unmodelled.map(|each| format!("{} is not modelled", each.setting)));
    found
}

/// `INFERPLAN_FUZZ_CASES` and `INFERPLAN_FUZZ_SEED` lengthen and vary it.
#[test]
fn our_own_commands_and_scripts_read_back() {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse().unwrap());
    let mut random = ChaCha8Rng::seed_from_u64(setting("INFERPLAN_FUZZ_SEED").unwrap_or(0));
    let models = catalogue::entries().unwrap();
    let cases = std::iter::repeat_with(|| planned(&models, &mut random)).flatten();
    let mut faults = Vec::new();
    for (estimate, traffic) in cases.take(setting("INFERPLAN_FUZZ_CASES").unwrap_or(12) as usize) {
        let deployment = &estimate.deployment;
        let (mut inputs, files) = (Inputs::default(), launch::files(&estimate).unwrap());
        for file in &files {
            inputs.insert(file.path.clone(), file.text.clone().into_bytes());
        }
        // A script says how many workers it starts behind which router, and a command does not.
        let keys = format!("{traffic} engine_version={}", deployment.version());
        let (workers, router) = (deployment.pool.workers, deployment.router);
        let mut counted = format!("{keys} workers={workers} router={router}");
        if let Some(prefill) = &deployment.prefill {
            counted += &format!(" prefill_workers={}", prefill.workers);
        }
        let commands = launch::pool_commands(&estimate).concat();
        for (text, keys) in [(&commands, &counted), (&files[0].text, &keys)] {
            let found = match try_read(text, keys, &inputs) {
                Ok(reading) => differences(&estimate, &reading),
                Err(error) => vec![error.to_string()],
            };
            if !found.is_empty() {
                let command = commands.replace("\\\n ", "");
                faults.push(format!("{found:?} with {keys}, of\n{command}"));
                break;
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
