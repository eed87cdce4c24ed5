//! Rows whose labels are one JSON object, as the tables of pooled-index MLA have them.

use serde::Deserialize;

use super::row::Row;
use crate::error::{Error, Result};
use crate::tables::kernels::Field;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Geometry {
    backend: String,
    is_context: bool,
    index_pool: Option<u32>,
    num_heads: Option<u32>,
    kv_cache_dtype: String,
    projection_quant_mode: String,
}

/// Such a row, under the usual columns.
pub struct GeometryRow<'a> {
    row: &'a dyn Row,
    geometry: Geometry,
    heads: String,
}

impl<'a> GeometryRow<'a> {
    pub fn of(row: &'a dyn Row) -> Result<Self> {
        let geometry: Geometry = serde_json::from_str(row.word(Field::Geometry)?)
            .map_err(|cause| row.error(Field::Geometry, &cause.to_string()))?;
        Ok(Self {
            row,
            heads: geometry.num_heads.unwrap_or(0).to_string(),
            geometry,
        })
    }

    fn label(&self, field: Field) -> Option<&str> {
        let geometry = &self.geometry;
        Some(match field {
            Field::OpName if geometry.index_pool.is_none() => "geometry without index_pool",
            Field::OpName if geometry.is_context => "pooled_mla_context_module",
            Field::OpName => "pooled_mla_generation_module",
            Field::Framework => &geometry.backend,
            // As in `vllm0.31.0|...`.
            Field::Version => {
                let release = self.row.text(Field::KernelSource).split('|').next()?;
                release.strip_prefix(&geometry.backend)?
            }
            Field::KernelSource => "",
            Field::NumHeads => &self.heads,
            Field::KvCacheDtype => &geometry.kv_cache_dtype,
            Field::GemmType => &geometry.projection_quant_mode,
            _ => return None,
        })
    }

    /// `x` is the new tokens in prefill, and the whole length in decode.
    fn column(&self, field: Field) -> Field {
        match field {
            Field::Step if self.geometry.is_context => Field::Prefix,
            Field::Step | Field::Isl => Field::X,
            Field::NumHeads | Field::KvCacheDtype | Field::GemmType => Field::Geometry,
            _ => field,
        }
    }
}

impl Row for GeometryRow<'_> {
    fn has(&self, field: Field) -> bool {
        self.label(field).is_some() || self.row.has(self.column(field))
    }

    fn text(&self, field: Field) -> &str {
        (self.label(field)).unwrap_or_else(|| self.row.text(self.column(field)))
    }

    fn whole(&self, field: Field) -> Result<Option<u32>> {
        match field {
            Field::NumHeads => Ok(self.geometry.num_heads),
            _ => self.row.whole(self.column(field)),
        }
    }

    fn number(&self, field: Field) -> Result<Option<f64>> {
        self.row.number(self.column(field))
    }

    fn error(&self, field: Field, cause: &str) -> Error {
        self.row.error(self.column(field), cause)
    }
}
