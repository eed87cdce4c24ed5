//! What a vision encoder's work takes of a GPU's memory, and what to know about it.

use super::{Deployment, Role, Worker};
use crate::serving::{Endpoint, Traffic};
use crate::text::grouped;
use crate::units::Bytes;

impl Worker<'_> {
    /// The encoder's activations at their peak, and its outputs until their tokens are prefilled.
    /// A step encodes as many images as its token budget reaches, and an image is never divided.
    pub(super) fn encoder_work(&self, traffic: &Traffic) -> Bytes {
        /// A layer's input, its norm and the residual, beside the widest projection and its activation.
        const LIVE_HIDDEN: f64 = 3.0;
        const LIVE_PER_OUTPUT: f64 = 2.0;
        let model = &self.deployment.model;
        let encoded = model.vision.as_ref().zip(traffic.images);
        let Some((encoder, images)) = encoded.filter(|_| self.role != Role::Decode) else {
            return Bytes::ZERO;
        };
        let tokens = f64::from(self.rank_token_budget().max(images.request_tokens()));
        let matrices = encoder.layer_matrices(encoder.ranks(self.layout.tp));
        let widest = matrices
            .iter()
            .map(|matrix| matrix.outputs)
            .max()
            .unwrap_or(0);
        let patch = LIVE_HIDDEN * f64::from(encoder.hidden) + LIVE_PER_OUTPUT * f64::from(widest);
        let output = f64::from(model.hidden) * f64::from(encoder.mergers.max(1));
        Bytes(2.0 * tokens * (patch * f64::from(encoder.patches_in_a_token()) + output))
    }
}

impl Deployment {
    pub(super) fn vision_caveat(&self, traffic: &Traffic) -> Option<String> {
        let model = &self.model;
        match (traffic.images, &model.vision) {
            (Some(images), _) => Some(format!(
                "Each {} image adds {} tokens to the prompt. Decoding and resizing images takes \
                 CPU time in the engine's front end, which no table measures, so TTFT may be longer.",
                images.size,
                grouped(images.tokens)
            )),
            _ if model.vision_parameters == 0 || traffic.endpoint != Endpoint::Completions => None,
            (None, Some(_)) => Some(
                "This vision model is planned for text only. Give `images` and `image_size` if \
                 requests have images."
                    .into(),
            ),
            (None, None) => Some("This vision model is planned for text only.".into()),
        }
    }
}
