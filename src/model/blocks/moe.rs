//! A mixture of experts, perhaps beside a shared expert.

use serde::{Deserialize, Serialize};

use super::mlp::{Mlp, yes};
use super::{BlockSpec, BlockTrait, BlockTraits, CacheSpec, Matrix, Part, Split};
use crate::error::{Error, Result};
use crate::model::check::{WIDTH, sizes};
use crate::precision::{KvType, StateType, words};

const EXPERTS: u32 = 65_536;
const TOP_K: u32 = 128;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Moe {
    pub experts: u32,
    pub top_k: u32,
    pub width: u32,
    /// Of all shared experts together; 0 for none.
    #[serde(default)]
    pub shared_width: u32,
    /// Tokens are projected down to this size for the routed experts, and their sum back up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latent_size: Option<u32>,
    /// As in an [`Mlp`], for routed and shared experts alike.
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    pub gated: bool,
    #[serde(default, skip_serializing_if = "ExpertRouting::is_default")]
    pub routing: ExpertRouting,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activation: Option<ExpertActivation>,
}

words! {
    /// A gated activation that only some expert kernels have.
    ExpertActivation, "activation" {
        /// SwiGLU of clamped inputs.
        ClampedSilu = "clamped_silu",
        /// The same with gpt-oss's scale and offset, on gates that are stored apart from the values.
        SwigluOai = "swiglu_oai",
        Situ = "situ",
        Gelu = "gelu",
        /// Step's, which clamps the gate after its SiLU.
        SwigluStep = "swiglu_step",
    }
}

words! {
    /// How the router picks experts. A kernel that has the router fused in supports only some.
    #[derive(Default)]
    ExpertRouting, "routing method" {
        /// Before or after the top-k.
        #[default]
        Softmax = "softmax",
        /// Sigmoid scores plus a bias, with the experts in one or more groups.
        GroupedSigmoid = "grouped_sigmoid",
        /// Sigmoid scores plus a bias, with no groups.
        SigmoidBias = "sigmoid_bias",
        /// The square root of a softplus, plus a bias.
        SqrtSoftplus = "sqrt_softplus",
    }
}

impl ExpertRouting {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl Moe {
    /// Gate, up and down; or only up and down.
    pub fn matrices_in_an_expert(&self) -> f64 {
        2.0 + f64::from(self.gated)
    }

    /// The values of a token that a routed expert takes and gives.
    pub fn expert_inputs(&self, hidden: u32) -> u32 {
        self.latent_size.unwrap_or(hidden)
    }

    /// Of one routed expert, whole.
    pub fn expert_weights(&self, hidden: u32) -> f64 {
        self.matrices_in_an_expert() * f64::from(self.expert_inputs(hidden)) * f64::from(self.width)
    }
}

impl BlockSpec for Moe {
    fn check(&self) -> Result<()> {
        sizes(&[
            ("experts", self.experts, EXPERTS),
            ("top_k", self.top_k, TOP_K),
            ("width", self.width, WIDTH),
            ("latent_size", self.latent_size.unwrap_or(1), WIDTH),
            ("shared_width", self.shared_width.max(1), WIDTH),
        ])?;
        if self.top_k > self.experts {
            return Err(Error::input(format!(
                "`top_k` ({}) is more than `experts` ({})",
                self.top_k, self.experts
            )));
        }
        Ok(())
    }

    fn traits(&self) -> BlockTraits {
        BlockTraits::of(BlockTrait::Experts)
            .with(BlockTrait::SharedExpert, self.shared_width > 0)
            .with(BlockTrait::LatentExperts, self.latent_size.is_some())
            .with(BlockTrait::UngatedExperts, !self.gated)
    }

    fn matrices(&self, hidden: u32, tp: u32) -> Vec<Matrix> {
        let mut all = vec![Matrix::new(Part::Router, self.experts, hidden)];
        // Whole on every rank.
        if let Some(latent) = self.latent_size {
            let projection =
                |outputs, inputs| Matrix::new(Part::LatentProjections, outputs, inputs);
            all.push(projection(latent, hidden).named(&["mlp.fc1_latent_proj"]));
            all.push(projection(hidden, latent).named(&["mlp.fc2_latent_proj"]));
        }
        let (width, gated) = (self.shared_width, self.gated);
        if width > 0 {
            let [up, down] = Mlp { width, gated }.up_and_down(Part::SharedExpert, hidden, tp);
            all.push(up.named(&["mlp.shared_expert.up_proj", "mlp.shared_experts.up_proj"]));
            all.push(down.named(&[
                "mlp.shared_expert.down_proj",
                "mlp.shared_experts.down_proj",
            ]));
        }
        all
    }

    fn heads(&self) -> Option<[u32; 3]> {
        None
    }

    fn splits(&self) -> Vec<Split> {
        vec![
            Split::Width(Part::Experts, self.width),
            Split::Width(Part::SharedExpert, self.shared_width),
        ]
    }

    fn cache(&self, _: u32, _: KvType, _: StateType) -> Option<CacheSpec> {
        None
    }

    fn routed_experts(&self) -> Option<&Moe> {
        Some(self)
    }
}
