//! The most load that one deployment carries within the targets.

use crate::command::Reading;
use crate::predict::Estimate;
use crate::search::{Bisection, MAX_SEARCHED_USERS, RATES, Target, rate};
use crate::serving::{Conditions, Load, Method, Targets};

/// The same targets and kind of load, for every deployment that is compared.
#[derive(Clone, Copy)]
pub struct Judge {
    pub targets: Targets,
    /// Left out, as the question calls for.
    pub method: Option<Method>,
}

pub fn tokens(estimate: &Estimate) -> f64 {
    estimate.outcome.output_tokens_per_s.0
}

impl Judge {
    pub fn estimate(&self, reading: &Reading, load: Load) -> Option<Estimate> {
        let conditions = reading.question.conditions(load);
        let conditions = Conditions {
            targets: &self.targets,
            method: self.method.or(conditions.method),
            ..conditions
        };
        (reading
            .question
            .estimate_under(&reading.deployment, conditions))
        .ok()
    }

    pub fn is_met(&self, estimate: &Estimate) -> bool {
        let (targets, outcome) = (&self.targets, &estimate.outcome);
        let chances = targets
            .confidence
            .zip(estimate.uncertainty.meet_probability);
        !outcome.overloaded
            && !Target::ALL
                .iter()
                .any(|target| target.is_missed(targets, outcome))
            && chances.is_none_or(|(asked, chance)| chance >= asked)
    }

    /// The estimate, if it meets the targets.
    pub fn at(&self, reading: &Reading, load: Load) -> Option<Estimate> {
        self.estimate(reading, load)
            .filter(|estimate| self.is_met(estimate))
    }

    /// At the highest load of the kind of `guess`, to within about a percent.
    pub fn capacity(&self, reading: &Reading, guess: Load) -> Option<Estimate> {
        let start = match guess {
            Load::Rate(guess) => {
                let bisection = Bisection::new(RATES.index(guess.0), 8).within(2);
                let found =
                    bisection.highest(0..=RATES.last_index, |index| self.at(reading, rate(index)));
                return found.map(|(_, estimate)| estimate);
            }
            Load::Concurrency(users) => users,
        };
        let (deployment, traffic) = (&reading.deployment, &reading.question.traffic);
        let ranks = deployment
            .pool
            .workers
            .saturating_mul(deployment.pool.layout.dp);
        let policy = deployment.worker().policy(traffic);
        // Any more would only queue, unless some of them are between two requests.
        let on_rank = match traffic.conversations {
            Some(_) => MAX_SEARCHED_USERS,
            None => policy.most_that_fit(traffic).clamp(1, MAX_SEARCHED_USERS),
        };
        let most = on_rank
            .saturating_mul(ranks)
            .min(crate::limits::CONCURRENCY);
        let most = most.min(traffic.requests.unwrap_or(most));
        let bisection = Bisection::new(start, 1 + start / 25).within(1 + start.min(most) / 200);
        let found = bisection.highest(1..=most, |users| self.at(reading, Load::Concurrency(users)));
        found.map(|(_, estimate)| estimate)
    }

    /// A judge by the solver, to choose among alternatives before one is simulated. Its targets are
    /// scaled by how far the solver is from this simulated estimate.
    pub fn screen(&self, reading: &Reading, simulated: &Estimate) -> Self {
        let mut screen = Self {
            targets: Targets {
                percentile: None,
                confidence: None,
                ..self.targets
            },
            method: Some(Method::Steady),
        };
        let solved = screen.estimate(reading, simulated.load);
        for target in Target::ALL {
            let bias = solved.as_ref().map(|solved| {
                target.achieved(&screen.targets, &solved.outcome)
                    / target.achieved(&self.targets, &simulated.outcome)
            });
            let bias = bias
                .filter(|bias| bias.is_finite() && *bias > 0.0)
                .unwrap_or(1.0);
            screen.targets = target.set(
                screen.targets,
                target.of(&self.targets).map(|limit| limit * bias),
            );
        }
        screen
    }
}
