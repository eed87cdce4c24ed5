//! The kinds of deployment whose errors differ in size.

use crate::deployment::Deployment;
use crate::precision::words;

words! {
    /// TP or attention DP is that of the workers that decode.
    DeploymentKind, "kind of deployment" {
        AggregatedTp = "aggregated TP",
        AggregatedDp = "aggregated DP",
        DisaggregatedTp = "disaggregated TP",
        DisaggregatedDp = "disaggregated DP",
        /// In any layout.
        Speculation = "speculation",
    }
}

impl DeploymentKind {
    pub fn of(deployment: &Deployment) -> Self {
        match (deployment.prefill.is_some(), deployment.pool.layout.dp > 1) {
            _ if deployment.draft_tokens > 0 => Self::Speculation,
            (false, false) => Self::AggregatedTp,
            (false, true) => Self::AggregatedDp,
            (true, false) => Self::DisaggregatedTp,
            (true, true) => Self::DisaggregatedDp,
        }
    }
}
