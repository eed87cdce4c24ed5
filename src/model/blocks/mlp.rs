//! A dense feed-forward network.

use serde::{Deserialize, Serialize};

use super::{BlockSpec, BlockTraits, CacheSpec, Matrix, Part, Split};
use crate::error::Result;
use crate::model::check::{WIDTH, sizes};
use crate::precision::{KvType, StateType};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mlp {
    pub width: u32,
    /// A gate projection stands beside the up projection, as in SwiGLU.
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    pub gated: bool,
}

pub(super) fn yes() -> bool {
    true
}

impl Mlp {
    /// The up projection, fused with its gate, and the down projection.
    pub(super) fn up_and_down(&self, part: Part, hidden: u32, tp: u32) -> [Matrix; 2] {
        let slice = self.width.div_ceil(tp);
        let up = slice * (1 + u32::from(self.gated));
        [
            Matrix::new(part, up, hidden),
            Matrix::new(part, hidden, slice),
        ]
    }
}

impl BlockSpec for Mlp {
    fn check(&self) -> Result<()> {
        sizes(&[("width", self.width, WIDTH)])
    }

    fn traits(&self) -> BlockTraits {
        BlockTraits::default()
    }

    fn matrices(&self, hidden: u32, tp: u32) -> Vec<Matrix> {
        let [up, down] = self.up_and_down(Part::Mlp, hidden, tp);
        vec![up.named(&["mlp.up_proj"]), down.named(&["mlp.down_proj"])]
    }

    fn heads(&self) -> Option<[u32; 3]> {
        None
    }

    fn splits(&self) -> Vec<Split> {
        vec![Split::Width(Part::Mlp, self.width)]
    }

    fn cache(&self, _: u32, _: KvType, _: StateType) -> Option<CacheSpec> {
        None
    }
}
