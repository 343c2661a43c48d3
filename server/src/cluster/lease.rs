//! A member's lease in etcd, and the thread that keeps it.
//!
//! etcd counts a lease's time from when a renewal reaches it. The node counts from before it sent the renewal, and
//! stops a tenth early in case the clocks run at different rates. So it has stopped before it can be replaced.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use kermes::cluster::{Cluster, uptime};
use parking_lot::Mutex;
use serde_json::json;

use super::etcd::{Etcd, PATIENCE, number};

const RETRY: Duration = Duration::from_millis(100);

/// Dropping it stops the node from serving, and leaves the lease to run out.
pub struct Lease {
    pub id: i64,
    /// The `cluster-node-timeout` that it was granted for.
    pub wanted: Duration,
    /// By [`uptime`].
    pub granted: Duration,
    length: Duration,
    cluster: Arc<Cluster>,
    /// The end of the node's service moves only under this lock, and only while it is true.
    is_held: Arc<Mutex<bool>>,
}

fn end(sent: Duration, length: Duration) -> Duration {
    sent + length * 9 / 10
}

pub fn revoke(etcd: &Etcd, id: i64) -> Result<(), String> {
    etcd.call("lease/revoke", &json!({"ID": id.to_string()}), PATIENCE).map(drop)
}

impl Lease {
    /// etcd takes whole seconds, and raises a short lease to its own least.
    pub fn grant(etcd: &Etcd, cluster: &Arc<Cluster>, wanted: Duration) -> Result<Self, String> {
        const A_YEAR: u64 = 365 * 86_400;
        let granted = uptime();
        let answer =
            etcd.call("lease/grant", &json!({"TTL": wanted.as_secs().clamp(1, A_YEAR)}), PATIENCE)?;
        let (id, length) = (number(&answer["ID"]), Duration::from_secs(number(&answer["TTL"]) as u64));
        Ok(Self { id, wanted, granted, length, cluster: Arc::clone(cluster), is_held: Arc::new(true.into()) })
    }

    pub fn is_held(&self) -> bool {
        *self.is_held.lock()
    }

    pub fn first_end(&self) -> Duration {
        end(self.granted, self.length)
    }

    /// Lets the node serve. Its routes must be no older than its presence under this lease.
    pub fn keep(&self, etcd: &Arc<Etcd>) -> Result<(), String> {
        let (etcd, cluster, is_held) =
            (Arc::clone(etcd), Arc::clone(&self.cluster), Arc::clone(&self.is_held));
        let (request, length, mut due) =
            (json!({"ID": self.id.to_string()}), self.length, self.granted + self.length / 4);
        cluster.set_lease_end(self.first_end());
        let renew = move || loop {
            thread::sleep(due.saturating_sub(uptime()));
            if !*is_held.lock() {
                return;
            }
            let sent = uptime();
            let answer = etcd.call("lease/keepalive", &request, PATIENCE.min(length / 4));
            let mut is_held = is_held.lock();
            match answer.map(|answer| number(&answer["TTL"])) {
                _ if !*is_held => {}
                Ok(seconds @ 1..) => {
                    cluster.set_lease_end(end(sent, Duration::from_secs(seconds as u64)));
                    due = sent + length / 4;
                }
                Ok(_) => {
                    *is_held = false;
                    cluster.set_lease_end(Duration::ZERO);
                }
                Err(reason) => {
                    tracing::debug!("The lease was not renewed: {reason}");
                    due = uptime() + RETRY;
                }
            }
        };
        super::spawn("kermes-lease", renew)
    }

    /// Stops renewing, where another lease is about to take over without a break.
    pub fn abandon(&self) {
        *self.is_held.lock() = false;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut is_held = self.is_held.lock();
        if std::mem::take(&mut *is_held) {
            self.cluster.set_lease_end(Duration::ZERO);
        }
    }
}
