//! The types and worker layouts that a search tries.

use super::facts::WithOverride;
use super::settings::USUAL_NODE;
use super::{Deployment, Layout, Pins, Role, Violation, Worker};
use crate::engine::{Condition, WorkerFact};
use crate::precision::{KvType, Weights};

#[derive(Clone, Debug, Default)]
pub struct Layouts {
    /// Fewest GPUs first. They may not fit in memory.
    pub legal: Vec<Layout>,
    /// The rule that each other layout breaks, in the same order.
    pub refused: Vec<Violation>,
}

const TP: &[u32] = &[1, 2, 4, 8, 16];
const DP: &[u32] = &[1, 2, 4, 8, 16, 24, 32, 48, 64];
const PP: &[u32] = &[1, 2, 4, 8];
const WIDEST_STAGE: u32 = 64;

impl Deployment {
    /// The model's weight types that this engine and GPU have kernels for; failing any, those
    /// that run by a fallback.
    pub fn weights_on_offer(&self) -> Vec<Weights> {
        let mut trial = self.clone();
        let (mut native, mut fallback) = (Vec::new(), Vec::new());
        for checkpoint in &self.model.checkpoints {
            trial.weights = checkpoint.weights;
            trial.kv = trial.default_kv();
            let worker = trial.worker();
            let facts = WithOverride(worker, WorkerFact::Quant, checkpoint.main_quant().name());
            let has_kernels = Condition::any_holds(&self.engine.types.native, &facts);
            let is_native = match checkpoint.weights {
                // Even a generic kernel gains from FP8 cores.
                Weights::Fp8 => self.pool.gpu.fp8_flops.is_some(),
                Weights::Nvfp4 => has_kernels && self.pool.gpu.fp4_flops.is_some(),
                _ => has_kernels,
            };
            match worker.check_types() {
                Ok(()) if is_native => native.push(checkpoint.weights),
                Ok(()) => fallback.push(checkpoint.weights),
                Err(_) => {}
            }
        }
        if native.is_empty() { fallback } else { native }
    }

    /// The checkpoint's own, unless the model's kernels take only another type.
    pub fn default_kv(&self) -> KvType {
        let on_offer = self.kv_on_offer();
        match self.asks_for_fp8_cache() && on_offer.contains(&KvType::Fp8) {
            true => KvType::Fp8,
            false => on_offer.first().copied().unwrap_or(KvType::Bf16),
        }
    }

    fn asks_for_fp8_cache(&self) -> bool {
        (self.model.checkpoint(self.weights)).is_some_and(|own| own.fp8_cache)
    }

    pub fn kv_on_offer(&self) -> Vec<KvType> {
        let runs = |kv: &KvType| {
            let facts = WithOverride(self.worker(), WorkerFact::Kv, kv.name());
            Condition::any_holds(&self.engine.types.cache, &facts)
        };
        let is_forced = self.engine.types.checkpoint_picks_cache && self.asks_for_fp8_cache();
        match is_forced && runs(&KvType::Fp8) {
            true => vec![KvType::Fp8],
            false => KvType::ALL.iter().copied().filter(runs).collect(),
        }
    }
}

impl Worker<'_> {
    /// The layouts of at most `budget` GPUs that are worth trying for a worker like this one.
    pub fn layouts(self, budget: u32, pins: &Pins) -> Layouts {
        let mut pool = self.with_layout(Layout::ONE_GPU);
        let weights_in_gpus = Worker {
            pool: &pool,
            ..self
        }
        .shard()
        .total()
            / self.gpu.memory;
        let mut all = shapes(budget, pins, self.deployment.moe().is_some());
        all.retain(|&layout| self.is_worth_trying(layout, pins, weights_in_gpus));
        all.sort_unstable_by_key(|&layout| (layout.gpus(), layout));
        all.dedup();
        let mut layouts = Layouts::default();
        for layout in all {
            pool.layout = layout;
            match (Worker {
                pool: &pool,
                ..self
            })
            .check_legal()
            {
                Ok(()) => layouts.legal.push(layout),
                Err(violation) => layouts.refused.push(violation),
            }
        }
        layouts
    }

    /// Every layout of up to eight GPUs is tried. A larger one must gain from its size, by spreading
    /// whole experts over more GPUs or by making its weights fit. A pinned key is always tried.
    fn is_worth_trying(&self, layout: Layout, pins: &Pins, weights_in_gpus: f64) -> bool {
        let Layout { tp, dp, pp, ep } = layout;
        let (stage, gpus) = (layout.stage_gpus(), layout.gpus());
        let deployment = self.deployment;
        let node = USUAL_NODE.min(self.gpu.domain);
        let small = gpus <= USUAL_NODE;
        // The weights would fill more than half of a worker of half this size.
        let needs_memory = weights_in_gpus > f64::from(gpus) / 4.0;

        let wide_ep = dp > 1 && stage > USUAL_NODE;
        let tp_pays = tp <= USUAL_NODE || (dp == 1 && (needs_memory || tp <= self.gpu.domain));
        let odd_size_pays = self.role == Role::Decode && tp == 1 && stage <= self.gpu.domain;
        let dp_pays = (dp.is_power_of_two() || odd_size_pays) && stage <= WIDEST_STAGE;
        let may_pipeline = match self.role {
            Role::Aggregated => true,
            Role::Prefill => deployment.engine.parallelism.pipelines_prefill_workers,
            Role::Decode => false,
        };
        let fills_nodes = (node..=USUAL_NODE).contains(&stage) && (tp == 1 || dp == 1);
        let pp_pays = pp == 1 || (may_pipeline && (small || (needs_memory && fills_nodes)));
        let ep_pays = small || ep == stage || (ep == 1 && !wide_ep);

        let pinned = |values: &[u32]| !values.is_empty();
        let pinned_stage = pinned(pins.dp) || (pinned(pins.ep) && ep == stage);
        (tp_pays || pinned(pins.tp))
            && (dp == 1 || dp_pays || pinned_stage)
            && (pp_pays || pinned(pins.pp))
            && (ep_pays || pinned(pins.ep))
    }
}

/// Every combination of the pinned or usual values within the budget.
fn shapes(budget: u32, pins: &Pins, has_experts: bool) -> Vec<Layout> {
    fn or<'a>(pinned: &'a [u32], usual: &'a [u32]) -> impl Iterator<Item = u32> + 'a {
        let values = if pinned.is_empty() { usual } else { pinned };
        values.iter().copied().filter(|&value| value > 0)
    }
    let mut all = Vec::new();
    for tp in or(pins.tp, TP) {
        let usual_dp = if has_experts { DP } else { &[1] };
        let fills_pinned_ep = pins.ep.iter().map(|ep| (ep / tp).max(1));
        let fills_pinned_ep = fills_pinned_ep.filter(|_| has_experts && pins.dp.is_empty());
        for dp in or(pins.dp, usual_dp).chain(fills_pinned_ep) {
            for pp in or(pins.pp, PP) {
                let layout = Layout { tp, dp, pp, ep: 1 };
                if layout.gpus() > budget {
                    continue;
                }
                let stage = layout.stage_gpus();
                let mut usual_ep = vec![1];
                if has_experts {
                    usual_ep.extend([2, 4].into_iter().filter(|&ep| stage.is_multiple_of(ep)));
                    usual_ep.push(stage);
                }
                all.extend(or(pins.ep, &usual_ep).map(|ep| Layout { ep, ..layout }));
            }
        }
    }
    all
}
