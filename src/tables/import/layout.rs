//! What the columns of each upstream table mean.

use super::row::{Field, Row};
use crate::error::{Error, Result};
use crate::precision::Quant;
use crate::tables::kernel::{Phase, Routing};
use crate::tables::operator::{Cache, Kind, Operator, Shape, shape};
use crate::tables::rules::Rules;
use crate::units::Seconds;

/// No kernel takes longer; a larger figure is not a time.
const LONGEST: Seconds = Seconds(1e6);

/// One timing in a row. Most rows hold one.
#[derive(Clone, Copy)]
pub struct Layout {
    pub kind: Kind,
    pub shape: Shape,
    count: Field,
    length: Length,
    time: Time,
    /// Set for a step that is timed in its own row, and is added to the row with the same key.
    pub is_extra: bool,
}

#[derive(Clone, Copy)]
enum Length {
    None,
    Of(Field),
    /// `isl` new tokens; rows with a cached prefix in `step` are not used.
    Prompt,
    /// `step` cached tokens and the new one.
    Cached,
}

#[derive(Clone, Copy)]
enum Time {
    Milliseconds,
    Microseconds(&'static [Field]),
}

/// Why a row gives no timing.
pub enum Unread {
    /// It is sound, but nothing looks it up.
    Unused(String),
    Malformed(Error),
}

impl From<Error> for Unread {
    fn from(error: Error) -> Self {
        Self::Malformed(error)
    }
}

type Read<T> = std::result::Result<T, Unread>;

impl Layout {
    fn new(kind: Kind, shape: Shape, count: Field) -> Self {
        Self {
            kind,
            shape,
            count,
            length: Length::None,
            time: Time::Milliseconds,
            is_extra: false,
        }
    }

    /// Length, count and time; none for a row with a cached prefix.
    pub fn read(&self, row: &dyn Row) -> Result<Option<(u32, u32, Seconds)>> {
        let length = match self.length {
            Length::None => 1,
            Length::Of(field) => row.positive(field)?,
            Length::Prompt if row.whole(Field::Step)?.unwrap_or(0) > 0 => return Ok(None),
            Length::Prompt => row.positive(Field::Isl)?,
            Length::Cached => row
                .whole(Field::Step)?
                .ok_or_else(|| row.missing(Field::Step))?
                .saturating_add(1),
        };
        let (fields, unit) = match self.time {
            Time::Milliseconds => (&[Field::Latency][..], Seconds::from_ms(1.0)),
            Time::Microseconds(fields) => (fields, Seconds::from_us(1.0)),
        };
        let mut time = Seconds::ZERO;
        for &field in fields {
            let figure = row.number(field)?.ok_or_else(|| row.missing(field))?;
            time += unit * figure;
            if figure < 0.0 || time <= Seconds::ZERO || time > LONGEST {
                return Err(row.error(
                    field,
                    &format!(
                        "is {figure:?}; a time must be above 0 and below {} seconds",
                        LONGEST.0
                    ),
                ));
            }
        }
        Ok(Some((length, row.positive(self.count)?, time)))
    }
}

/// `gpus_per_node` is for tables that count nodes.
pub fn layouts(row: &dyn Row, rules: &Rules, gpus_per_node: u32) -> Read<Vec<Layout>> {
    use Phase::{Decode, Prefill};
    let name = row.word(Field::OpName)?.to_lowercase();
    Ok(vec![match name.as_str() {
        "gemm" => Layout::new(
            weighted(row, Operator::Gemm, Field::GemmDtype)?,
            figures(row, [Field::N, Field::K])?,
            Field::M,
        ),
        "moe" => experts(row, Operator::Experts, None)?,
        "moe_context" => experts(row, Operator::DispatchedExperts, Some(Prefill))?,
        "moe_generation" => experts(row, Operator::DispatchedExperts, Some(Decode))?,
        "wideep_moe" | "wideep_moe_eplb" => experts(row, Operator::DispatchedExperts, None)?,
        "context_attention" => attention(row, Operator::Attention, Prefill, rules)?,
        "generation_attention" => attention(row, Operator::Attention, Decode, rules)?,
        "mla_context" | "context_mla" => attention(row, Operator::Mla, Prefill, rules)?,
        "mla_generation" | "generation_mla" => attention(row, Operator::Mla, Decode, rules)?,
        "mla_context_module" => attention(row, Operator::MlaModule, Prefill, rules)?,
        "mla_generation_module" => attention(row, Operator::MlaModule, Decode, rules)?,
        "dsa_context_module" => attention(row, Operator::SparseMlaModule, Prefill, rules)?,
        "dsa_generation_module" => attention(row, Operator::SparseMlaModule, Decode, rules)?,
        "mla_gen_pre" => absorb(row, Operator::AbsorbQuery)?,
        "mla_gen_post" => absorb(row, Operator::AbsorbOutput)?,
        "gdn" => gated_delta_net(row)?,
        "all_reduce" if row.text(Field::NcclDtype).is_empty() => {
            collective(row, Operator::EngineAllReduce)?
        }
        "all_reduce" => collective(row, Operator::AllReduce)?,
        "all_gather" => collective(row, Operator::AllGather)?,
        "reduce_scatter" => collective(row, Operator::ReduceScatter)?,
        "moe_a2a" => all_to_all(row)?,
        "alltoall_prepare" => Layout {
            is_extra: true,
            ..nvlink_all_to_all(row, Operator::Dispatch)?
        },
        "alltoall_dispatch" => nvlink_all_to_all(row, Operator::Dispatch)?,
        "alltoall_combine" => nvlink_all_to_all(row, Operator::Combine)?,
        "ll" => return deep_ep(row, Decode, gpus_per_node),
        "normal" => return deep_ep(row, Prefill, gpus_per_node),
        _ => return Err(unused(row, Field::OpName)),
    }])
}

fn unused(row: &dyn Row, field: Field) -> Unread {
    Unread::Unused(format!(
        "Nothing looks up the {field} `{}`.",
        crate::files::excerpt(row.text(field))
    ))
}

fn figures<const N: usize>(row: &dyn Row, fields: [Field; N]) -> Result<Shape> {
    let mut shape = shape([]);
    for (figure, field) in shape.iter_mut().zip(fields) {
        *figure = row.positive(field)?;
    }
    Ok(shape)
}

fn parsed<T: std::str::FromStr<Err = Error>>(row: &dyn Row, field: Field) -> Result<T> {
    row.word(field)?
        .parse()
        .map_err(|cause: Error| row.error(field, &cause.to_string()))
}

fn weighted(row: &dyn Row, operator: Operator, field: Field) -> Read<Kind> {
    let quant = match row.word(field)?.to_lowercase().as_str() {
        "bfloat16" | "float16" | "fp16" | "half" => Quant::Bf16,
        "fp8" => Quant::Fp8Tensor,
        "w4a16_mxfp4" | "w4a8_mxfp4_mxfp8" => Quant::Mxfp4,
        "int4_wo" => Quant::Int4,
        "int8_wo" | "sq" | "w4afp8" | "fp8_static" | "fp8_ootb" => return Err(unused(row, field)),
        _ => parsed(row, field)?,
    };
    Ok(Kind {
        quant: Some(quant),
        ..Kind::of(operator)
    })
}

fn experts(row: &dyn Row, operator: Operator, phase: Option<Phase>) -> Read<Layout> {
    let is_skewed = row
        .word(Field::Distribution)?
        .to_lowercase()
        .starts_with("power_law");
    let routing = Some(if is_skewed {
        Routing::Skewed
    } else {
        parsed(row, Field::Distribution)?
    });
    let kind = Kind {
        phase,
        routing,
        ..weighted(row, operator, Field::MoeDtype)?
    };
    let experts = if row.text(Field::NumSlots).is_empty() {
        Field::NumExperts
    } else {
        Field::NumSlots
    };
    let shape = figures(
        row,
        [
            Field::HiddenSize,
            Field::InterSize,
            experts,
            Field::Topk,
            Field::MoeTpSize,
            Field::MoeEpSize,
        ],
    )?;
    Ok(Layout::new(kind, shape, Field::NumTokens))
}

fn attention(row: &dyn Row, operator: Operator, phase: Phase, rules: &Rules) -> Read<Layout> {
    let is_module = matches!(operator, Operator::MlaModule | Operator::SparseMlaModule);
    let kind = if is_module {
        weighted(row, operator, Field::GemmType)?
    } else {
        Kind::of(operator)
    };
    let kind = Kind {
        phase: Some(phase),
        cache: Some(parsed(row, Field::KvCacheDtype)?),
        ..kind
    };
    let heads = row.positive(Field::NumHeads)?;
    let shape = match operator {
        Operator::Attention => {
            let window = row.whole(Field::WindowSize)?.unwrap_or(0);
            shape([
                heads,
                row.positive(Field::NumKeyValueHeads)?,
                row.positive(Field::HeadDim)?,
                window,
            ])
        }
        Operator::SparseMlaModule => {
            let architecture = row.word(Field::Architecture)?;
            let known = rules
                .sparse_architectures
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(architecture));
            shape([
                heads,
                *known.ok_or_else(|| unused(row, Field::Architecture))?.1,
            ])
        }
        _ => shape([heads]),
    };
    let length = match phase {
        Phase::Prefill => Length::Prompt,
        Phase::Decode if is_module => Length::Of(Field::Step),
        Phase::Decode => Length::Cached,
    };
    Ok(Layout {
        length,
        ..Layout::new(kind, shape, Field::BatchSize)
    })
}

fn absorb(row: &dyn Row, operator: Operator) -> Read<Layout> {
    Ok(Layout::new(
        weighted(row, operator, Field::BmmDtype)?,
        figures(row, [Field::NumHeads])?,
        Field::NumTokens,
    ))
}

fn gated_delta_net(row: &dyn Row) -> Read<Layout> {
    let source = row.word(Field::KernelSource)?.to_lowercase();
    let (operator, cache) = if source.contains("conv1d") {
        (Operator::GdnConvolution, None)
    } else if !source.contains("delta_rule") {
        return Err(unused(row, Field::KernelSource));
    } else if row.text(Field::StateDtype).is_empty() {
        (Operator::GdnDeltaRule, Some(Cache::Fp32))
    } else {
        (
            Operator::GdnDeltaRule,
            Some(parsed(row, Field::StateDtype)?),
        )
    };
    let kind = Kind {
        phase: Some(parsed(row, Field::Phase)?),
        cache,
        ..Kind::of(operator)
    };
    let shape = figures(
        row,
        [
            Field::NumKHeads,
            Field::NumVHeads,
            Field::HeadKDim,
            Field::HeadVDim,
        ],
    )?;
    let length = if kind.has_length() {
        Length::Of(Field::SeqLen)
    } else {
        Length::None
    };
    Ok(Layout {
        length,
        ..Layout::new(kind, shape, Field::BatchSize)
    })
}

fn collective(row: &dyn Row, operator: Operator) -> Result<Layout> {
    Ok(Layout::new(
        Kind::of(operator),
        figures(row, [Field::NumGpus])?,
        Field::MessageSize,
    ))
}

fn all_to_all(row: &dyn Row) -> Read<Layout> {
    let operator = match row.word(Field::Phase)?.to_lowercase().as_str() {
        "dispatch" => Operator::Dispatch,
        "combine" => Operator::Combine,
        _ => return Err(unused(row, Field::Phase)),
    };
    let phase = match row
        .word(Field::CommBackend)?
        .to_lowercase()
        .rsplit('_')
        .next()
    {
        Some("ht" | "context") => Phase::Prefill,
        Some("ll" | "generation") => Phase::Decode,
        _ => return Err(unused(row, Field::CommBackend)),
    };
    let kind = Kind {
        phase: Some(phase),
        ..Kind::of(operator)
    };
    let shape = figures(
        row,
        [
            Field::EpSize,
            Field::HiddenSize,
            Field::NumExperts,
            Field::Topk,
        ],
    )?;
    Ok(Layout {
        time: Time::Microseconds(&[Field::Latency]),
        ..Layout::new(kind, shape, Field::NumTokens)
    })
}

fn nvlink_all_to_all(row: &dyn Row, operator: Operator) -> Result<Layout> {
    let shape = figures(
        row,
        [
            Field::MoeEpSize,
            Field::HiddenSize,
            Field::NumExperts,
            Field::Topk,
        ],
    )?;
    Ok(Layout::new(Kind::of(operator), shape, Field::NumTokens))
}

fn deep_ep(row: &dyn Row, phase: Phase, gpus_per_node: u32) -> Read<Vec<Layout>> {
    let mut shape = figures(
        row,
        [
            Field::NodeNum,
            Field::HiddenSize,
            Field::NumExperts,
            Field::NumTopk,
        ],
    )?;
    shape[0] = shape[0].saturating_mul(gpus_per_node);
    let times: [&[Field]; 2] = match phase {
        Phase::Decode => [&[Field::DispatchAvgUs], &[Field::CombineAvgUs]],
        Phase::Prefill => [
            &[Field::DispatchTransmitUs, Field::DispatchNotifyUs],
            &[Field::CombineTransmitUs, Field::CombineNotifyUs],
        ],
    };
    let layout = |(operator, fields)| {
        let kind = Kind {
            phase: Some(phase),
            ..Kind::of(operator)
        };
        Layout {
            time: Time::Microseconds(fields),
            ..Layout::new(kind, shape, Field::NumToken)
        }
    };
    Ok([Operator::Dispatch, Operator::Combine]
        .into_iter()
        .zip(times)
        .map(layout)
        .collect())
}
