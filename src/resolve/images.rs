//! A scenario's images, as the tokens that its model makes of them.

use crate::error::{Error, Result};
use crate::limits;
use crate::model::Model;
use crate::scenario::Scenario;
use crate::serving::Traffic;
use crate::text::grouped;

pub(super) fn add(text: Traffic, scenario: &Scenario, model: &Model) -> Result<Traffic> {
    let (Some(count @ 1..), Some(size)) = (scenario.images, scenario.image_size) else {
        return Ok(text);
    };
    let Some(encoder) = &model.vision else {
        let cause = match model.vision_parameters {
            0 => "has no vision encoder",
            _ => "is planned for text only, as its vision encoder is not described",
        };
        return Err(Error::input(format!("`images`: {} {cause}", model.name)));
    };
    let traffic = text.with_images(count, size, encoder.tokens(size.width, size.height));
    if traffic.input_tokens > limits::TOKENS {
        return Err(Error::input(format!(
            "`images`: a prompt with them has {} tokens, above the limit of {}",
            grouped(traffic.input_tokens),
            grouped(limits::TOKENS)
        )));
    }
    Ok(traffic)
}
