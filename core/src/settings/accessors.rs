//! Typed readings of the settings that the engine uses.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Class, ClientClass, Id, OutputLimit, SavePoint, Settings, lists};
use crate::types::PackedLimits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictionPolicy {
    VolatileLru,
    VolatileLfu,
    VolatileRandom,
    VolatileTtl,
    VolatileLrm,
    AllKeysLru,
    AllKeysLfu,
    AllKeysRandom,
    AllKeysLrm,
    NoEviction,
}

impl EvictionPolicy {
    pub(super) const NAMES: &[&str] = &[
        "volatile-lru",
        "volatile-lfu",
        "volatile-random",
        "volatile-ttl",
        "volatile-lrm",
        "allkeys-lru",
        "allkeys-lfu",
        "allkeys-random",
        "allkeys-lrm",
        "noeviction",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppendFsync {
    EverySecond,
    Always,
    No,
}

macro_rules! numbers {
    ($($accessor:ident: $type:ty = $name:literal;)*) => {$(
        #[doc = concat!("`", $name, "`")]
        #[inline]
        pub fn $accessor(&self) -> $type {
            self.number(const { Id::of($name) }) as $type
        }
    )*};
}

impl Settings {
    numbers! {
        databases: usize = "databases";
        set_max_intset_entries: usize = "set-max-intset-entries";
        list_max_listpack_size: i32 = "list-max-listpack-size";
        stream_node_max_entries: usize = "stream-node-max-entries";
        stream_node_max_bytes: usize = "stream-node-max-bytes";
        stream_idmp_duration: u64 = "stream-idmp-duration";
        stream_idmp_maxsize: usize = "stream-idmp-maxsize";
        hll_sparse_max_bytes: usize = "hll-sparse-max-bytes";
        proto_max_bulk_len: usize = "proto-max-bulk-len";
        client_query_buffer_limit: usize = "client-query-buffer-limit";
        maxclients: usize = "maxclients";
        maxmemory: usize = "maxmemory";
        maxmemory_samples: usize = "maxmemory-samples";
        lfu_log_factor: u32 = "lfu-log-factor";
        lfu_decay_time: u32 = "lfu-decay-time";
    }

    #[inline]
    fn packed_limits(&self, entries: Id, value: Id) -> PackedLimits {
        PackedLimits { entries: self.number(entries) as usize, value: self.number(value) as usize }
    }

    #[inline]
    pub fn hash_limits(&self) -> PackedLimits {
        self.packed_limits(
            const { Id::of("hash-max-listpack-entries") },
            const { Id::of("hash-max-listpack-value") },
        )
    }

    #[inline]
    pub fn set_limits(&self) -> PackedLimits {
        self.packed_limits(
            const { Id::of("set-max-listpack-entries") },
            const { Id::of("set-max-listpack-value") },
        )
    }

    #[inline]
    pub fn sorted_set_limits(&self) -> PackedLimits {
        self.packed_limits(
            const { Id::of("zset-max-listpack-entries") },
            const { Id::of("zset-max-listpack-value") },
        )
    }

    #[inline]
    pub fn maxmemory_policy(&self) -> EvictionPolicy {
        match self.number(const { Id::of("maxmemory-policy") }) {
            0 => EvictionPolicy::VolatileLru,
            1 => EvictionPolicy::VolatileLfu,
            2 => EvictionPolicy::VolatileRandom,
            3 => EvictionPolicy::VolatileTtl,
            4 => EvictionPolicy::VolatileLrm,
            5 => EvictionPolicy::AllKeysLru,
            6 => EvictionPolicy::AllKeysLfu,
            7 => EvictionPolicy::AllKeysRandom,
            8 => EvictionPolicy::AllKeysLrm,
            _ => EvictionPolicy::NoEviction,
        }
    }

    #[inline]
    pub fn notify_keyspace_events(&self) -> Class {
        Class::from_bits_retain(self.number(const { Id::of("notify-keyspace-events") }) as u32)
    }

    /// Zero means that a script is never reported as busy.
    #[inline]
    pub fn busy_reply_threshold(&self) -> Duration {
        Duration::from_millis(self.number(const { Id::of("busy-reply-threshold") }) as u64)
    }

    #[inline]
    pub fn appendfsync(&self) -> AppendFsync {
        match self.number(const { Id::of("appendfsync") }) {
            0 => AppendFsync::EverySecond,
            1 => AppendFsync::Always,
            _ => AppendFsync::No,
        }
    }

    /// `None` until it is set.
    pub fn appendonly(&self) -> Option<bool> {
        let id = const { Id::of("appendonly") };
        self.is_set(id).then(|| self.is_on(id))
    }

    pub fn save(&self) -> Vec<SavePoint> {
        lists::save_points(&self.text(const { Id::of("save") })).unwrap_or_default()
    }

    /// Whether `save ""` and `appendonly no` have both been asked for.
    pub fn is_memory_only(&self) -> bool {
        self.appendonly() == Some(false) && self.save().is_empty()
    }

    pub fn dir(&self) -> PathBuf {
        self.path(const { Id::of("dir") }).unwrap_or_else(|| ".".into())
    }

    pub fn dbfilename(&self) -> PathBuf {
        self.path(const { Id::of("dbfilename") }).unwrap_or_default()
    }

    /// A relative one starts at `dir`.
    pub fn aclfile(&self) -> Option<PathBuf> {
        self.path(const { Id::of("aclfile") }).map(|path| self.dir().join(path))
    }

    /// Whether a new user starts with all channels.
    pub fn gives_all_channels(&self) -> bool {
        self.text(const { Id::of("acl-pubsub-default") }) == b"allchannels"
    }

    /// `None` for an empty value.
    pub fn path(&self, id: Id) -> Option<PathBuf> {
        Some(self.text(id)).filter(|text| !text.is_empty()).map(|text| OsString::from_vec(text).into())
    }

    /// The words of a list, such as `bind`.
    pub fn words(&self, id: Id) -> Vec<String> {
        lists::words(&self.text(id)).iter().map(|word| String::from_utf8_lossy(word).into_owned()).collect()
    }

    #[inline]
    pub fn output_limit(&self, class: ClientClass) -> OutputLimit {
        let [hard, soft, soft_seconds] =
            self.output_limits[class as usize].each_ref().map(|part| part.load(Relaxed));
        OutputLimit { hard: hard as usize, soft: soft as usize, soft_seconds }
    }
}
