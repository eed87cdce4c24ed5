//! A matrix product, by tokens.

use super::*;

impl Kernel {
    pub fn gemm(outputs: u32, inputs: u32, quant: Quant) -> Self {
        let kind = Kind::of(Operator::Gemm).with_quant(quant);
        Self::new(kind, &[outputs, inputs])
    }
}

pub const GEMM: KernelSpec = KernelSpec {
    pack_code: 0,
    in_words: "GEMM",
    axes: Axes::new(2, &[]),
    columns: Columns::new(&["gemm"], |source| {
        let kind = source.weighted(Field::GemmDtype)?;
        source.layout(kind, &[Field::N, Field::K], Field::M)
    }),
    roofline: |roofline, size| {
        let [outputs, inputs, ..] = roofline.shape;
        roofline.product(size.count, outputs * inputs, outputs + inputs)
    },
    borrowing: Borrowing {
        features: None,
        ..Borrowing::of(Provider::Library)
    },
};
