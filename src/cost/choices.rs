//! Which kernels a search may try: the engine's default, and those measured for the worker's shapes.

use super::blocks::Operator;
use super::lower::{PassKind, attention_backend, lower, moe_backend, site};
use super::op::{Driver, RankSize, Work};
use crate::deployment::Worker;
use crate::error::Result;
use crate::tables::Tables;

/// `None` is the engine's default, and comes first.
pub struct KernelChoices {
    pub attention: Vec<Option<String>>,
    pub moe: Vec<Option<String>>,
}

pub fn kernel_choices(worker: Worker, tables: &Tables) -> Result<KernelChoices> {
    let ops = lower(worker, tables, PassKind::Target)?;
    // Under all-to-all, published recipes and the measured runs keep to the default expert kernel.
    let keeps_default = |operator| operator == Operator::Experts && worker.all_to_all();
    let measured_for_all = |operator, default: Option<String>| -> Result<_> {
        let mut common: Option<Vec<String>> = None;
        for op in ops
            .iter()
            .filter(|op| op.operator == operator && !keeps_default(operator))
        {
            // No flag chooses the router's GEMM, or the products around an attention core.
            if let Work::Kernel(kernel) | Work::StandIn(kernel) | Work::Verifying(kernel, _) =
                &op.work
                && !matches!(
                    op.driver,
                    Driver::Rank(RankSize::Tokens | RankSize::DecodedTokens)
                )
            {
                let measured = tables.measured_backends(site(worker), kernel)?;
                let common = common.get_or_insert_with(|| measured.clone());
                common.retain(|backend| measured.contains(backend));
            }
        }
        let measured = common.into_iter().flatten().map(Some);
        let others = measured.filter(|backend| *backend != default);
        Ok(std::iter::once(None).chain(others).collect())
    };
    Ok(KernelChoices {
        attention: measured_for_all(Operator::Attention, Some(attention_backend(worker)))?,
        moe: measured_for_all(Operator::Experts, moe_backend(worker))?,
    })
}
