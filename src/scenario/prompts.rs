//! The keys that cannot stand beside images, or beside requests that generate nothing.

use super::{Scenario, missing, refuse_if};
use crate::error::{Error, Result};
use crate::serving::Endpoint;

impl Scenario {
    /// Whether requests ask for an embedding or a score.
    pub(crate) fn pools(&self) -> bool {
        self.endpoint.unwrap_or_default() != Endpoint::Completions
    }

    pub(crate) fn check_prompts(&self) -> Result<()> {
        refuse_if(
            self.image_size.is_some() && self.images.is_none(),
            "`image_size` needs `images`, the number of images in each request",
        )?;
        if self.images > Some(0) {
            self.image_size.ok_or_else(|| missing("image_size"))?;
            self.refuse_any(&["trace", "turns"], "`images`, which are planned only in requests that stand alone and have stated lengths")?;
            refuse_if(
                self.pools(),
                "`images` are planned only for the completions `endpoint`",
            )?;
        }
        if !self.pools() {
            return Ok(());
        }
        let why = "this `endpoint`, whose answers are one token long";
        refuse_if(
            self.output_tokens > Some(1),
            &format!("`output_tokens` above 1 cannot go with {why}"),
        )?;
        self.refuse_any(&["tpot", "accept_rate", "turns"], why)?;
        refuse_if(
            self.endpoint == Some(Endpoint::Rerank) && self.shared_prefix_tokens > Some(0),
            "`shared_prefix_tokens` cannot go with the rerank `endpoint`, whose benchmark sends no shared prefix",
        )?;
        self.refuse_any(&["trace"], "this `endpoint`: give `input_tokens`, or replay a trace of one-token answers as completions")
    }

    fn refuse_any(&self, keys: &[&str], other: &str) -> Result<()> {
        match keys.iter().find(|key| self.is_set(key)) {
            Some(key) => Err(Error::input(format!("`{key}` cannot go with {other}"))),
            None => Ok(()),
        }
    }
}
