//! Running a batch on a node of a cluster.

use super::{Call, Halt, Progress, Turn};
use crate::client::Modes;

impl Turn<'_> {
    /// Calls that a pass covers run as on a lone server, with all its fast paths. Admission routes the others.
    #[inline(never)]
    pub(super) fn run_routed(
        &mut self,
        input: &mut &[u8],
        mut calls: &[Call],
        arguments: &[&[u8]],
        progress: &mut Progress,
    ) -> Option<Halt> {
        // The thread has a reference of its own, because counting one more would write to a shared line.
        let cluster = self.scratch.cluster.take().or_else(|| self.worker.engine().cluster.clone());
        let mut halt = None;
        while !calls.is_empty() && halt.is_none() {
            let pass = cluster.as_ref().and_then(|cluster| cluster.pass(self.client));
            let covered = pass.as_ref().map_or(0, |pass| {
                let is_covered = |call: &&Call| match call.key {
                    Some(key) => pass.covers_key(call.command, key.name),
                    None => pass.covers(call.command, &arguments[call.start..call.end]),
                };
                calls.iter().take_while(is_covered).count()
            });
            let pass = pass.filter(|_| covered > 0);
            let (now, later) = calls.split_at(covered.max(1));
            self.client.modes.set(Modes::ROUTED, pass.is_none());
            halt = self.run_batch(input, now, arguments, progress);
            self.client.modes.insert(Modes::ROUTED);
            drop(pass);
            calls = later;
        }
        self.scratch.cluster = cluster;
        halt
    }
}
