//! What kinds of deployment and traffic measured runs cover.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::measured::Ranges;
use crate::deployment::Deployment;
use crate::hardware::Gpu;
use crate::model::BlockTrait;
use crate::precision::{Weights, words};
use crate::serving::{Endpoint, Load, Traffic};

/// Past this, a prompt is long: twice the longest that the shipped runs have.
const LONG_PROMPT: u32 = 16_384;
pub(super) const WIDE_DP: u32 = 4;

words! {
    /// Something about a deployment or its traffic that brings errors of its own.
    Feature, "feature" {
        /// Attention in every layer. Engines run hybrid models differently.
        Attention = "plain attention",
        Mla = "MLA",
        SparseMla = "sparse MLA",
        SharedIndex = "an indexer shared between layers",
        PooledIndex = "an indexer of pooled tokens",
        Compressed = "compressed attention",
        BlockSparse = "block-sparse attention",
        Gdn = "gated delta net",
        Kda = "Kimi delta attention",
        Mamba = "Mamba-2",
        LatentExperts = "latent experts",
        UnusualHeads = "attention heads of unusual sizes",
        Chunked = "attention within chunks",
        Experts = "experts",
        ExpertParallel = "expert parallelism",
        AttentionDp = "attention DP",
        WideAttentionDp = "attention DP of 4 or more",
        Pipeline = "pipeline parallelism",
        Nodes = "a worker that spans nodes",
        Disaggregation = "disaggregated serving",
        MixedGpus = "pools on different types of GPU",
        Speculation = "speculation",
        OpenArrivals = "open arrivals",
        SharedPrefixes = "shared prefixes",
        ManyPrefixes = "reuse of many prefixes",
        Offload = "host offload",
        LongPrompts = "prompts above 16,384 tokens",
        Images = "images",
        UnknownArchitecture = "an unknown architecture",
        Pooling = "embedding or reranking",
    }
}

impl Feature {
    /// Each engine does these in its own way, so one engine's runs do not cover another's.
    fn is_by_engine(self) -> bool {
        self <= Self::WideAttentionDp
    }

    /// Of a hybrid model's kinds of attention, the one that is listed last.
    pub(super) fn of_attention(deployment: &Deployment) -> Option<Self> {
        let all = Self::of_deployment(deployment);
        all.filter(|feature| *feature < Self::Experts).max()
    }

    fn of_deployment(deployment: &Deployment) -> impl Iterator<Item = Self> {
        let traits = deployment.model.traits();
        let (latent, sparse) = (
            traits.has(BlockTrait::Latent),
            traits.has(BlockTrait::Sparse),
        );
        let layouts = deployment.workers().map(|worker| worker.layout);
        let dp = layouts.clone().map(|layout| layout.dp).max().unwrap_or(1);
        #[rustfmt::skip]
        let all = [
            (Self::Attention, !latent && !traits.has(BlockTrait::Recurrent)),
            (Self::Mla, latent && !sparse),
            (Self::SparseMla, sparse && !traits.has(BlockTrait::Compressed)),
            (Self::SharedIndex, traits.has(BlockTrait::SharedIndex)),
            (Self::PooledIndex, traits.has(BlockTrait::PooledIndex)),
            (Self::Compressed, traits.has(BlockTrait::Compressed)),
            (Self::BlockSparse, traits.has(BlockTrait::BlockSparse)),
            (Self::Gdn, traits.has(BlockTrait::Gdn)),
            (Self::Kda, traits.has(BlockTrait::Kda)),
            (Self::Mamba, traits.has(BlockTrait::Mamba)),
            (Self::LatentExperts, traits.has(BlockTrait::LatentExperts)),
            (Self::UnusualHeads, traits.has(BlockTrait::WideHeads) || traits.has(BlockTrait::NarrowValues)),
            (Self::Chunked, traits.has(BlockTrait::Chunked)),
            (Self::Experts, traits.has(BlockTrait::Experts)),
            (Self::ExpertParallel, layouts.clone().any(|layout| layout.ep > 1)),
            (Self::AttentionDp, (2..WIDE_DP).contains(&dp)),
            (Self::WideAttentionDp, dp >= WIDE_DP),
            (Self::Pipeline, layouts.clone().any(|layout| layout.pp > 1)),
            (Self::Nodes, deployment.workers().any(|worker| worker.layout.gpus() > worker.gpu.gpus_per_node)),
            (Self::Disaggregation, deployment.prefill.is_some()),
            (Self::UnknownArchitecture, deployment.model.like.is_some()),
            (Self::MixedGpus, deployment.other_prefill_gpu().is_some()),
            (Self::Speculation, deployment.draft_tokens > 0),
            (Self::Offload, deployment.offload.0 > 0.0),
        ];
        present(all)
    }

    fn of_traffic(traffic: &Traffic, load: Load) -> impl Iterator<Item = Self> {
        let has_many = traffic.has_many_prefixes();
        let prompt = traffic.input_tokens.max(traffic.mean_input() as u32);
        present([
            (Self::OpenArrivals, matches!(load, Load::Rate(_))),
            (Self::SharedPrefixes, traffic.shares_prefixes() && !has_many),
            (Self::ManyPrefixes, has_many),
            (Self::Images, traffic.images.is_some()),
            (Self::Pooling, traffic.endpoint != Endpoint::Completions),
            (Self::LongPrompts, prompt > LONG_PROMPT),
        ])
    }
}

fn present<const N: usize>(all: [(Feature, bool); N]) -> impl Iterator<Item = Feature> {
    all.into_iter()
        .filter_map(|(feature, is_there)| is_there.then_some(feature))
}

/// What a set of runs covers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Coverage {
    gpus: Vec<String>,
    weights: Vec<Weights>,
    features: Vec<Feature>,
    /// With the features that each does in its own way.
    engines: BTreeMap<String, Vec<Feature>>,
}

/// One thing about a deployment or its traffic that measured runs may or may not cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect<'a> {
    Gpu(&'a str),
    /// A GPU with no kernel tables of its own, or with speeds changed.
    UnmeasuredGpu(&'a str),
    Engine(&'a str),
    Weights(Weights),
    OnEngine(Feature, &'a str),
    Anywhere(Feature),
}

impl<'a> Aspect<'a> {
    fn of_deployment(deployment: &'a Deployment) -> impl Iterator<Item = Self> {
        let engine = deployment.engine.name.as_str();
        let of_gpu = |gpu: &'a Gpu| {
            let is_as_measured = Gpu::measured().is_ok_and(|all| all.contains(gpu.as_built()))
                && gpu.is_as_fast_as(gpu.as_built());
            if is_as_measured {
                Self::Gpu(&gpu.name)
            } else {
                Self::UnmeasuredGpu(&gpu.name)
            }
        };
        let gpu = of_gpu(&deployment.pool.gpu);
        let prefill_gpu = deployment.other_prefill_gpu().map(|gpu| of_gpu(gpu));
        let features = Feature::of_deployment(deployment).map(move |feature| {
            if feature.is_by_engine() {
                Self::OnEngine(feature, engine)
            } else {
                Self::Anywhere(feature)
            }
        });
        let named = [gpu, Self::Engine(engine), Self::Weights(deployment.weights)];
        named.into_iter().chain(prefill_gpu).chain(features)
    }

    pub fn all(
        deployment: &'a Deployment,
        traffic: &'a Traffic,
        load: Load,
    ) -> impl Iterator<Item = Self> {
        let of_traffic = Feature::of_traffic(traffic, load).map(Self::Anywhere);
        Self::of_deployment(deployment).chain(of_traffic)
    }
}

impl fmt::Display for Aspect<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Gpu(name) => write!(out, "the {name} GPU"),
            Self::UnmeasuredGpu(name) => write!(out, "a GPU known only by its data sheet ({name})"),
            Self::Engine(name) => write!(out, "the {name} engine"),
            Self::Weights(weights) => write!(out, "{weights} weights"),
            Self::OnEngine(feature, engine) => write!(out, "{feature} on {engine}"),
            Self::Anywhere(feature) => write!(out, "{feature}"),
        }
    }
}

impl Coverage {
    /// What at least `fewest_runs` runs have. `seen` holds each run's [`Aspect::all`].
    pub fn of<'a>(seen: impl Iterator<Item = Aspect<'a>>, fewest_runs: usize) -> Self {
        let mut coverage = Self::default();
        for (aspect, runs) in super::group::group_by(seen, |aspect| *aspect) {
            match aspect {
                _ if runs.len() < fewest_runs => {}
                Aspect::Gpu(name) => coverage.gpus.push(name.to_owned()),
                Aspect::UnmeasuredGpu(name) => coverage.gpus.push(format!("{name}{BY_SHEET}")),
                Aspect::Engine(name) => drop(coverage.engines.insert(name.to_owned(), Vec::new())),
                Aspect::Weights(weights) => coverage.weights.push(weights),
                Aspect::OnEngine(feature, engine) => {
                    let features = coverage.engines.entry(engine.to_owned()).or_default();
                    features.push(feature);
                }
                Aspect::Anywhere(feature) => coverage.features.push(feature),
            }
        }
        coverage
    }

    pub fn covers(&self, aspect: Aspect) -> bool {
        let mut gpus = self.gpus.iter();
        match aspect {
            Aspect::Gpu(name) => gpus.any(|gpu| gpu == name),
            Aspect::UnmeasuredGpu(name) => gpus.any(|gpu| gpu.strip_suffix(BY_SHEET) == Some(name)),
            Aspect::Engine(name) => self.engines.contains_key(name),
            Aspect::Weights(weights) => self.weights.contains(&weights),
            // An engine that is missing altogether is one gap, not one for each feature.
            Aspect::OnEngine(feature, engine) => self
                .engines
                .get(engine)
                .is_none_or(|features| features.contains(&feature)),
            Aspect::Anywhere(feature) => self.features.contains(&feature),
        }
    }
}

const BY_SHEET: &str = ", by data sheet";

/// Whether the fitted runs cover this kind of deployment. The worker count is ignored.
pub fn is_covered(deployment: &Deployment) -> bool {
    Aspect::of_deployment(deployment).all(|aspect| Ranges::built_in().coverage.covers(aspect))
}
