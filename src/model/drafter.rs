//! What drafts tokens for speculation: the model's own MTP layer, or an EAGLE3 drafter.

use serde::{Deserialize, Serialize};

use super::check::{VOCABULARY, check_id, sizes};
use super::{Matrix, Model, Part};
use crate::error::{Error, Result};

/// The layers of the model whose hidden states a drafter reads.
const TAPPED_LAYERS: u32 = 3;
/// For a drafter with no figure of its own: the median of the published ones in the catalogue.
const USUAL_ACCEPT_RATE: f64 = 0.7;

/// An EAGLE3 checkpoint, in BF16, that holds the model's draft blocks. It shares the embedding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Drafter {
    /// The Hub id or folder that launch commands load.
    pub id: String,
    /// Of its own output head. Without one it uses the model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vocabulary: Option<u32>,
    /// What the key `drafter` was given, unless the model's file names the drafter.
    #[serde(skip)]
    pub given_as: Option<String>,
}

/// How often the drafts of a model's own drafter are accepted, on the traffic that `source` names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TypicalAcceptance {
    pub rate: f64,
    pub source: String,
}

impl Model {
    pub fn typical_accept_rate(&self) -> f64 {
        let is_own = self
            .drafter
            .as_ref()
            .is_none_or(|drafter| drafter.given_as.is_none());
        let own = self.acceptance.as_ref().filter(|_| is_own);
        own.map_or(USUAL_ACCEPT_RATE, |own| own.rate)
    }

    /// Joins a token's embedding to its hidden state in each draft pass, on one of `tp` ranks.
    /// MTP projects the pair to one vector. EAGLE3 gives both to attention, whose input doubles.
    pub fn draft_input(&self, tp: u32) -> Matrix {
        let first = self.draft.first().filter(|_| self.drafter.is_some());
        match first.and_then(|block| block.matrices(self.hidden, tp).first().copied()) {
            Some(input) => Matrix::new(Part::AttentionInput, input.outputs, self.hidden),
            None => Matrix::new(Part::Head, self.hidden, 2 * self.hidden),
        }
    }

    /// Fuses the tapped hidden states for a drafter, once in each step. Whole on every rank.
    pub fn drafter_fusion(&self) -> Option<Matrix> {
        let fusion = Matrix::new(Part::Head, self.hidden, TAPPED_LAYERS * self.hidden);
        self.drafter.as_ref().map(|_| fusion)
    }

    pub fn drafter_vocabulary(&self) -> Option<u32> {
        self.drafter.as_ref()?.vocabulary
    }

    pub(super) fn check_drafter(&self) -> Result<()> {
        if let Some(acceptance) = &self.acceptance
            && (self.draft.is_empty() || !(0.0..=1.0).contains(&acceptance.rate))
        {
            return Err(Error::input(
                "`acceptance` needs a `draft`, and a `rate` from 0 to 1",
            ));
        }
        let Some(drafter) = &self.drafter else {
            return Ok(());
        };
        check_id(&drafter.id).map_err(|error| error.at("drafter.id"))?;
        let vocabulary = drafter.vocabulary.unwrap_or(1);
        sizes(&[("drafter.vocabulary", vocabulary, VOCABULARY)])?;
        let starts_with_attention = self.draft.first().and_then(|block| block.heads());
        let has_experts = self.draft.iter().any(|b| b.routed_experts().is_some());
        if starts_with_attention.is_none() || has_experts {
            return Err(Error::input(
                "`drafter` needs `draft` to list its blocks: attention first, and no experts",
            ));
        }
        Ok(())
    }
}
