//! Collectives within one link domain, by the 2-byte elements of the whole buffer.

use super::*;

impl Kernel {
    /// The operator is one of this file's.
    pub fn collective(operator: Operator, gpus: u32) -> Self {
        Self::new(Kind::of(operator), &[gpus])
    }
}

/// The engine's own kernel, replayed from a graph.
pub const ENGINE_ALL_REDUCE: KernelSpec = KernelSpec {
    pack_code: 11,
    in_words: "all-reduce",
    borrowing: Borrowing {
        provider: Provider::Engine,
        ..ALL_REDUCE.borrowing
    },
    ..ALL_REDUCE
};

pub const ALL_REDUCE: KernelSpec = KernelSpec {
    pack_code: 12,
    in_words: "NCCL",
    axes: Axes::new(1, &[]),
    columns: Columns::new(&["all_reduce"], |source| {
        let nccl = source.given(Field::NcclDtype);
        source.only(nccl.map_or(Operator::EngineAllReduce, |_| Operator::AllReduce))?;
        read(source)
    }),
    // A switch can reduce in flight, so even an all-reduce may send each byte only once.
    roofline: |roofline, size| {
        let gpus = roofline.shape[0];
        Bytes(size.count * BF16 * (gpus - 1.0).max(1.0) / gpus) / roofline.gpu.link.bandwidth
    },
    borrowing: Borrowing {
        communicates: true,
        ..Borrowing::of(Provider::Nccl)
    },
};

pub const ALL_GATHER: KernelSpec = KernelSpec {
    pack_code: 13,
    columns: Columns::new(&["all_gather"], read),
    ..ALL_REDUCE
};

pub const REDUCE_SCATTER: KernelSpec = KernelSpec {
    pack_code: 14,
    columns: Columns::new(&["reduce_scatter"], read),
    ..ALL_REDUCE
};

fn read(source: &Source) -> Read<Layout> {
    source.layout(source.kind(), &[Field::NumGpus], Field::MessageSize)
}
