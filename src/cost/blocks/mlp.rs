//! The operators of a dense MLP.

use super::Operator;
use crate::cost::lower::{GATHERED, Lowering, TOKENS};
use crate::model::Matrix;

impl Lowering<'_> {
    pub(super) fn dense_spans_ranks(&self) -> bool {
        self.worker.dense_tp() > self.worker.layout.tp
    }

    pub(super) fn mlp(&mut self, matrices: &[Matrix]) {
        let spans_ranks = self.dense_spans_ranks();
        for &matrix in matrices {
            self.gemm(
                Operator::Mlp,
                if spans_ranks { GATHERED } else { TOKENS },
                matrix,
            );
        }
        match spans_ranks {
            true => self.gather_and_scatter(self.hidden),
            false => self.all_reduce(self.hidden),
        }
    }
}
