//! Searches for an order of a history's operations that respects real time and gives every recorded reply.

use std::cmp::Reverse;
use std::collections::HashSet;

use kermes::Value;

use crate::model::{Action, State};

#[derive(Debug)]
pub struct Operation {
    pub called: u64,
    pub returned: u64,
    pub action: Action,
    pub told: Told,
}

#[derive(Debug)]
pub enum Told {
    Reply(Value),
    /// As `Debug` writes the reply.
    Text(String),
    /// A process was killed, so the action took effect before its return or never.
    Nothing,
}

impl Told {
    fn allows(&self, reply: &Value) -> bool {
        match self {
            Self::Reply(told) => told == reply,
            Self::Text(told) => *told == format!("{reply:?}"),
            Self::Nothing => true,
        }
    }
}

/// Each client's operations are in the order that it made them.
pub fn is_linearizable(clients: &[Vec<Operation>]) -> bool {
    // A point in the search is how far each client has got, and the state there. None is explored twice.
    let start = (vec![0; clients.len()], State::default());
    let (mut seen, mut to_explore) = (HashSet::from([start.clone()]), vec![start]);
    while let Some((progress, state)) = to_explore.pop() {
        let next = clients
            .iter()
            .zip(&progress)
            .enumerate()
            .filter_map(|(client, (all, &done))| Some((client, all.get(done)?)));
        let Some(first_return) = next.clone().map(|(_, operation)| operation.returned).min() else {
            return true;
        };
        let mut choices: Vec<_> = next.filter(|(_, operation)| operation.called <= first_return).collect();
        // A read that fits now loses nothing by coming first.
        let fits = |(_, read): &&(_, &Operation)| {
            read.action.is_read() && read.told.allows(&state.clone().apply(&read.action))
        };
        if let Some(&read) = choices.iter().find(fits) {
            choices = vec![read];
        }
        // The last is tried first, and most operations take effect in the order of their returns.
        choices.sort_by_key(|(_, operation)| Reverse(operation.returned));
        for (client, operation) in choices {
            let (mut progress, mut applied) = (progress.clone(), state.clone());
            progress[client] += 1;
            let applied = operation.told.allows(&applied.apply(&operation.action)).then_some(applied);
            let skipped = matches!(operation.told, Told::Nothing).then(|| state.clone());
            let points = applied.into_iter().chain(skipped).map(|state| (progress.clone(), state));
            to_explore.extend(points.filter(|point| seen.insert(point.clone())));
        }
    }
    false
}
