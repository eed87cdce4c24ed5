//! A file like `data/parameters.toml`, read for a trial or rewritten by a fit.

use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use crate::cost::Parameters;
use crate::error::{Error, Result};
use crate::{files, limits};

const FORMAT: u32 = 1;

pub struct ParameterFile {
    pub parameters: Parameters,
    text: String,
    places: Places,
}

#[derive(Deserialize)]
struct Places {
    parameter: Vec<Place>,
}

#[derive(Deserialize)]
struct Place {
    value: Spanned<f64>,
}

impl ParameterFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, files::read_text(path, limits::DOCUMENT_BYTES)?)
    }

    pub(super) fn parse(path: &Path, text: String) -> Result<Self> {
        const BOUNDS: std::ops::RangeInclusive<f64> = 1e-9..=1e6;
        let parameters: Parameters = files::parse_toml(path, &text, FORMAT)?;
        for parameter in &parameters.all {
            let numbers = [parameter.value, parameter.prior, parameter.spread];
            if !numbers.iter().all(|number| BOUNDS.contains(number)) {
                let (name, least, most) = (&parameter.name, BOUNDS.start(), BOUNDS.end());
                let cause =
                    format!("`{name}`: value, prior and spread must be from {least:e} to {most:e}");
                return Err(Error::in_file(path, cause));
            }
        }
        Ok(Self {
            parameters,
            places: files::parse_toml(path, &text, FORMAT)?,
            text,
        })
    }

    /// The file with the values of `fitted`, and its comments as they were.
    pub fn with_values(&self, fitted: &Parameters) -> String {
        let mut text = self.text.clone();
        for (place, parameter) in self.places.parameter.iter().zip(&fitted.all).rev() {
            text.replace_range(place.value.span(), &format!("{:?}", parameter.value));
        }
        text
    }
}
