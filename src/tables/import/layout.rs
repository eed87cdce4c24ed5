//! Where a timing stands in a row, and the means by which each operator's file says so.

use super::row::Row;
use crate::error::{Error, Result};
use crate::precision::Quant;
use crate::tables::kernel::{Cache, Kind, Phase, Shape};
use crate::tables::kernels::{Field, Operator};
use crate::units::Seconds;

/// No kernel takes longer; a larger figure is not a time.
const LONGEST: Seconds = Seconds(1e6);

/// One timing in a row. Most rows hold one.
#[derive(Clone, Copy)]
pub struct Layout {
    pub kind: Kind,
    pub shape: Shape,
    pub count: Field,
    pub length: Option<Length>,
    /// The columns that add up to its time, and their unit.
    pub time: (&'static [Field], Seconds),
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Whole,
    /// A step that is timed in its own row, and is added to the row with the same key.
    Extra,
    /// One step of a module alone, as the module's own benchmark ran it.
    AsTimed,
    /// The same step as it runs in service.
    AsServed,
}

impl Role {
    pub fn is_correction(self) -> bool {
        matches!(self, Self::AsTimed | Self::AsServed)
    }
}

#[derive(Clone, Copy)]
pub enum Length {
    Of(Field),
    /// `isl` new tokens; rows with a cached prefix in `step` are not used.
    Prompt,
    /// `step` cached tokens and the new one.
    Cached,
}

/// Why a row gives no timing.
pub enum Unread {
    /// Another operator with the same `op_name` reads it.
    OtherOperator,
    /// It is sound, but nothing looks it up.
    Unused(String),
    Malformed(Error),
}

impl From<Error> for Unread {
    fn from(error: Error) -> Self {
        Self::Malformed(error)
    }
}

pub type Read<T> = std::result::Result<T, Unread>;

impl Layout {
    pub fn in_microseconds(self, fields: &'static [Field]) -> Self {
        let time = (fields, Seconds::from_us(1.0));
        Self { time, ..self }
    }

    /// Length, count and time; none for a row with a cached prefix.
    pub fn read(&self, row: &dyn Row) -> Result<Option<(u32, u32, Seconds)>> {
        let step = || row.whole(Field::Step);
        let length = match self.length {
            None => 1,
            Some(Length::Of(field)) => row.positive(field)?,
            Some(Length::Prompt) if step()?.unwrap_or(0) > 0 => return Ok(None),
            Some(Length::Prompt) => row.positive(Field::Isl)?,
            Some(Length::Cached) if self.role.is_correction() && row.positive(Field::Isl)? > 1 => {
                return Ok(None);
            }
            Some(Length::Cached) => {
                (step()?.ok_or_else(|| row.missing(Field::Step))?).saturating_add(1)
            }
        };
        let ((fields, unit), mut time) = (self.time, Seconds::ZERO);
        for &field in fields {
            let figure = row.number(field)?.ok_or_else(|| row.missing(field))?;
            time += unit * figure;
            // A step that was skipped takes no time.
            let is_blank = time <= Seconds::ZERO && !self.role.is_correction();
            if figure < 0.0 || is_blank || time > LONGEST {
                let most = LONGEST.0;
                let cause =
                    format!("is {figure:?}; a time must be above 0 and below {most} seconds");
                return Err(row.error(field, &cause));
            }
        }
        Ok(Some((length, row.positive(self.count)?, time)))
    }
}

/// A row, as it is offered to one operator.
pub struct Source<'a> {
    pub operator: Operator,
    pub op_name: &'a str,
    pub row: &'a dyn Row,
    pub gpus_per_node: u32,
}

/// The timings in a row, from each operator that knows its `op_name`.
pub fn layouts(row: &dyn Row, gpus_per_node: u32) -> Read<Vec<Layout>> {
    let op_name = &row.word(Field::OpName)?.to_lowercase();
    let mut layouts = Vec::new();
    for &operator in Operator::ALL {
        let columns = &operator.spec().columns;
        if columns.op_names.contains(&op_name.as_str()) {
            let source = Source {
                operator,
                op_name,
                row,
                gpus_per_node,
            };
            match (columns.read)(&source) {
                Err(Unread::OtherOperator) => {}
                layout => layouts.push(layout?),
            }
        }
    }
    if layouts.is_empty() {
        return Err(unused(row, Field::OpName));
    }
    Ok(layouts)
}

fn unused(row: &dyn Row, field: Field) -> Unread {
    let value = crate::files::excerpt(row.text(field));
    Unread::Unused(format!("Nothing looks up the {field} `{value}`."))
}

impl Source<'_> {
    pub fn unused(&self, field: Field) -> Unread {
        unused(self.row, field)
    }

    pub fn kind(&self) -> Kind {
        Kind::of(self.operator)
    }

    /// Passes the row on unless it is being offered to this operator.
    pub fn only(&self, operator: Operator) -> Read<Kind> {
        let kind = (operator == self.operator).then(|| self.kind());
        kind.ok_or(Unread::OtherOperator)
    }

    /// The column, unless it is blank.
    pub fn given(&self, field: Field) -> Option<Field> {
        (!self.row.text(field).is_empty()).then_some(field)
    }

    pub fn lowercase(&self, field: Field) -> Result<String> {
        Ok(self.row.word(field)?.to_lowercase())
    }

    pub fn parsed<T: std::str::FromStr<Err = Error>>(&self, field: Field) -> Result<T> {
        let parsed = self.row.word(field)?.parse();
        parsed.map_err(|cause: Error| self.row.error(field, &cause.to_string()))
    }

    /// The phase that is a word of the `op_name`.
    pub fn named_phase(&self) -> Option<Phase> {
        self.op_name.split('_').find_map(|word| word.parse().ok())
    }

    /// With the type of weights that a column names.
    pub fn weighted(&self, field: Field) -> Read<Kind> {
        let quant = match self.lowercase(field)?.as_str() {
            "bfloat16" | "float16" | "fp16" | "half" => Quant::Bf16,
            "fp8" => Quant::Fp8Tensor,
            "w4a16_mxfp4" | "w4a8_mxfp4_mxfp8" => Quant::Mxfp4,
            "int4_wo" => Quant::Int4,
            "sq" => Quant::Int8,
            "w4afp8" => Quant::W4a8,
            "int8_wo" | "fp8_static" | "fp8_ootb" => Err(self.unused(field))?,
            _ => self.parsed(field)?,
        };
        Ok(self.kind().with_quant(quant))
    }

    /// A curve along `count`, with its time in `latency`, in milliseconds.
    pub fn layout(&self, kind: Kind, figures: &[Field], count: Field) -> Read<Layout> {
        let mut shape = Shape::default();
        for (figure, &field) in shape.iter_mut().zip(figures) {
            *figure = self.row.positive(field)?;
        }
        Ok(Layout {
            kind,
            shape,
            count,
            length: None,
            time: (&[Field::Latency], Seconds::from_ms(1.0)),
            role: Role::Whole,
        })
    }

    /// A recurrent state is FP32 unless a column says otherwise.
    pub fn with_state(&self, kind: Kind) -> Result<Kind> {
        let state = self
            .given(Field::StateDtype)
            .map(|field| self.parsed(field));
        Ok(kind.with_cache(state.transpose()?.unwrap_or(Cache::Fp32)))
    }

    /// By sequences and, in prefill, their length.
    pub fn recurrent(&self, kind: Kind, figures: &[Field]) -> Read<Layout> {
        let mut layout = self.layout(kind, figures, Field::BatchSize)?;
        layout.length = kind.has_length().then_some(Length::Of(Field::SeqLen));
        Ok(layout)
    }

    /// The columns that every attention table has.
    pub fn attention(&self, kind: Kind, figures: &[Field], in_decode: Length) -> Read<Layout> {
        let cache: Cache = self.parsed(Field::KvCacheDtype)?;
        let kind = kind.in_phase(self.named_phase()).with_cache(cache);
        let mut layout = self.layout(kind, figures, Field::BatchSize)?;
        let prefills = kind.phase == Some(Phase::Prefill);
        layout.length = Some(if prefills { Length::Prompt } else { in_decode });
        Ok(layout)
    }
}
