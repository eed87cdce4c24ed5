//! Reads a config of an unknown architecture as a known family, and finds the nearest family.

use super::family::{Family, harmless_keys};
use super::fields::{self, Fields, Object};
use super::{Source, describe, read_as};
use crate::error::{Error, Result};
use crate::files::excerpt;
use crate::model::{Like, Model, catalogue};

/// The model of the checkpoint `id`, read as the family or catalogue model that `like` names.
pub fn read(id: &str, config: &Source, quant_config: Option<&Source>, like: &str) -> Result<Model> {
    let family = family_named(like).map_err(|error| error.at("`like`"))?;
    let place = |error: Error| error.at(&config.place);
    let object = fields::parse(&config.text).map_err(place)?;
    let top = Fields::new(&object);
    if Family::of(&top).is_ok_and(|own| own.name() == family.name()) {
        return super::read(id, config, quant_config);
    }
    let stated = top
        .texts("architectures")
        .map_err(place)?
        .unwrap_or_default();
    let architecture = stated
        .first()
        .copied()
        .or(top.text("model_type").map_err(place)?);
    let (known, unknown) = without_unknown_tower(&object, &family);
    let top = Fields::new(&known);
    let place = format!("{}, read as {}", config.place, family.name());
    let mut model = read_as(id, (&place, &top), quant_config, &family)?;
    let mut unread = unread(&top, &family)?;
    unread.extend(unknown.then(|| TOWER.to_owned()));
    // The family's engine rules apply, but its style of output says nothing of this model's.
    model.architecture = family.architectures.first().cloned();
    model.endpoint = Default::default();
    model.parsers.clear();
    model.needs_remote_code = false;
    model.like = Some(Like {
        family: family.name().to_owned(),
        architecture: architecture.map(excerpt),
        is_given: true,
        unread,
        stored: None,
    });
    Ok(model)
}

fn family_named(name: &str) -> Result<Family> {
    Family::named(name).or_else(|unknown| {
        let architecture = catalogue::find(name)?.and_then(|model| model.architecture);
        architecture.map_or(Err(unknown), |name| Family::named(&name))
    })
}

const TOWER: &str = "vision_config";
/// Less than a name counts for, and so less than one key.
const KEYS_FOR_A_VOCABULARY: f64 = 0.4;

/// With whether the config has a tower that the family cannot read, which is then left out.
fn without_unknown_tower(object: &Object, family: &Family) -> (Object, bool) {
    let config = Fields::new(object).child(TOWER);
    let is_unknown = match (config, family.vision) {
        (Ok(None), _) => false,
        (Ok(Some(config)), Some(tower)) => tower.parameters(&config, 1).is_err(),
        _ => true,
    };
    let mut known = object.clone();
    known.retain(|key, _| !(is_unknown && key == TOWER));
    (known, is_unknown)
}

/// The keys that reading has not asked for, but for those that never bear on speed or memory.
fn unread(top: &Fields, family: &Family) -> Result<Vec<String>> {
    let harmless = [&harmless_keys()?[..], family.harmless_keys.as_slice()].concat();
    let nested = top.child("text_config")?;
    let mut keys = Vec::from_iter(nested.iter().chain([top]).flat_map(Fields::unread));
    // A key of the text model may be repeated outside it.
    let is_repeated = |key: &str| {
        nested
            .as_ref()
            .is_some_and(|own| own.keys().any(|own| own == key))
    };
    keys.retain(|key| {
        let name = key.rsplit('.').next().unwrap_or(key);
        let fits = |pattern: &String| match pattern.strip_prefix('*') {
            Some(ending) => name.ends_with(ending),
            None => name == pattern,
        };
        !is_repeated(key) && !harmless.iter().any(fits)
    });
    Ok(keys)
}

/// What to try for a config whose architecture is unknown: the family that leaves the fewest of its
/// keys unread. A like name or the same vocabulary is a sign of kinship, and breaks near ties.
pub(super) fn suggestion(object: &Object) -> Result<String> {
    let top = Fields::new(object);
    let mut own = top.texts("architectures")?.unwrap_or_default();
    own.extend(top.text("model_type")?);
    let own = Vec::from_iter(own.into_iter().take(4).map(|name| stem(&excerpt(name))));
    let text = top.child("text_config")?.unwrap_or(top.clone());
    let vocabulary = text.get("vocab_size").and_then(|size| size.as_u64());
    let models = catalogue::entries()?.into_iter().map(|entry| entry.model());
    let kin = models.filter(|model| Some(model.vocabulary.into()) == vocabulary);
    let kin = Vec::from_iter(kin.filter_map(|model| model.architecture));
    let mut nearest: Option<(f64, usize, String)> = None;
    for family in Family::all()? {
        let (known, lacks_tower) = without_unknown_tower(object, &family);
        let top = Fields::new(&known);
        if describe(&top, &family).is_err() {
            continue;
        }
        let missed = unread(&top, &family)?.len() + usize::from(lacks_tower);
        let pairs = family
            .names()
            .flat_map(|name| own.iter().map(|own| (own, stem(name))));
        let likeness = pairs.map(|(own, name)| strsim::normalized_levenshtein(own, &name));
        // A name that shares less than half of its letters is no sign of kinship.
        let distance = missed as f64 - likeness.filter(|share| *share >= 0.5).fold(0.0, f64::max);
        let is_kin = family.architectures.iter().any(|name| kin.contains(name));
        let distance = distance - KEYS_FOR_A_VOCABULARY * f64::from(is_kin);
        if nearest.as_ref().is_none_or(|(least, ..)| distance < *least) {
            nearest = Some((distance, missed, family.name().to_owned()));
        }
    }
    Ok(match nearest {
        Some((_, missed, name)) => format!(
            "The nearest family is {name}, which understands {} of its keys; --like {name} reads it as one",
            match missed {
                0 => "all".to_owned(),
                _ => format!("all but {missed}"),
            }
        ),
        None => {
            "No known family has its keys, so --like cannot read it; describe it in a model file"
                .into()
        }
    })
}

fn stem(name: &str) -> String {
    let name = name.to_lowercase();
    name.split("forc").next().unwrap_or(&name).to_owned()
}
