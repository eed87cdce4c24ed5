//! Kinds of layout, and whether measured runs back them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::{Deployment, Layout, Pins};
use crate::hardware::Gpu;
use crate::precision::words;

words! {
    /// A layout may be of several kinds at once.
    LayoutKind, "kind of layout" {
        Tp = "tensor parallelism",
        Ep = "expert parallelism",
        DpWithEp = "attention DP with EP",
        DpWithoutEp = "attention DP without EP",
        EpAcrossNodes = "EP across nodes",
        TpAcrossNodes = "TP across nodes",
        EpWithExpertTp = "EP mixed with expert TP",
        Pipeline = "pipeline parallelism",
        TpWithDp = "TP mixed with attention DP",
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Census {
    fewest_runs: u32,
    runs: BTreeMap<LayoutKind, Runs>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Runs {
    shipped: u32,
    outside: u32,
}

static CENSUS: LazyLock<Census> = LazyLock::new(|| {
    toml::from_str(include_str!("../../data/layouts.toml")).expect("a test reads this file")
});

impl LayoutKind {
    pub fn measured_runs(self) -> u32 {
        let runs = CENSUS.runs.get(&self);
        runs.map_or(0, |runs| runs.shipped + runs.outside)
    }

    fn describes(self, layout: Layout, gpu: &Gpu) -> bool {
        let Layout { tp, dp, pp, ep } = layout;
        match self {
            Self::Tp => tp > 1,
            Self::Ep => ep > 1,
            Self::DpWithEp => dp > 1 && ep > 1,
            Self::DpWithoutEp => dp > 1 && ep == 1,
            Self::EpAcrossNodes => ep > gpu.gpus_per_node,
            Self::TpAcrossNodes => tp > gpu.gpus_per_node,
            Self::EpWithExpertTp => ep > 1 && layout.expert_tp() > 1,
            Self::Pipeline => pp > 1,
            Self::TpWithDp => tp > 1 && dp > 1,
        }
    }

    /// Whether the user gave the keys that make a layout this kind.
    pub fn is_pinned(self, pins: &Pins) -> bool {
        let [tp, dp, pp, ep] =
            [pins.tp, pins.dp, pins.pp, pins.ep].map(|values| !values.is_empty());
        match self {
            Self::Tp | Self::TpAcrossNodes => tp,
            Self::Ep | Self::EpAcrossNodes | Self::EpWithExpertTp => ep,
            Self::DpWithEp | Self::DpWithoutEp => dp,
            Self::Pipeline => pp,
            // EP spans TP x DP, so any two of them set the third.
            Self::TpWithDp => (tp && dp) || (ep && (tp || dp)),
        }
    }
}

impl Layout {
    pub fn unbacked_kinds(self, gpu: &Gpu) -> impl Iterator<Item = LayoutKind> {
        LayoutKind::ALL.iter().copied().filter(move |kind| {
            kind.describes(self, gpu) && kind.measured_runs() < CENSUS.fewest_runs
        })
    }
}

impl Deployment {
    /// Those of either pool, each once.
    pub fn unbacked_kinds(&self) -> Vec<LayoutKind> {
        let pools = self.prefill.iter().chain([&self.pool]);
        let mut kinds =
            Vec::from_iter(pools.flat_map(|pool| pool.layout.unbacked_kinds(&pool.gpu)));
        kinds.sort_unstable();
        kinds.dedup();
        kinds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_counts_are_those_of_the_shipped_runs() {
        let mut file = csv::Reader::from_reader(&include_bytes!("../../data/runs.csv")[..]);
        let runs = file.deserialize().map(|run| {
            let (Run { gpu, tp, dp, ep }, pp) = (run.unwrap(), 1);
            (Layout { tp, dp, pp, ep }, gpu)
        });
        let runs = Vec::from_iter(runs.map(|(layout, gpu)| (layout, Gpu::load(&gpu).unwrap())));
        for kind in LayoutKind::ALL {
            let found = runs
                .iter()
                .filter(|(layout, gpu)| kind.describes(*layout, gpu));
            assert_eq!(found.count() as u32, CENSUS.runs[kind].shipped, "{kind}");
        }

        #[derive(Deserialize)]
        struct Run {
            gpu: String,
            tp: u32,
            dp: u32,
            ep: u32,
        }
    }

    #[test]
    fn pipelines_and_mixed_layouts_are_unbacked() {
        use LayoutKind::{EpWithExpertTp, Pipeline, TpWithDp};
        let gpu = Gpu::load("h200").unwrap();
        for ([tp, dp, pp, ep], unbacked) in [
            ([16, 1, 1, 1], &[][..]),
            ([8, 1, 1, 8], &[]),
            ([1, 8, 1, 1], &[]),
            ([1, 32, 1, 32], &[]),
            ([1, 1, 2, 1], &[Pipeline]),
            ([8, 1, 1, 2], &[EpWithExpertTp]),
            ([2, 4, 1, 8], &[TpWithDp]),
        ] {
            let layout = Layout { tp, dp, pp, ep };
            assert_eq!(Vec::from_iter(layout.unbacked_kinds(&gpu)), unbacked);
        }
    }
}
