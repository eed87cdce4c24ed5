//! Mixing the residual streams before and after one block (mHC), by tokens.

use super::*;

impl Kernel {
    pub fn hyper_connections(hidden: u32, streams: u32) -> Self {
        Self::new(Kind::of(Operator::HyperConnections), &[hidden, streams])
    }
}

pub const HYPER_CONNECTIONS: KernelSpec = KernelSpec {
    pack_code: 22,
    in_words: "hyper-connection",
    axes: Axes::new(2, &[]),
    columns: Columns::new(&["pre", "post"], |source| {
        let shape = [Field::HiddenSize, Field::HcMult];
        let mut layout = source.layout(source.kind(), &shape, Field::NumTokens)?;
        // A row covers both of a layer's blocks.
        layout.time.1 = layout.time.1 / f64::from(source.row.positive(Field::NumSites)?);
        if source.op_name == "post" {
            layout.role = Role::Extra;
        }
        Ok(layout)
    }),
    // Fused, the streams are read and written once, and so is the block's own vector.
    roofline: |roofline, size| {
        let [hidden, streams, ..] = roofline.shape;
        Bytes(size.count * hidden * 2.0 * (streams + 1.0) * BF16) / roofline.gpu.bandwidth
    },
    borrowing: Borrowing {
        features: Some(|[hidden, streams, ..], _| [hidden.ln(), streams.ln(), 0.0, 0.0, 0.0]),
        ..Borrowing::of(Provider::Library)
    },
};
