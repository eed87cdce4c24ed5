//! Which kernels a search may try: the engine's default, and those measured for the worker's shapes.

use super::lower::{Lowering, PassKind, attention_backend, moe_backend, site};
use super::op::{Op, Work};
use crate::deployment::Worker;
use crate::error::Result;
use crate::tables::{Kernel, Tables};

/// `None` is the engine's default, and comes first.
pub struct KernelChoices {
    pub attention: Vec<Option<String>>,
    pub moe: Vec<Option<String>>,
}

pub fn kernel_choices(worker: Worker, tables: &Tables) -> Result<KernelChoices> {
    let ops = Lowering::lower(worker, tables, PassKind::Target)?;
    let measured_for_all = |ops: &[&[Op]], default: Option<String>| -> Result<_> {
        let mut common: Option<Vec<String>> = None;
        for op in ops.concat() {
            let (Work::Kernel(kernel) | Work::StandIn(kernel)) = op.work else {
                continue;
            };
            if matches!(kernel, Kernel::Gdn { .. }) {
                continue;
            }
            let measured = tables.measured_backends(site(worker), &kernel)?;
            common
                .get_or_insert_with(|| measured.clone())
                .retain(|backend| measured.contains(backend));
        }
        let others = common
            .into_iter()
            .flatten()
            .map(Some)
            .filter(|backend| *backend != default);
        Ok(std::iter::once(None).chain(others).collect())
    };
    let attention = [
        &ops.decode_mixing[..],
        &ops.token_mixing,
        &ops.prefill_mixing,
    ];
    Ok(KernelChoices {
        attention: measured_for_all(&attention, Some(attention_backend(worker)))?,
        moe: measured_for_all(&[&ops.experts[0], &ops.experts[1]], moe_backend(worker))?,
    })
}
