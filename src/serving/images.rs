//! Images in each request, whose tokens are part of its prompt.

use std::fmt;
use std::str::FromStr;

use super::Traffic;
use crate::error::{Error, Result};
use crate::files::excerpt;
use crate::limits;

/// In pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageSize {
    pub width: u32,
    pub height: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Images {
    pub count: u32,
    pub size: ImageSize,
    /// Of one image.
    pub tokens: u32,
}

impl Images {
    pub fn request_tokens(&self) -> u32 {
        self.count.saturating_mul(self.tokens)
    }
}

impl Traffic {
    /// With `count` images, of `tokens` each, after the text of every prompt.
    pub fn with_images(self, count: u32, size: ImageSize, tokens: u32) -> Self {
        let images = Images {
            count,
            size,
            tokens,
        };
        Self {
            input_tokens: self.input_tokens.saturating_add(images.request_tokens()),
            images: Some(images),
            ..self
        }
    }

    pub fn image_tokens(&self) -> u32 {
        self.images.map_or(0, |images| images.request_tokens())
    }

    /// The longest prompt without its images.
    pub fn text_tokens(&self) -> u32 {
        self.input_tokens - self.image_tokens()
    }

    /// Only the text of a prompt varies.
    pub(super) fn shortest_prompt(&self) -> u32 {
        self.shortest(self.text_tokens())
            .saturating_add(self.image_tokens())
    }
}

impl FromStr for ImageSize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let side = |pixels: &str| {
            let pixels = pixels.trim().parse().ok();
            pixels.filter(|pixels| (1..=limits::IMAGE_SIDE).contains(pixels))
        };
        let sides = text.split_once(['x', 'X', '×']);
        let size = sides.and_then(|(width, height)| {
            Some(Self {
                width: side(width)?,
                height: side(height)?,
            })
        });
        size.ok_or_else(|| {
            Error::input(format!(
                "`{}` is not a width and a height such as 1024x768, each from 1 to {} pixels",
                excerpt(text),
                limits::IMAGE_SIDE
            ))
        })
    }
}

impl fmt::Display for ImageSize {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}x{}", self.width, self.height)
    }
}
