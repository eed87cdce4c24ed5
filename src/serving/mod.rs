//! Traffic, the steady-state solver and the scheduler simulation. Sees only a step cost and a policy.

mod cache;
mod classes;
mod conditions;
mod conversations;
mod images;
mod outcome;
mod prefix_tree;
mod reuse;
mod simulation;
mod steady;
mod step;
mod system;
#[cfg(test)]
mod tests;
mod trace;
mod traffic;

pub use crate::model::Endpoint;
pub use cache::{CacheRules, Offloading, OwnPool, Placement, Resuming, Saving};
pub use classes::Class;
pub use conditions::{Conditions, Targets};
pub use conversations::Conversations;
pub use images::{ImageSize, Images};
pub use outcome::{Outcome, Reuse, Spread, TypicalStep};
pub use reuse::{ReuseSolver, solve};
pub use simulation::{
    Effort, Saturation, Tail, Turn, greatest_common_divisor, simulate, simulate_in_full,
    simulate_with,
};
pub use steady::{Decoder, Means, Prefiller, Solver};
pub use step::{Batch, Ranks, StepCost};
pub use system::{FrontEnd, Order, Policy, Routing, Station, System, Transfer, WhenFull};
pub use trace::{TimeUnit, Trace, TraceSource, check_class_name, format_names as trace_formats};
pub use traffic::{Load, Traffic};

use crate::precision::words;

words! {
    Method, "method" {
        Steady = "steady",
        Simulate = "simulate",
    }
}

words! {
    /// How requests are dealt to workers.
    Router, "router" {
        RoundRobin = "round_robin" | "round-robin",
        LeastLoaded = "least_loaded" | "least-loaded",
        Sticky = "sticky",
        CacheAware = "cache_aware" | "cache-aware",
    }
}

impl Router {
    /// Whether it sends a request where its prefix is.
    pub fn has_affinity(self) -> bool {
        matches!(self, Self::Sticky | Self::CacheAware)
    }
}
