//! The time of a vision encoder, which runs in the steps that prefill its images' tokens.

use super::accumulator::Accumulator;
use super::blocks::Operator;
use super::curve::{Curve, Curves};
use super::grid::Point;
use super::lower::{TOKENS, site};
use super::op::{Driver, Op, RankSize, Resource, Work};
use crate::deployment::Worker;
use crate::error::Result;
use crate::model::{Matrix, VisionEncoder};
use crate::precision::Quant;
use crate::serving::Images;
use crate::tables::{self, Kernel, Tables};
use crate::units::{Bytes, Seconds};

/// Reads and writes of a patch's hidden state by a layer's norms, rotation and residual sums, and of
/// its MLP's inner values by the activation. No engine fuses these in a vision encoder.
const HIDDEN_PASSES: f64 = 16.0;
const INNER_PASSES: f64 = 2.0;
/// No graph holds an encoder. Assumed: about 20 eager PyTorch calls in a layer, at 12 us each.
const LAUNCH_PER_LAYER: Seconds = Seconds(0.25e-3);

/// Of one request's images, which are encoded together.
pub struct EncoderCost {
    by_patches: (Curve, Point<2>),
    by_tokens: Option<(Curve, Point<2>)>,
    attention: (Curve, Point<4>),
    elementwise: Seconds,
    /// The host's time to launch it, once for all the images of a step.
    launch: Seconds,
    /// The prompt tokens that a request has computed, which this cost is spread over.
    prompt_tokens: f64,
}

impl EncoderCost {
    pub fn compile(
        worker: Worker,
        (encoder, images): (&VisionEncoder, Images),
        prompt_tokens: f64,
        tables: &Tables,
        curves: &Curves,
    ) -> Result<Self> {
        let (ranks, layers) = (encoder.ranks(worker.layout.tp), encoder.layers);
        let op = |driver, repeat, work| Op {
            resource: match work {
                Work::Collective(..) => Resource::Link,
                _ => Resource::Compute,
            },
            work,
            driver,
            operator: Operator::Vision,
            repeat,
        };
        let gemm = |repeat| {
            move |matrix: Matrix| {
                let kernel = Kernel::gemm(matrix.outputs, matrix.inputs, Quant::Bf16);
                op(TOKENS, repeat, Work::Kernel(kernel))
            }
        };
        let sum = |ops: &[Op]| curves.sum(tables, site(worker), ops, |_| 1.0);
        let mut layer = Vec::from_iter(encoder.layer_matrices(ranks).into_iter().map(gemm(layers)));
        if ranks > 1 {
            let kernel = Kernel::collective(tables::Operator::EngineAllReduce, ranks);
            layer.push(op(
                TOKENS,
                2 * layers,
                Work::Collective(kernel, encoder.hidden),
            ));
        }
        let mergers = encoder.merger_matrices(worker.deployment.model.hidden, ranks);
        let mergers = (encoder.mergers > 0).then(|| sum(&mergers.map(gemm(encoder.mergers))));
        let core = Kernel::encoder_attention(encoder.heads / ranks, encoder.head_size);
        let core = op(
            Driver::Rank(RankSize::PrefillChunks),
            layers,
            Work::Kernel(core),
        );

        let (count, tokens) = (f64::from(images.count), f64::from(images.tokens));
        let patches = tokens * f64::from(encoder.patches_in_a_token());
        let values = HIDDEN_PASSES * f64::from(encoder.hidden)
            + INNER_PASSES * f64::from(encoder.mlp_width.div_ceil(ranks));
        let traffic = Bytes(2.0 * values) * (count * patches * f64::from(layers));
        Ok(Self {
            by_patches: (sum(&layer)?, Point::of_tokens(count * patches)),
            by_tokens: (mergers.transpose()?)
                .map(|curve| (curve, Point::of_tokens(count * tokens))),
            attention: (sum(&[core])?, Point::of_sequences(count, patches)),
            elementwise: traffic / worker.gpu.bandwidth,
            launch: LAUNCH_PER_LAYER * f64::from(layers),
            prompt_tokens,
        })
    }

    /// In a step that prefills so many tokens on its busiest rank.
    pub fn time<T: Accumulator>(&self, chunk_tokens: f64) -> T {
        let mergers = self.by_tokens.as_ref();
        let request = T::read(&self.by_patches.0, self.by_patches.1)
            + mergers.map_or_else(T::default, |(curve, point)| T::read(curve, *point))
            + T::read(&self.attention.0, self.attention.1)
            + T::modelled(Operator::Vision, self.elementwise);
        let requests = chunk_tokens / self.prompt_tokens;
        let time = request * requests;
        let waiting = (self.launch * requests.min(1.0) - time.total()).max(Seconds::ZERO);
        time + T::modelled(Operator::Vision, waiting)
    }

    pub fn notes(&self) -> impl Iterator<Item = &String> {
        self.by_patches.0.notes().chain(self.attention.0.notes())
    }
}
