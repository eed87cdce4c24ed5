//! Takes out of a module's times what one of its steps cost only under the benchmark. Dummy
//! weights give an indexer equal scores, on which top-k is far slower than on real ones.

use rustc_hash::FxHashMap;

use super::clean::Sample;
use super::layout::Role;
use crate::tables::kernel::{Kind, Shape};
use crate::tables::table::Label;

/// The step is the same at any type of weights and any number of heads, the first figure.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Module {
    gpu: String,
    engine: String,
    kind: Kind,
    hidden: u32,
}

/// The step alone, in seconds, by length and count: as timed, and as served.
type Steps = FxHashMap<(u32, u32), [Option<f32>; 2]>;

#[derive(Default)]
pub struct Excess(FxHashMap<Module, Steps>);

impl Module {
    pub fn of(label: &Label, shape: Shape) -> Self {
        Self {
            gpu: label.gpu.clone(),
            engine: label.engine.clone(),
            kind: Kind::of(label.kind.operator).in_phase(label.kind.phase),
            hidden: shape[1],
        }
    }
}

impl Excess {
    pub fn add(&mut self, module: &Module, role: Role, sample: Sample) {
        let steps = self.0.entry(module.clone()).or_default();
        let both = steps.entry((sample.length, sample.count)).or_default();
        both[usize::from(role == Role::AsServed)] = Some(sample.seconds);
    }

    pub fn subtract(&self, label: &Label, shape: Shape, samples: &mut [Sample]) {
        let Some(steps) = self.0.get(&Module::of(label, shape)) else {
            return;
        };
        for sample in samples {
            if let Some([Some(timed), Some(served)]) = steps.get(&(sample.length, sample.count)) {
                // The two were timed apart, so noise must not take the whole module away.
                sample.seconds -= (timed - served).clamp(0.0, 0.75 * sample.seconds);
            }
        }
    }
}
