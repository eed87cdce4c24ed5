//! The upstream columns, and one row of them from a file of any format.

use crate::error::{Error, Result};
use crate::files::{Column, Record};
use crate::precision::words;

words! {
    /// Those from `M` on vary along a series; the others say which series a row is in.
    Field, "column" {
        OpName = "op_name",
        Framework = "framework",
        Version = "version",
        Device = "device",
        KernelSource = "kernel_source",
        Phase = "phase",
        Architecture = "architecture",
        Distribution = "distribution",
        CommBackend = "comm_backend",
        GemmDtype = "gemm_dtype",
        GemmType = "gemm_type",
        MoeDtype = "moe_dtype",
        BmmDtype = "bmm_dtype",
        AttnDtype = "attn_dtype",
        MlaDtype = "mla_dtype",
        KvCacheDtype = "kv_cache_dtype",
        StateDtype = "state_dtype",
        NcclDtype = "nccl_dtype",
        CommDtype = "comm_dtype",
        N = "n",
        K = "k",
        HiddenSize = "hidden_size",
        InterSize = "inter_size",
        NumExperts = "num_experts",
        NumSlots = "num_slots",
        Topk = "topk",
        NumTopk = "num_topk",
        MoeTpSize = "moe_tp_size",
        MoeEpSize = "moe_ep_size",
        EpSize = "ep_size",
        NumHeads = "num_heads",
        NumKeyValueHeads = "num_key_value_heads",
        HeadDim = "head_dim",
        WindowSize = "window_size",
        NumKHeads = "num_k_heads",
        NumVHeads = "num_v_heads",
        HeadKDim = "head_k_dim",
        HeadVDim = "head_v_dim",
        NumGpus = "num_gpus",
        NodeNum = "node_num",
        DispatchSms = "dispatch_sms",
        M = "m",
        NumTokens = "num_tokens",
        NumToken = "num_token",
        BatchSize = "batch_size",
        MessageSize = "message_size",
        Isl = "isl",
        SeqLen = "seq_len",
        Step = "step",
        Latency = "latency",
        DispatchAvgUs = "dispatch_avg_t_us",
        CombineAvgUs = "combine_avg_t_us",
        DispatchTransmitUs = "dispatch_transmit_us",
        DispatchNotifyUs = "dispatch_notify_us",
        CombineTransmitUs = "combine_transmit_us",
        CombineNotifyUs = "combine_notify_us",
    }
}

impl Field {
    pub fn names_series(self) -> bool {
        self < Self::M
    }

    pub fn is_time(self) -> bool {
        self >= Self::Latency
    }
}

/// A column that the file lacks reads as blank.
pub trait Row {
    fn has(&self, field: Field) -> bool;
    fn text(&self, field: Field) -> &str;
    fn whole(&self, field: Field) -> Result<Option<u32>>;
    fn number(&self, field: Field) -> Result<Option<f64>>;
    /// Names the file, the row and the column.
    fn error(&self, field: Field, cause: &str) -> Error;

    fn missing(&self, field: Field) -> Error {
        self.error(
            field,
            if self.has(field) {
                "is blank"
            } else {
                "the table has no such column"
            },
        )
    }

    fn word(&self, field: Field) -> Result<&str> {
        Some(self.text(field))
            .filter(|text| !text.is_empty())
            .ok_or_else(|| self.missing(field))
    }

    fn positive(&self, field: Field) -> Result<u32> {
        match self.whole(field)? {
            Some(0) => Err(self.error(field, "is 0; it must be at least 1")),
            figure => figure.ok_or_else(|| self.missing(field)),
        }
    }
}

pub struct SheetRow<'a> {
    pub record: &'a Record<'a>,
    /// By [`Field`].
    pub columns: &'a [Option<Column>],
}

impl Row for SheetRow<'_> {
    fn has(&self, field: Field) -> bool {
        self.columns[field as usize].is_some()
    }

    fn text(&self, field: Field) -> &str {
        self.columns[field as usize].map_or("", |column| self.record.text(column))
    }

    fn whole(&self, field: Field) -> Result<Option<u32>> {
        self.columns[field as usize].map_or(Ok(None), |column| self.record.whole(column))
    }

    fn number(&self, field: Field) -> Result<Option<f64>> {
        self.columns[field as usize].map_or(Ok(None), |column| self.record.number(column))
    }

    fn error(&self, field: Field, cause: &str) -> Error {
        match self.columns[field as usize] {
            Some(column) => self.record.error(column, cause),
            None => self.record.row_error(format!("column `{field}`: {cause}")),
        }
    }
}
