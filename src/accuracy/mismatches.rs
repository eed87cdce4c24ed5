//! Where a run's own file disagrees with what it is predicted as.

use super::bench::{ACCEPT_LENGTH, CACHEABLE, SERVED_GPUS, SERVED_MODEL};
use super::runs::Run;
use crate::deployment::Deployment;
use crate::model::catalogue;
use crate::precision::Weights;
use crate::serving::Traffic;

/// A run that starts and ends amid conversations has somewhat shorter prompts than the steady state.
const OTHER_TRAFFIC: f64 = 1.5;

impl Run {
    pub(super) fn mismatches_with(
        &self,
        deployment: &Deployment,
        traffic: &Traffic,
    ) -> impl Iterator<Item = String> {
        let other_count = |column: &str, predicted: u32| {
            let given = self
                .number(column)
                .filter(|given| *given != f64::from(predicted))?;
            Some(format!(
                "its `{column}` is {given}, but the layout given makes that {predicted}"
            ))
        };
        let speculated = self
            .number(ACCEPT_LENGTH)
            .is_some_and(|tokens| tokens > 1.0);
        let drafts = (speculated && deployment.draft_tokens == 0)
            .then(|| "the server speculated; give `draft_tokens` and `accept_rate`".to_owned());
        let cacheable = self
            .number(CACHEABLE)
            .filter(|tokens| *tokens >= 1.0 && !traffic.shares_prefixes());
        let prefixes = cacheable.map(|tokens| {
            format!(
                "{tokens} tokens of a prompt could be cached; give `shared_prefix_tokens` if the \
                 prefix cache was on"
            )
        });
        let lengths = self.mean_lengths.zip(Some(traffic.mean_input()));
        let is_replay = traffic.conversations.is_some() || traffic.mix().is_some();
        let other_traffic = lengths.filter(|&([sent, _], planned)| {
            is_replay && (sent / planned).max(planned / sent) > OTHER_TRAFFIC
        });
        let other_traffic = other_traffic.map(|([sent, _], planned)| {
            format!("its mean prompt had {sent:.0} tokens, but that of the traffic given has {planned:.0}")
        });
        let found = [
            other_traffic,
            self.other_checkpoint(deployment),
            other_count("gpus", deployment.gpus()),
            other_count(SERVED_GPUS, deployment.pool.layout.stage_gpus()),
            drafts,
            prefixes,
        ];
        self.warnings
            .iter()
            .cloned()
            .chain(found.into_iter().flatten())
    }

    fn other_checkpoint(&self, deployment: &Deployment) -> Option<String> {
        let served = catalogue::find(self.text(SERVED_MODEL)?).ok()??;
        if !served.has_shape_of(&deployment.model) {
            return Some(format!("the file says that {} was served", served.name));
        }
        // An engine may quantise a BF16 checkpoint as it loads.
        let weights = served.checkpoints.first()?.weights;
        (weights != deployment.weights && weights != Weights::Bf16).then(|| {
            format!(
                "the file says that {weights} weights were served, not {}",
                deployment.weights
            )
        })
    }
}
