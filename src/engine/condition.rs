//! The one language of a profile's conditions, such as `recurrent role=prefill pp>1 !all_to_all`.

use std::cmp::Ordering;

use serde::Deserialize;

use super::fact::{Fact, Facts, Kind, Stage, Value};
use crate::error::{Error, Result};

/// Terms that must all hold. It may name facts up to the [`Stage`] given, which is checked on load.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Condition<const LATEST: Stage> {
    terms: Vec<Term>,
    stage: Stage,
}

#[derive(Clone, Debug, PartialEq)]
struct Term {
    fact: Fact,
    test: Test,
    negated: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    /// Neither zero nor blank.
    IsSet,
    /// `width%128` holds if there is a remainder.
    Remainder(f64),
    Among(Vec<String>),
    Number(Ordering, f64),
    Fact(Ordering, Fact),
}

/// Each sign with the comparison that it makes or negates. Longer signs come first.
const SIGNS: [(&str, Ordering, bool); 6] = [
    ("!=", Ordering::Equal, true),
    (">=", Ordering::Less, true),
    ("<=", Ordering::Greater, true),
    ("=", Ordering::Equal, false),
    ("<", Ordering::Less, false),
    (">", Ordering::Greater, false),
];

impl<const LATEST: Stage> Condition<LATEST> {
    pub fn holds(&self, facts: &impl Facts) -> bool {
        self.terms.iter().all(|term| term.holds(facts))
    }

    pub fn any_holds(conditions: &[Self], facts: &impl Facts) -> bool {
        conditions.iter().any(|condition| condition.holds(facts))
    }

    /// The stage at which all its facts are known.
    pub fn stage(&self) -> Stage {
        self.stage
    }
}

impl<const LATEST: Stage> TryFrom<String> for Condition<LATEST> {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let mut condition = Self::default();
        for word in text.split_whitespace() {
            let term = Term::parse(word).map_err(|error| error.at(format!("`{word}`")))?;
            condition.stage = condition.stage.max(term.stage());
            if condition.stage > LATEST {
                let cause = format!("`{word}` is not yet known where this condition applies");
                return Err(Error::input(cause));
            }
            condition.terms.push(term);
        }
        // Later facts are slower to find, so the earlier ones get to rule a condition out first.
        condition.terms.sort_by_key(Term::stage);
        Ok(condition)
    }
}

impl Term {
    fn parse(word: &str) -> Result<Self> {
        let split = |&(sign, order, negated)| Some((word.split_once(sign)?, order, negated));
        let Some(((name, operand), order, negated)) = SIGNS.iter().find_map(split) else {
            let plain = word.strip_prefix('!').unwrap_or(word);
            let (name, test) = match plain.split_once('%') {
                Some((name, by)) => (name, Test::Remainder(by.parse().map_err(Error::input)?)),
                None => (plain, Test::IsSet),
            };
            let fact: Fact = name.parse()?;
            if test != Test::IsSet && !matches!(fact.kind(), Kind::Number) {
                return Err(Error::input("only a number has a remainder"));
            }
            return Ok(Self {
                fact,
                test,
                negated: word.starts_with('!'),
            });
        };
        let fact: Fact = name.parse()?;
        let words = Vec::from_iter(operand.split('|').map(str::to_owned));
        let test = match (fact.kind(), Fact::find(operand)) {
            (Kind::Word(_) | Kind::Text, _) if order != Ordering::Equal => {
                return Err(Error::input("words are compared by `=` or `!=`"));
            }
            (Kind::Word(known), _) => {
                match words.iter().find(|word| !known().contains(&&***word)) {
                    Some(unknown) => return Err(Error::unknown(name, unknown, known())),
                    None => Test::Among(words),
                }
            }
            (Kind::Number, Some(other)) if matches!(other.kind(), Kind::Number) => {
                Test::Fact(order, other)
            }
            (Kind::Number, _) => {
                let neither = |_| Error::input("needs a number, or a fact that is one");
                Test::Number(order, operand.parse().map_err(neither)?)
            }
            (Kind::Text, Some(other)) => Test::Fact(order, other),
            (Kind::Text, None) => Test::Among(words),
        };
        Ok(Self {
            fact,
            test,
            negated,
        })
    }

    fn stage(&self) -> Stage {
        match self.test {
            Test::Fact(_, other) => self.fact.stage().max(other.stage()),
            _ => self.fact.stage(),
        }
    }

    fn holds(&self, facts: &impl Facts) -> bool {
        let passes = match (&self.test, facts.get(self.fact)) {
            (Test::IsSet, Value::Number(number)) => number != 0.0,
            (Test::IsSet, Value::Text(text)) => !text.is_empty(),
            (Test::Remainder(by), value) => matches!(value, Value::Number(n) if n % by != 0.0),
            (Test::Among(words), Value::Text(text)) => words.iter().any(|word| *word == text),
            (Test::Among(_), Value::Number(_)) => false,
            (Test::Number(order, other), value) => {
                value.partial_cmp(&Value::Number(*other)) == Some(*order)
            }
            (Test::Fact(order, other), value) => {
                value.partial_cmp(&facts.get(*other)) == Some(*order)
            }
        };
        passes != self.negated
    }
}
