//! The model file: named blocks, the layers made of them, and the checkpoints.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::check::{check_id, within};
use super::checkpoint::Shares;
use super::parsers::check_names;
use super::{
    Block, Checkpoint, CheckpointFormat, Drafter, Endpoint, Int4Groups, Layers, Like, Model,
    ParsersByEngine, Part, TypicalAcceptance, VisionEncoder,
};
use crate::error::{Error, Result};
use crate::files;
use crate::precision::{Quant, StateType};

const FORMAT: u32 = 1;
const CHECKPOINTS: u64 = 256;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Document {
    format: Option<u32>,
    pub name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    pub published_parameters: Option<f64>,
    /// The published figure counts the draft layer too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub published_with_draft: bool,
    architecture: Option<String>,
    like: Option<String>,
    endpoint: Option<Endpoint>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    needs_remote_code: bool,
    hidden: u32,
    residual_streams: Option<u32>,
    vocabulary: u32,
    max_context: u32,
    #[serde(default)]
    tied_embeddings: bool,
    vision_parameters: Option<u64>,
    state_dtype: Option<StateType>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    draft: Vec<String>,
    layers: Vec<LayersEntry>,
    draft_layers: Option<u32>,
    drafter: Option<Drafter>,
    acceptance: Option<TypicalAcceptance>,
    vision: Option<VisionEncoder>,
    blocks: BTreeMap<String, Block>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    parsers: ParsersByEngine,
    #[serde(default)]
    checkpoints: Vec<CheckpointEntry>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LayersEntry {
    repeat: u32,
    blocks: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckpointEntry {
    id: String,
    weights_of: Option<String>,
    quant: Option<Quant>,
    format: Option<CheckpointFormat>,
    group_size: Option<u32>,
    zero_points: Option<bool>,
    /// Required with `quant`: no default would be right for most checkpoints.
    unquantised: Option<Vec<Part>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    draft_quantised: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    weight_only: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    fp8_cache: bool,
    /// Parts stored in other types than `quant`, with the share of each.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    mixed: BTreeMap<Part, Shares>,
    parsers: Option<ParsersByEngine>,
}

impl Document {
    /// The file, its model (as yet without checkpoints), and every checkpoint that it lists.
    pub fn read(path: &Path, text: &str) -> Result<(Self, Model, Vec<Checkpoint>)> {
        let document: Self = files::parse_toml(path, text, FORMAT)?;
        let (model, checkpoints) = document.build().map_err(|error| error.at(path.display()))?;
        Ok((document, model, checkpoints))
    }

    fn build(&self) -> Result<(Model, Vec<Checkpoint>)> {
        let layers = self.layers.iter().map(|entry| {
            Ok(Layers {
                repeat: entry.repeat,
                blocks: self.named_blocks(&entry.blocks)?,
            })
        });
        let mut model = Model {
            name: self.name.clone(),
            architecture: self.architecture.clone(),
            like: self.like.as_deref().map(|family| Like {
                family: files::excerpt(family),
                ..Like::default()
            }),
            endpoint: self.endpoint.unwrap_or_default(),
            needs_remote_code: self.needs_remote_code,
            parsers: self.parsers.clone(),
            hidden: self.hidden,
            residual_streams: self.residual_streams.unwrap_or(1),
            vocabulary: self.vocabulary,
            tied_embeddings: self.tied_embeddings,
            max_context: self.max_context,
            layers: layers.collect::<Result<_>>()?,
            draft: self.named_blocks(&self.draft)?,
            draft_layers: self.draft_layers.unwrap_or(1),
            drafter: self.drafter.clone(),
            acceptance: self.acceptance.clone(),
            vision_parameters: self.vision_parameters.unwrap_or(0),
            vision: self.vision.clone(),
            state_dtype: self.state_dtype.unwrap_or(StateType::Fp32),
            checkpoints: Vec::new(),
        };
        model.check()?;
        if let (None, Some(encoder)) = (self.vision_parameters, &model.vision) {
            model.vision_parameters = encoder.parameters(model.hidden) as u64;
        }
        check_names(&self.parsers)?;
        self.check_all_blocks_used()?;
        let checkpoints = self.checkpoints(&model)?;
        Ok((model, checkpoints))
    }

    fn named_blocks(&self, names: &[String]) -> Result<Vec<Block>> {
        let find = |name: &String| {
            let block = self.blocks.get(name).cloned();
            block.ok_or_else(|| Error::unknown("block", name, self.blocks.keys()))
        };
        names.iter().map(find).collect()
    }

    fn check_all_blocks_used(&self) -> Result<()> {
        let used = |name| {
            self.draft.contains(name) || self.layers.iter().any(|entry| entry.blocks.contains(name))
        };
        match self.blocks.keys().find(|name| !used(*name)) {
            Some(name) => Err(Error::input(format!("block `{name}` is in no layer"))),
            None => Ok(()),
        }
    }

    fn checkpoints(&self, model: &Model) -> Result<Vec<Checkpoint>> {
        if self.checkpoints.is_empty() {
            check_id(&self.name).map_err(|error| error.at("name"))?;
            return Ok(vec![Checkpoint::published(&self.name, [], false)]);
        }
        let count = self.checkpoints.len() as u64;
        within("the number of checkpoints", count, CHECKPOINTS)?;
        let parts = model.parts();
        let build = |(index, entry): (usize, &CheckpointEntry)| {
            let place = |error: Error| error.at(format!("checkpoint {}", index + 1));
            entry.build(model, &parts).map_err(place)
        };
        self.checkpoints.iter().enumerate().map(build).collect()
    }

    /// The name of `block`, which is added if it is new.
    fn name_block(&mut self, block: &Block) -> String {
        if let Some((name, _)) = self.blocks.iter().find(|(_, known)| *known == block) {
            return name.clone();
        }
        let kind = block.kind();
        let name = match self.blocks.values().filter(|b| b.kind() == kind).count() {
            0 => kind.to_owned(),
            others => format!("{kind}_{}", others + 1),
        };
        self.blocks.insert(name.clone(), block.clone());
        name
    }

    fn name_blocks(&mut self, blocks: &[Block]) -> Vec<String> {
        blocks.iter().map(|block| self.name_block(block)).collect()
    }
}

impl CheckpointEntry {
    fn build(&self, model: &Model, parts: &[Part]) -> Result<Checkpoint> {
        check_id(&self.id)?;
        self.weights_of.as_deref().map_or(Ok(()), check_id)?;
        self.parsers.as_ref().map_or(Ok(()), check_names)?;
        let quant = self.quant.unwrap_or(Quant::Bf16);
        let unquantised = match (&self.unquantised, quant) {
            (None, Quant::Bf16) => &[][..],
            (Some(_), Quant::Bf16) => return Err(Error::input("`unquantised` needs a `quant`")),
            (Some(parts), _) => parts,
            (None, _) => {
                return Err(Error::input(
                    "`quant` needs `unquantised`, the parts left in BF16, such as [\"router\", \"head\"]",
                ));
            }
        };
        if let Some(part) = unquantised.iter().find(|p| self.mixed.contains_key(p)) {
            return Err(Error::input(format!(
                "`{part}` is in both `unquantised` and `mixed`"
            )));
        }
        for (part, shares) in &self.mixed {
            let total: f64 = shares.values().sum();
            if !shares.values().all(|share| *share >= 0.0) || (total - 1.0).abs() > 0.01 {
                return Err(Error::input(format!(
                    "the shares of `mixed.{part}` must be from 0 to 1, and sum to 1"
                )));
            }
        }
        let whole = Shares::from([(quant, 1.0)]);
        let stored = parts
            .iter()
            .filter(|part| !unquantised.contains(part))
            .map(|part| (*part, self.mixed.get(part).unwrap_or(&whole).clone()));
        if self.draft_quantised && model.drafter.is_some() {
            return Err(Error::input(
                "`draft_quantised` is for an MTP layer; a `drafter` is planned in BF16",
            ));
        }
        let draft_quantised = self.draft_quantised && !model.draft.is_empty();
        let checkpoint = Checkpoint::from_shares(&self.id, stored.collect(), draft_quantised);
        if checkpoint.quantised.is_empty() && self.format.is_some_and(|f| f != checkpoint.format) {
            return Err(Error::input("`format` needs a `quant`"));
        }
        if !checkpoint.has_int4() && (self.group_size.is_some() || self.zero_points.is_some()) {
            return Err(Error::input(
                "`group_size` and `zero_points` are for int4 and w4a8",
            ));
        }
        let format = self.format.unwrap_or(checkpoint.format);
        Ok(Checkpoint {
            weights_of: self.weights_of.as_ref().unwrap_or(&model.name).clone(),
            parsers: self.parsers.clone(),
            format,
            int4_groups: Int4Groups {
                size: self.group_size.unwrap_or(checkpoint.int4_groups.size),
                zero_points: self.zero_points.unwrap_or(false),
            },
            weight_only: self.weight_only,
            fp8_cache: self.fp8_cache,
            ..checkpoint
        })
    }

    fn from_checkpoint(model: &Model, checkpoint: &Checkpoint) -> Self {
        let quant = Some(checkpoint.main_quant()).filter(|quant| *quant != Quant::Bf16);
        let mut mixed = checkpoint.quantised.clone();
        mixed.retain(|_, shares| shares.keys().any(|other| Some(*other) != quant));
        let usual = CheckpointFormat::usual_for(checkpoint.main_quant());
        let groups = checkpoint.has_int4().then_some(checkpoint.int4_groups);
        Self {
            id: checkpoint.id.clone(),
            weights_of: Some(checkpoint.weights_of.clone()).filter(|name| *name != model.name),
            parsers: checkpoint.parsers.clone(),
            quant,
            format: Some(checkpoint.format).filter(|format| *format != usual),
            group_size: groups.map(|groups| groups.size),
            zero_points: groups.map(|groups| groups.zero_points),
            unquantised: quant.map(|_| model.unquantised(checkpoint)),
            draft_quantised: checkpoint.draft_quantised,
            weight_only: checkpoint.weight_only,
            fp8_cache: checkpoint.fp8_cache,
            mixed,
        }
    }
}

impl Model {
    /// Reads the text of a model file. The model is named by `path`, which finds it again.
    pub(super) fn from_toml(path: &Path, text: &str) -> Result<Self> {
        let (_, mut model, checkpoints) = Document::read(path, text)?;
        model.name = path.display().to_string();
        Ok(model.with_checkpoints(checkpoints))
    }

    /// The text of a model file that reads back as this model.
    pub fn to_toml(&self) -> Result<String> {
        let published = self.checkpoints.iter().filter(|c| !c.quantised_at_load);
        let mut document = Document {
            format: Some(FORMAT),
            name: self.name.clone(),
            aliases: Vec::new(),
            published_parameters: None,
            like: self.like.as_ref().map(|like| like.family.clone()),
            endpoint: Some(self.endpoint).filter(|own| *own != Endpoint::Completions),
            published_with_draft: false,
            architecture: self.architecture.clone(),
            needs_remote_code: self.needs_remote_code,
            parsers: self.parsers.clone(),
            hidden: self.hidden,
            residual_streams: Some(self.residual_streams).filter(|streams| *streams > 1),
            vocabulary: self.vocabulary,
            max_context: self.max_context,
            tied_embeddings: self.tied_embeddings,
            vision_parameters: Some(self.vision_parameters).filter(|count| *count > 0),
            state_dtype: Some(self.state_dtype).filter(|state| *state != StateType::Fp32),
            vision: self.vision.clone(),
            draft: Vec::new(),
            draft_layers: Some(self.draft_layers).filter(|layers| *layers > 1),
            drafter: self.drafter.clone(),
            acceptance: self.acceptance.clone(),
            layers: Vec::new(),
            blocks: BTreeMap::new(),
            checkpoints: published
                .map(|checkpoint| CheckpointEntry::from_checkpoint(self, checkpoint))
                .collect(),
        };
        for layers in &self.layers {
            let (repeat, blocks) = (layers.repeat, document.name_blocks(&layers.blocks));
            document.layers.push(LayersEntry { repeat, blocks });
        }
        document.draft = document.name_blocks(&self.draft);
        toml::to_string(&document).map_err(|cause| Error::Failed(cause.to_string()))
    }
}
