//! Picks the table that is nearest to what is asked for.

use super::Site;
use super::kernel::{Kernel, Kind, Provider, Routing};
use super::kernels::Operator;
use super::neighbours::{Hidden, Neighbours};
use super::roofline::peak;
use super::rules::{Action, Rule, Rules};
use super::table::Table;
use crate::error::Result;
use crate::hardware::Gpu;
use crate::precision::Quant;

/// What each difference counts for, on the scale of [`Neighbours::distance`].
mod apart {
    /// For operators that every engine takes from the same few libraries.
    pub const ENGINE_SAME_LIBRARY: f64 = 0.3;
    pub const ENGINE: f64 = 1.5;
    pub const LIKE_GPU: f64 = 0.5;
    pub const GPU: f64 = 1.6;
    pub const GPU_SAME_LINKS: f64 = 0.2;
    pub const BACKEND: f64 = 1.4;
    pub const ALTERNATIVE_BACKEND: f64 = 0.3;
    pub const SCALE_LAYOUT: f64 = 0.6;
    /// Taken off the last.
    pub const LIKE_SCALES: f64 = 0.1;
    /// Between experts whose scales Blackwell's cores apply themselves, unlike those of block FP8.
    pub const HARDWARE_SCALES: f64 = 0.4;
    pub const WEIGHT_WIDTH: f64 = 1.7;
    pub const ARITHMETIC: f64 = 2.2;
    pub const KV_TYPE: f64 = 2.0;
    pub const STATE_TYPE: f64 = 0.2;
    pub const ROUTING: f64 = 2.5;
    pub const PLACEMENT: f64 = 0.3;
    pub const STAND_IN: f64 = 0.8;
    /// Only breaks ties.
    pub const PREFERENCE: f64 = 0.001;
}

/// A `v` in front and a build tag behind do not count.
pub fn is_same_version(one: &str, other: &str) -> bool {
    fn plain(version: &str) -> Option<&str> {
        let number = version.trim().trim_start_matches(['v', 'V']);
        number.split(['-', '+']).next()
    }
    plain(one) == plain(other)
}

pub struct Choice<'a> {
    pub table: &'a Table,
    pub measured_on: &'a Gpu,
    pub neighbours: Neighbours,
    /// How far the table and its shapes are from what was asked for.
    pub gap: f64,
    /// Why the table that was asked for does not serve.
    pub passed_over: Option<&'static Rule>,
}

/// One kernel at one site, among the built-in tables or the user's.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub site: Site<'a>,
    pub kernel: &'a Kernel,
    /// The kernel's own, or the one that the engine is known to pick.
    pub backend: Option<&'a str>,
    pub rules: &'static Rules,
    pub of_users: bool,
    /// No rule corrects the table that is read.
    pub as_given: bool,
    pub hidden: Hidden<'a>,
}

impl<'a> Query<'a> {
    pub fn choose(&self, tables: &'a [Table]) -> Result<Option<Choice<'a>>> {
        // Other GPUs' tables are most of them, and seldom need a look.
        let at_home = self.choose_among(tables.iter().filter(|table| self.is_at_home(table)))?;
        match at_home {
            Some(choice) if choice.gap < self.least_gap_abroad() => Ok(Some(choice)),
            _ => self.choose_among(tables.iter()),
        }
    }

    pub fn choose_among(
        &self,
        tables: impl Iterator<Item = &'a Table>,
    ) -> Result<Option<Choice<'a>>> {
        let candidate = |table: &'a Table| {
            let kind = self.kind_gap(table.label.kind)?;
            let (measured_on, gpu) = self.gpu_gap(table)?;
            let gap = kind + gpu + self.engine_gap(table);
            Some((gap + self.preference(table), gap, table, measured_on))
        };
        let mut candidates: Vec<_> = tables.filter_map(candidate).collect();
        candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut best: Option<(f64, Choice)> = None;
        let mut passed_over = None;
        for (rank, gap, table, measured_on) in candidates {
            if best.as_ref().is_some_and(|(best, _)| *best <= rank) {
                break;
            }
            if let Some(rule) = self.barred_by(table) {
                let was_due = table.label.kind == self.kernel.kind
                    && self.is_own(table)
                    && self.is_backends(table);
                passed_over = passed_over.or(was_due.then_some((table, rule)));
                continue;
            }
            let Some(neighbours) =
                Neighbours::find(table, measured_on, self.kernel, self.site.gpu, self.hidden)?
            else {
                continue;
            };
            let more = neighbours.distance + self.alternative_gap(table);
            if best.as_ref().is_none_or(|(best, _)| rank + more < *best) {
                let choice = Choice {
                    table,
                    measured_on,
                    neighbours,
                    gap: gap + more,
                    passed_over: None,
                };
                best = Some((rank + more, choice));
            }
        }
        Ok(best.map(|(_, choice)| {
            // A table of another version is missed only if the engine has no sound one.
            let is_missed = |table| self.is_current(table) || !self.is_own(choice.table);
            let passed_over = passed_over.filter(|&(table, _)| is_missed(table));
            Choice {
                passed_over: passed_over.map(|(_, rule)| rule),
                ..choice
            }
        }))
    }

    /// Whether it was measured on this GPU or the one that it is like, with this engine.
    pub fn is_own(&self, table: &Table) -> bool {
        self.is_at_home(table) && self.is_engines(table)
    }

    fn is_at_home(&self, table: &Table) -> bool {
        self.is_gpus(table) || self.site.gpu.like.as_ref() == Some(&table.label.gpu)
    }

    pub fn is_engines(&self, table: &Table) -> bool {
        table.label.kind.operator.provider() == Provider::Nccl
            || table.label.engine == self.site.engine
    }

    pub fn is_gpus(&self, table: &Table) -> bool {
        let gpu = self.site.gpu;
        match (&gpu.like, table.sheet) {
            (None, Some(sheet)) => sheet.name == gpu.name,
            (None, None) => false,
            (Some(_), _) => self.of_users && gpu.answers_to(&table.label.gpu),
        }
    }

    /// A table whose kernel no flag value names serves any.
    pub fn is_backends(&self, table: &Table) -> bool {
        match (self.backend, &table.label.backend) {
            (Some(asked), Some(measured)) => asked.eq_ignore_ascii_case(measured),
            _ => true,
        }
    }

    pub fn barred_by(&self, table: &Table) -> Option<&'static Rule> {
        let bars = |rule: &&Rule| match rule.action {
            Action::Replace => !self.of_users,
            Action::OnRequest => !self.of_users && !self.is_version_asked(table),
            _ => false,
        };
        self.rules.for_table(table).iter().copied().find(bars)
    }

    fn is_version_asked(&self, table: &Table) -> bool {
        let is_asked = |asked| is_same_version(asked, &table.label.version);
        table.label.engine == self.site.engine && self.site.engine_version.is_some_and(is_asked)
    }

    fn is_current(&self, table: &Table) -> bool {
        self.is_version_asked(table) || self.rules.default_rank(&table.label).is_some()
    }

    fn preference(&self, table: &Table) -> f64 {
        let version = f64::from(!self.is_version_asked(table)) + f64::from(!self.is_current(table));
        apart::PREFERENCE * (version + 3.0 * self.rules.engine_rank(&table.label.engine))
    }

    fn kind_gap(&self, measured: Kind) -> Option<f64> {
        let asked = self.kernel.kind;
        let borrowing = &asked.spec().borrowing;
        let operator = match (asked.operator, measured.operator) {
            (asked, measured) if asked == measured => 0.0,
            (_, measured) if borrowing.stand_in == Some(measured) => apart::STAND_IN,
            _ => return None,
        };
        if measured.phase.is_some() && measured.phase != asked.phase {
            return None;
        }
        let cache = match borrowing.keeps_state {
            _ if asked.cache == measured.cache => 0.0,
            true => apart::STATE_TYPE,
            false => apart::KV_TYPE,
        };
        let quant = match (asked.quant, measured.quant) {
            (Some(asked), Some(measured)) => self.quant_gap(asked, measured),
            (Some(_), None) => apart::SCALE_LAYOUT,
            (None, Some(_)) => return None,
            (None, None) => 0.0,
        };
        let quant = quant * borrowing.weight_share;
        let routing = match (asked.routing, measured.routing) {
            (asked, measured) if asked == measured => 0.0,
            (Some(Routing::Rebalanced), Some(Routing::Skewed)) => apart::PLACEMENT,
            _ => apart::ROUTING,
        };
        Some(operator + cache + quant + routing)
    }

    fn quant_gap(&self, asked: Quant, measured: Quant) -> f64 {
        let gpu = self.site.gpu.as_built();
        let widths = (asked.bytes() / measured.bytes()).ln().abs();
        if asked == measured {
            0.0
        } else if asked == Quant::Mxfp8
            && self.kernel.kind.routing.is_some()
            && gpu.fp4_flops.is_some()
            && matches!(measured, Quant::Mxfp4 | Quant::Nvfp4)
        {
            apart::HARDWARE_SCALES
        } else if peak(gpu, asked) != peak(gpu, measured) {
            apart::ARITHMETIC + 0.1 * widths
        } else if widths > 0.2 {
            apart::WEIGHT_WIDTH
        } else {
            // Scales for each block or group need another kind of kernel than one for a whole row.
            let is_per_row = |quant| matches!(quant, Quant::Fp8Tensor | Quant::Int8);
            let is_alike = is_per_row(asked) == is_per_row(measured);
            apart::SCALE_LAYOUT - apart::LIKE_SCALES * f64::from(is_alike)
        }
    }

    /// None for a device that has no data sheet to scale from.
    fn gpu_gap(&self, table: &'a Table) -> Option<(&'a Gpu, f64)> {
        let gpu = self.site.gpu.as_built();
        if self.is_gpus(table) {
            return Some((gpu, 0.0));
        }
        let sheet = table.sheet?;

        let gap = if self.is_at_home(table) {
            apart::LIKE_GPU
        } else if self.kernel.kind.spec().borrowing.communicates {
            let links = (gpu.link.bandwidth / sheet.link.bandwidth).ln().abs();
            self.least_gap_abroad() + links + 0.1 * gpu.distance(sheet)
        } else {
            self.least_gap_abroad() + gpu.distance(sheet)
        };
        Some((sheet, gap))
    }

    fn least_gap_abroad(&self) -> f64 {
        let communicates = self.kernel.kind.spec().borrowing.communicates;
        let gap = if communicates {
            apart::GPU_SAME_LINKS
        } else {
            apart::GPU
        };
        gap + apart::LIKE_GPU * f64::from(self.site.gpu.like.is_some())
    }

    fn engine_gap(&self, table: &Table) -> f64 {
        if self.is_engines(table) {
            return apart::BACKEND * f64::from(!self.is_backends(table));
        }
        match self.kernel.kind.operator {
            operator if operator.provider() == Provider::Library => apart::ENGINE_SAME_LIBRARY,
            _ if self.is_same_kernel(table) => apart::ENGINE_SAME_LIBRARY,
            _ => apart::ENGINE,
        }
    }

    fn is_same_kernel(&self, table: &Table) -> bool {
        let backends = self.backend.zip(table.label.backend.as_deref());
        let operator = self.kernel.kind.operator;
        backends
            .is_some_and(|(asked, measured)| self.rules.are_same_kernel(operator, asked, measured))
    }

    fn alternative_gap(&self, table: &Table) -> f64 {
        let is_asked = self.backend.is_some() && self.is_engines(table) && self.is_backends(table);
        let is_asked = is_asked
            || self.kernel.kind.operator == Operator::Attention && self.is_same_kernel(table);
        let is_alternative = self.rules.call_for(table, Action::Alternative);
        apart::ALTERNATIVE_BACKEND * f64::from(is_alternative && !is_asked)
    }
}
