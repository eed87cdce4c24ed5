//! The lists by which quantisation configs name modules: paths, `*` wildcards and `re:` expressions.

use regex::bytes::{RegexSet, RegexSetBuilder};
use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::files::excerpt;

const EXPRESSION_LETTERS: usize = 65_536;
/// Every pattern is tried on every layer, so the layers share these two allowances.
const WILDCARDS: usize = 500_000;
const COMPILED_BYTES: usize = 16 << 20;
/// Vision-language checkpoints put this before or after `model.`.
const WRAPPER: &str = "language_model.";

/// Gives a module the value of a pattern that names it, or names a module that holds it.
pub struct Patterns<T> {
    paths: FxHashMap<String, T>,
    wildcards: Vec<(Vec<String>, T)>,
    expressions: RegexSet,
    expression_values: Vec<T>,
}

impl<T: Copy> Patterns<T> {
    pub fn new(patterns: &[(impl AsRef<str>, T)], layers: usize) -> Result<Self> {
        let (mut paths, mut wildcards) = (FxHashMap::default(), Vec::new());
        let (mut expressions, mut expression_values) = (Vec::new(), Vec::new());
        for (pattern, value) in patterns {
            let pattern = pattern.as_ref();
            if let Some(expression) = pattern.strip_prefix("re:") {
                expressions.push(format!("^(?:{expression})"));
                expression_values.push(*value);
            } else if pattern.contains('*') {
                let bare = pattern.replace(WRAPPER, "");
                wildcards.push((bare.split('*').map(str::to_owned).collect(), *value));
            } else {
                paths.insert(pattern.replace(WRAPPER, ""), *value);
            }
        }
        let stars = patterns.iter().flat_map(|(p, _)| p.as_ref().matches('*'));
        at_most("wildcards", stars.count(), WILDCARDS / layers)?;
        let letters = expressions.iter().map(String::len).sum();
        at_most("letters of `re:` patterns", letters, EXPRESSION_LETTERS)?;
        let expressions = RegexSetBuilder::new(expressions)
            .unicode(false)
            .size_limit(COMPILED_BYTES / layers.max(16))
            .build()
            .map_err(|cause| {
                let cause = cause.to_string();
                let cause = excerpt(cause.lines().last().unwrap_or_default());
                Error::input(format!("a `re:` pattern cannot be read: {cause}"))
            })?;
        Ok(Self {
            paths,
            wildcards,
            expressions,
            expression_values,
        })
    }

    pub fn find(&self, module: &str) -> Option<T> {
        self.by_path(module)
            .or_else(|| self.by_wildcard(module))
            .or_else(|| self.by_expression(module))
    }

    /// A path is any run of whole components, so `gate` is not `gate_proj`.
    fn by_path(&self, module: &str) -> Option<T> {
        let starts = module.match_indices('.').map(|(dot, _)| dot + 1);
        let tails = [0].into_iter().chain(starts).map(|start| &module[start..]);
        let mut runs = tails.flat_map(with_parents);
        runs.find_map(|run| self.paths.get(run)).copied()
    }

    fn by_wildcard(&self, module: &str) -> Option<T> {
        let names = |pieces: &[String]| {
            module.starts_with(&pieces[0])
                && with_parents(module).any(|path| matches_wildcard(pieces, path))
        };
        let found = self.wildcards.iter().find(|(pieces, _)| names(pieces));
        found.map(|(_, value)| *value)
    }

    fn by_expression(&self, module: &str) -> Option<T> {
        if self.expressions.is_empty() {
            return None;
        }
        let spellings = [
            module.to_owned(),
            format!("{WRAPPER}{module}"),
            module.replacen("model.", &format!("model.{WRAPPER}"), 1),
        ];
        let first_match = |name: &String| self.expressions.matches(name.as_bytes()).iter().next();
        let index = spellings.iter().find_map(first_match)?;
        Some(self.expression_values[index])
    }
}

fn at_most(what: &str, count: usize, most: usize) -> Result<()> {
    if count <= most {
        return Ok(());
    }
    Err(Error::input(format!(
        "the quantisation has {count} {what}; the limit for this model is {most}"
    )))
}

fn with_parents(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0))
}

/// Whether `path` is these pieces in order, with anything between them.
fn matches_wildcard(pieces: &[String], path: &str) -> bool {
    let [first, middle @ .., last] = pieces else {
        return false;
    };
    let inner = path.strip_prefix(first.as_str());
    let inner = inner.and_then(|rest| rest.strip_suffix(last.as_str()));
    inner.is_some_and(|inner| {
        let after = |rest: &'_ str, piece: &String| rest.find(piece).map(|at| at + piece.len());
        let mut pieces = middle.iter();
        let end = pieces.try_fold(0, |at, piece| Some(at + after(&inner[at..], piece)?));
        end.is_some()
    })
}
