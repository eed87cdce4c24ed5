//! Every worker that a question leaves open, checked and compiled once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use super::candidate::{Candidate, Counts, Family};
pub use super::configs::WorkerConfig;
use super::configs::{or, token_budgets, worker, worker_configs};
use super::refusals::Refusals;
use super::routed;
use crate::deployment::{Deployment, Pool, Role, Serving, Violation, Worker};
use crate::error::{Error, Result};
use crate::hardware::Gpu;
use crate::predict::{Handover, Predictor};
use crate::resolve::Question;
use crate::scenario::Scenario;
use crate::serving::{FrontEnd, Router, Saturation};

const UNBACKED: &str = "too few measured runs back the layout";
const DRAFT_TOKENS: &[u32] = &[0, 1, 2, 3, 4, 5];

pub struct Space {
    pub variants: Vec<Variant>,
    pub refusals: Refusals,
    /// Set when requests are longer than the model's context, which leaves no variant.
    pub too_long: Option<Violation>,
}

/// The choices that a prefill worker and its decode worker must share.
pub struct Variant {
    pub template: Deployment,
    pub front_end: FrontEnd,
    /// That of the prefill workers, if it is not the template's.
    pub other_gpu: Option<Arc<Gpu>>,
    /// Of the workers that decode, and of those that prefill: the price in USD for a GPU-hour, and
    /// their type's own part of `gpus`.
    pub prices: [Option<f64>; 2],
    own_budgets: [Option<u32>; 2],
    pub configs: Vec<WorkerConfig>,
    site: (usize, usize),
    /// By a candidate's place, its counts, its router, its offload and the length of its runs.
    saturations: Mutex<BTreeMap<SaturationKey, Arc<Saturation>>>,
}

type SaturationKey = ([usize; 3], Counts, Router, [u64; 2]);

/// The layouts that a space takes.
#[derive(Clone, Copy)]
enum Scope<'a> {
    /// Those that are backed or pinned.
    Backed,
    All,
    /// All but backed ones that serve alone. The workers of this narrower space are used again.
    Beyond(&'a Space),
}

impl Space {
    /// Unbacked layouts are left out unless they are pinned, explored, or the only ones that fit.
    /// Pins that leave no legal deployment are bad input.
    pub fn new(question: &Question, budget: u32) -> Result<Self> {
        let scope = match question.scenario.explore {
            true => Scope::All,
            false => Scope::Backed,
        };
        let mut space = Self::build(question, budget, scope)?;
        if space.omits_layouts() && space.candidates(budget) == 0 {
            space = Self::build(question, budget, Scope::All)?;
        }
        if routed::is_routed(question) {
            routed::check_pins(question, &space, budget)?;
        }
        Ok(space)
    }

    /// Whether `explore` would add to it.
    pub fn omits_layouts(&self) -> bool {
        self.refusals.by_rule.contains_key(UNBACKED)
    }

    /// The workers of every deployment that has an unbacked layout, for the same question with `explore`.
    pub fn unbacked(&self, question: &Question, budget: u32) -> Result<Self> {
        Self::build(question, budget, Scope::Beyond(self))
    }

    fn build(question: &Question, budget: u32, scope: Scope) -> Result<Self> {
        let scenario = &question.scenario;
        let servings = or(&scenario.serving, Serving::ALL);
        check_pins_fit(scenario, servings, budget)?;
        let templates = templates(question);
        let too_long = templates
            .first()
            .and_then(|(_, template, _)| template.check_context(&question.traffic).err());
        let mut space = Self {
            variants: Vec::new(),
            refusals: Refusals::default(),
            too_long,
        };
        if space.too_long.is_some() {
            return Ok(space);
        }
        let built =
            templates
                .into_par_iter()
                .enumerate()
                .map(|(place, (site, template, other_gpu))| {
                    let gpus = [
                        &template.pool.gpu,
                        other_gpu.as_ref().unwrap_or(&template.pool.gpu),
                    ];
                    let mut variant = Variant {
                        front_end: question.predictor.front_end(&template),
                        prices: gpus.map(|gpu| question.price(gpu).map(|price| price.0)),
                        own_budgets: gpus.map(|gpu| question.own_budget(gpu)),
                        other_gpu,
                        configs: Vec::new(),
                        template,
                        site,
                        saturations: Mutex::default(),
                    };
                    let mut refusals = Refusals::default();
                    let is_mixed = variant.other_gpu.is_some();
                    let servings = if is_mixed {
                        &[Serving::Disaggregated]
                    } else {
                        servings
                    };
                    for &role in servings.iter().flat_map(|&serving| roles(serving)) {
                        variant.add_configs(
                            question,
                            role,
                            budget,
                            (scope, place),
                            &mut refusals,
                        )?;
                    }
                    variant.configs.shrink_to_fit();
                    Ok((variant, refusals))
                });
        for result in built.collect::<Vec<Result<_>>>() {
            let (variant, refusals) = result?;
            space.variants.push(variant);
            space.refusals.absorb(refusals);
        }
        if matches!(scope, Scope::Beyond(_)) {
            return Ok(space);
        }
        let barred = |&serving: &Serving| {
            roles(serving)
                .iter()
                .find_map(|&role| space.refusals.rules_out(role))
        };
        match servings.iter().find_map(barred) {
            Some(violation)
                if space.refusals.none_is_legal()
                    || servings.iter().all(|serving| barred(serving).is_some()) =>
            {
                Err(refused_by_all(question, violation))
            }
            _ => space.check_some_are_supported(question).map(|()| space),
        }
    }

    /// Workers that are each legal may still be refused in every pairing, or under this traffic.
    fn check_some_are_supported(&self, question: &Question) -> Result<()> {
        let mut first = None;
        for variant in &self.variants {
            let of = |role| {
                variant
                    .configs
                    .iter()
                    .filter(move |config| config.role == role)
            };
            let pairs = of(Role::Decode)
                .flat_map(|decode| of(Role::Prefill).map(move |prefill| (decode, Some(prefill))));
            for (decode, prefill) in of(Role::Aggregated).map(|alone| (alone, None)).chain(pairs) {
                match question.check_support(&variant.deployment(
                    decode,
                    prefill,
                    Counts::new(1, 1),
                )) {
                    Ok(()) => return Ok(()),
                    Err(violation) => first.get_or_insert(violation),
                };
            }
        }
        first.map_or(Ok(()), |violation| Err(Error::input(violation.detail)))
    }

    /// Single workers, and pairs of a prefill and a decode worker, that are legal and fit.
    pub fn candidates(&self, budget: u32) -> u64 {
        let count = |variant: &Variant| -> usize {
            let of = |role| {
                variant
                    .configs
                    .iter()
                    .filter(move |config| config.role == role)
                    .map(|config| config.layout.gpus())
            };
            let prefills: Vec<u32> = of(Role::Prefill).collect();
            let partners = |gpus: u32| prefills.partition_point(|prefill| prefill + gpus <= budget);
            of(Role::Aggregated).count() + of(Role::Decode).map(partners).sum::<usize>()
        };
        self.variants
            .iter()
            .map(|variant| count(variant) as u64)
            .sum()
    }
}

fn roles(serving: Serving) -> &'static [Role] {
    match serving {
        Serving::Aggregated => &[Role::Aggregated],
        Serving::Disaggregated => &[Role::Decode, Role::Prefill],
    }
}

fn check_pins_fit(scenario: &Scenario, servings: &[Serving], budget: u32) -> Result<()> {
    let [decode, prefill] =
        [Role::Decode, Role::Prefill].map(|role| scenario.pins(role).gpus(u32::min));
    let needed = if servings.contains(&Serving::Aggregated) {
        decode
    } else {
        decode + prefill
    };
    if needed > f64::from(budget) && decode * prefill > 1.0 {
        return Err(Error::input(format!(
            "the pinned layout needs {needed} GPUs (tp x dp x pp for each worker), but `gpus` is {budget}"
        )));
    }
    Ok(())
}

/// A variant's site, its template and any other type of GPU that prefills.
type Template = ((usize, usize), Deployment, Option<Arc<Gpu>>);

fn templates(question: &Question) -> Vec<Template> {
    let (scenario, model) = (&question.scenario, &question.model);
    let speculates = question.traffic.accept_rate.is_some() && !model.draft.is_empty();
    let drafts = or(
        &scenario.draft_tokens,
        if speculates { DRAFT_TOKENS } else { &[0] },
    );
    let mut all = Vec::new();
    let pairs = question.gpus.iter().flat_map(|gpu| {
        let prefill = question.prefill_gpus_for(gpu).into_iter();
        prefill.map(move |other| (gpu, Some(other).filter(|other| *other != gpu)))
    });
    for (gpu_place, (gpu, other_gpu)) in pairs.enumerate() {
        for (engine_place, engine) in question.engines.iter().enumerate() {
            let plain = question.plain_deployment(gpu.clone(), engine.clone());
            let on_other = |own: &Deployment| {
                other_gpu.map(|gpu| Deployment {
                    pool: Pool::new(gpu.clone()),
                    ..own.clone()
                })
            };
            // With no type on offer, the checkpoint's own is tried, to name the rule that it breaks.
            for &weights in or(
                &scenario.weights,
                or(
                    &on_both(&plain, on_other(&plain), Deployment::weights_on_offer),
                    &[plain.weights],
                ),
            ) {
                let typed = Deployment {
                    weights,
                    ..plain.clone()
                };
                for &kv in or(
                    &scenario.kv,
                    or(
                        &on_both(&typed, on_other(&typed), Deployment::kv_on_offer),
                        &[typed.kv],
                    ),
                ) {
                    let template = |&draft_tokens| {
                        (
                            (gpu_place, engine_place),
                            Deployment {
                                kv,
                                draft_tokens,
                                ..typed.clone()
                            },
                            other_gpu.cloned(),
                        )
                    };
                    all.extend(drafts.iter().map(template));
                }
            }
        }
    }
    all
}

/// Both pools load one checkpoint, and share one type of cache.
fn on_both<T: PartialEq>(
    own: &Deployment,
    other: Option<Deployment>,
    offered: fn(&Deployment) -> Vec<T>,
) -> Vec<T> {
    let mut types = offered(own);
    if let Some(others) = other.as_ref().map(offered) {
        types.retain(|one| others.contains(one));
    }
    types
}

/// The most GPUs for a deployment, for its workers that decode, and for those that only prefill.
#[derive(Clone, Copy)]
pub struct Room {
    pub all: u32,
    pub decode: u32,
    pub prefill: u32,
}

impl Variant {
    /// Where there may be `budget` GPUs over all types.
    #[inline]
    pub fn room(&self, scenario: &Scenario, budget: u32) -> Room {
        let [decode, prefill] = self
            .own_budgets
            .map(|own| own.map_or(budget, |own| scenario.part_of(budget, own)));
        let all = if self.other_gpu.is_some() {
            budget.min(decode + prefill)
        } else {
            decode
        };
        Room {
            all,
            decode,
            prefill,
        }
    }

    pub fn family(&self, config: &WorkerConfig, backed_prefill: bool) -> Family {
        let serving = if config.role == Role::Aggregated {
            Serving::Aggregated
        } else {
            Serving::Disaggregated
        };
        Family {
            site: self.site,
            serving,
            layout: config.layout,
            weights: self.template.weights,
            backed: config.backed && backed_prefill,
        }
    }

    pub fn worker<'a>(&'a self, config: &'a WorkerConfig) -> Worker<'a> {
        worker(&self.template, config.role, &config.pool)
    }

    pub fn handover(
        &self,
        predictor: &Predictor,
        prefill: &WorkerConfig,
        decode: &WorkerConfig,
    ) -> Handover {
        let [prefill, decode] = [prefill, decode].map(|config| self.worker(config));
        predictor.handover(prefill, decode)
    }

    /// Where the simulations of one deployment keep its capacity, which no load or seed changes.
    pub fn saturation(&self, candidate: &Candidate, counts: Counts, share: f64) -> Arc<Saturation> {
        let mut all = self
            .saturations
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let bits = [candidate.offload.0, share].map(f64::to_bits);
        all.entry((candidate.place, counts, candidate.router, bits))
            .or_default()
            .clone()
    }

    /// Fewest GPUs first.
    fn add_configs(
        &mut self,
        question: &Question,
        role: Role,
        budget: u32,
        (scope, place): (Scope, usize),
        refusals: &mut Refusals,
    ) -> Result<()> {
        let scenario = &question.scenario;
        // A scenario's settings are those of the pool that decodes, but for the token budget.
        let mut base = match role {
            Role::Prefill => question.prefill_pool(
                self.other_gpu
                    .as_ref()
                    .unwrap_or(&self.template.pool.gpu)
                    .clone(),
            ),
            Role::Aggregated | Role::Decode => self.template.pool.clone(),
        };
        base.settings.max_batch_tokens = token_budgets(scenario, role).max().flatten();
        let room = self.room(scenario, budget);
        let of_type = if role == Role::Prefill {
            room.prefill
        } else {
            room.decode
        };
        let (own_budget, pins) = (
            of_type.min(room.all.saturating_sub(u32::from(role != Role::Aggregated))),
            scenario.pins(role),
        );
        let mut layouts = worker(&self.template, role, &base).layouts(own_budget, &pins);
        layouts.legal.retain(|layout| {
            let mut unbacked = layout.unbacked_kinds(&base.gpu);
            let is_wanted = match scope {
                Scope::Backed => unbacked.all(|kind| kind.is_pinned(&pins)),
                Scope::All => true,
                Scope::Beyond(_) => role != Role::Aggregated || unbacked.next().is_some(),
            };
            if !is_wanted {
                refusals.legal(role);
                *refusals.by_rule.entry(UNBACKED).or_default() += 1;
            }
            is_wanted
        });
        layouts
            .refused
            .into_iter()
            .for_each(|violation| refusals.illegal(role, violation));
        let known = match scope {
            Scope::Beyond(narrower) => &narrower.variants[place].configs[..],
            _ => &[],
        };
        let built = layouts.legal.par_iter().map(|&layout| {
            let is_alike = |config: &&WorkerConfig| (config.role, config.layout) == (role, layout);
            let again = Vec::from_iter(known.iter().filter(is_alike).cloned());
            if !again.is_empty() {
                return Ok((again, Refusals::default()));
            }
            worker_configs(question, &self.template, role, base.with_layout(layout))
        });
        for result in built.collect::<Vec<_>>() {
            let (configs, refused) = result?;
            self.configs.extend(configs);
            refusals.absorb(refused);
        }
        Ok(())
    }
}

/// The violation is only the first that was met, and may name just one of the engines.
fn refused_by_all(question: &Question, violation: &Violation) -> Error {
    let (engines, detail) = (&question.engines, &violation.detail);
    let names_one = engines.iter().any(|own| detail.starts_with(&*own.title));
    if engines.len() > 1 && names_one {
        return Error::input(format!(
            "each engine searched refuses this; give one `engine` to see its reason. For example, {detail}"
        ));
    }
    Error::input(detail)
}
