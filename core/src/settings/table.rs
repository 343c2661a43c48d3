//! Every setting, with Redis 8.8's name, default and range.
//!
//! A setting that affects safety or results is honoured or `refused`. Only those in the last group may be ignored.

use super::kind::{Setting, choice, integer, parsed, size, switch, text};
use super::{EvictionPolicy, class, lists};

const INT: i64 = i32::MAX as i64;
const LONG: i64 = i64::MAX;
const MB: i64 = 1 << 20;

const NO_YES_LOCAL: &[&str] = &["no", "yes", "local"];
const OUTPUT_LIMITS: &str = "normal 0 0 0 slave 268435456 67108864 60 pubsub 33554432 8388608 60";
const FACILITIES: &[&str] =
    &["user", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7"];

const NO_ACCESS_CONTROL: &str = "Kermes has no access control";
const NO_CLUSTER: &str = "Kermes has no cluster mode";
const NO_EVICTION: &str = "Kermes has no memory limit";
const NO_REPLICATION: &str = "Kermes has no replication";
const NO_TLS: &str = "Kermes has no TLS";
const UNSUPPORTED: &str = "Kermes supports only the default value";

#[rustfmt::skip]
pub(super) const TABLE: &[Setting] = &[
    // Data.
    integer("databases", 16, 1, INT).fixed(),
    integer("hash-max-listpack-entries", 512, 0, LONG).alias("hash-max-ziplist-entries"),
    size("hash-max-listpack-value", 64, 0, LONG).alias("hash-max-ziplist-value"),
    integer("set-max-intset-entries", 512, 0, LONG),
    integer("set-max-listpack-entries", 128, 0, LONG),
    integer("set-max-listpack-value", 64, 0, LONG),
    integer("zset-max-listpack-entries", 128, 0, LONG).alias("zset-max-ziplist-entries"),
    size("zset-max-listpack-value", 64, 0, LONG).alias("zset-max-ziplist-value"),
    integer("list-max-listpack-size", -2, -INT - 1, INT).alias("list-max-ziplist-size"),
    integer("stream-node-max-entries", 100, 0, LONG),
    size("stream-node-max-bytes", 4096, 0, LONG),
    integer("stream-idmp-duration", 100, 1, 86_400),
    integer("stream-idmp-maxsize", 100, 1, 10_000),
    size("hll-sparse-max-bytes", 3000, 0, LONG),
    parsed("notify-keyspace-events", "", class::parse),
    parsed("locale-collate", "", lists::locale),
    integer("busy-reply-threshold", 5000, 0, LONG).alias("lua-time-limit"),

    // Memory.
    size("maxmemory", 0, 0, LONG).refused(NO_EVICTION),
    choice("maxmemory-policy", EvictionPolicy::NoEviction as usize, EvictionPolicy::NAMES),
    integer("maxmemory-samples", 5, 1, 64),
    integer("lfu-log-factor", 10, 0, INT),
    integer("lfu-decay-time", 1, 0, INT),

    // Persistence.
    text("dir", ".").protected(),
    parsed("dbfilename", "dump.rdb", lists::file_name).protected(),
    parsed("save", "3600 1 300 100 60 10000", lists::save).list(),
    switch("appendonly", false),
    choice("appendfsync", 0, &["everysec", "always", "no"]),
    parsed("appenddirname", "appendonlydir", lists::file_name).fixed(),
    parsed("appendfilename", "appendonly.aof", lists::file_name).fixed(),
    switch("aof-load-truncated", true),
    integer("auto-aof-rewrite-percentage", 100, 0, INT),
    size("auto-aof-rewrite-min-size", 64 * MB, 0, LONG),
    switch("stop-writes-on-bgsave-error", true),
    switch("rdbcompression", true),

    // Listening.
    text("bind", "127.0.0.1 -::1").list().fixed(),
    integer("port", 6379, 0, 65_535).fixed(),
    text("unixsocket", "").fixed(),
    parsed("unixsocketperm", "0", lists::permissions).number(0).fixed(),
    integer("tcp-backlog", 511, 0, INT).fixed(),
    integer("tcp-keepalive", 300, 0, INT),
    integer("threads", 0, 0, 1024).fixed(),
    integer("metrics-port", 0, 0, 65_535).fixed(),
    text("bind-source-addr", "").refused(UNSUPPORTED),
    integer("socket-mark-id", 0, 0, u32::MAX as i64).fixed().refused(UNSUPPORTED),

    // Limits on clients.
    integer("maxclients", 10_000, 1, u32::MAX as i64),
    integer("timeout", 0, 0, INT),
    size("proto-max-bulk-len", 512 * MB, MB, LONG),
    size("client-query-buffer-limit", 1024 * MB, MB, LONG),
    parsed("client-output-buffer-limit", OUTPUT_LIMITS, lists::output_limits).list(),
    parsed("maxmemory-clients", "0", lists::size_or_percentage).number(0).refused(UNSUPPORTED),
    integer("tracking-table-max-keys", 1_000_000, 0, LONG),

    // Access.
    switch("protected-mode", true),
    text("requirepass", "").secret().refused(NO_ACCESS_CONTROL),
    text("aclfile", "").fixed().refused(NO_ACCESS_CONTROL),
    choice("acl-pubsub-default", 1, &["allchannels", "resetchannels"]),
    integer("acllog-max-len", 128, 0, LONG),
    choice("enable-protected-configs", 0, NO_YES_LOCAL).fixed(),
    choice("enable-debug-command", 0, NO_YES_LOCAL).fixed(),
    choice("enable-module-command", 0, NO_YES_LOCAL).fixed(),

    // TLS.
    integer("tls-port", 0, 0, 65_535).fixed().refused(NO_TLS),
    text("tls-cert-file", ""),
    text("tls-key-file", ""),
    text("tls-ca-cert-file", ""),
    text("tls-ca-cert-dir", ""),
    choice("tls-auth-clients", 1, &["no", "yes", "optional"]),
    text("tls-protocols", ""),
    text("tls-ciphersuites", ""),
    switch("tls-prefer-server-ciphers", false),
    switch("tls-session-caching", true),
    integer("tls-session-cache-size", 20_480, 0, INT),
    choice("tls-auth-clients-user", 1, &["CN", "off"]).refused(UNSUPPORTED),
    text("tls-ciphers", "").refused(UNSUPPORTED),
    text("tls-key-file-pass", "").secret().refused("Kermes cannot read an encrypted key"),

    // The process.
    switch("daemonize", false).fixed(),
    choice("supervised", 3, &["upstart", "systemd", "auto", "no"]).fixed(),
    text("pidfile", "").fixed(),
    text("logfile", "").fixed(),
    choice("loglevel", 2, &["debug", "verbose", "notice", "warning", "nothing"]),
    switch("syslog-enabled", false).fixed().refused("Kermes logs to standard output or to logfile"),
    parsed("shutdown-on-sigint", "default", lists::shutdown_flags).list(),
    parsed("shutdown-on-sigterm", "default", lists::shutdown_flags).list(),
    integer("shutdown-timeout", 10, 0, INT),
    choice("oom-score-adj", 0, &["no", "yes", "relative", "absolute"]).refused(UNSUPPORTED),

    // Observation.
    integer("slowlog-log-slower-than", 10_000, -1, LONG),
    integer("slowlog-max-len", 128, 0, LONG),
    integer("slowlog-entry-max-argc", 32, 2, INT),
    integer("slowlog-entry-max-string-len", 128, 1, LONG),
    integer("latency-monitor-threshold", 0, 0, LONG),
    switch("latency-tracking", true),
    parsed("latency-tracking-info-percentiles", "50 99 99.9", lists::percentiles).list(),

    // Replication. The settings that are not refused matter only to a replica or to a primary that has one.
    text("replicaof", "").alias("slaveof").list().fixed().refused(NO_REPLICATION),
    integer("min-replicas-to-write", 0, 0, INT).alias("min-slaves-to-write").refused(NO_REPLICATION),
    integer("min-replicas-max-lag", 10, 0, INT).alias("min-slaves-max-lag"),
    text("masterauth", "").secret(),
    text("masteruser", "").secret(),
    choice("propagation-error-behavior", 0, &["ignore", "panic", "panic-on-replicas"]),
    size("repl-backlog-size", MB, 1, LONG),
    integer("repl-backlog-ttl", 3600, 0, LONG),
    switch("repl-disable-tcp-nodelay", false),
    choice("repl-diskless-load", 0, &["disabled", "on-empty-db", "swapdb", "flushdb"]),
    switch("repl-diskless-sync", true),
    integer("repl-diskless-sync-delay", 5, 0, INT),
    integer("repl-diskless-sync-max-replicas", 0, 0, INT),
    integer("repl-ping-replica-period", 10, 1, INT).alias("repl-ping-slave-period"),
    integer("repl-timeout", 60, 1, INT),
    text("replica-announce-ip", "").alias("slave-announce-ip"),
    integer("replica-announce-port", 0, 0, 65_535).alias("slave-announce-port"),
    switch("replica-announced", true),
    size("replica-full-sync-buffer-limit", 0, 0, LONG),
    switch("replica-ignore-disk-write-errors", false),
    switch("replica-ignore-maxmemory", true).alias("slave-ignore-maxmemory"),
    switch("replica-lazy-flush", false).alias("slave-lazy-flush"),
    integer("replica-priority", 100, 0, INT).alias("slave-priority"),
    switch("replica-read-only", true).alias("slave-read-only"),
    switch("replica-serve-stale-data", true).alias("slave-serve-stale-data"),
    switch("rdb-del-sync-files", false),
    switch("tls-replication", false),
    text("tls-client-cert-file", ""),
    text("tls-client-key-file", ""),
    text("tls-client-key-file-pass", "").secret(),

    // Cluster. The settings after the first matter only in cluster mode.
    switch("cluster-enabled", false).fixed().refused(NO_CLUSTER),
    switch("cluster-allow-pubsubshard-when-down", true),
    switch("cluster-allow-reads-when-down", false),
    switch("cluster-allow-replica-migration", true),
    integer("cluster-announce-bus-port", 0, 0, 65_535),
    text("cluster-announce-hostname", ""),
    text("cluster-announce-human-nodename", ""),
    text("cluster-announce-ip", ""),
    integer("cluster-announce-port", 0, 0, 65_535),
    integer("cluster-announce-tls-port", 0, 0, 65_535),
    integer("cluster-compatibility-sample-ratio", 0, 0, 100),
    text("cluster-config-file", "nodes.conf").fixed(),
    size("cluster-link-sendbuf-limit", 0, 0, LONG),
    integer("cluster-migration-barrier", 1, 0, INT),
    integer("cluster-node-timeout", 15_000, 0, LONG),
    integer("cluster-port", 0, 0, 65_535).fixed(),
    choice("cluster-preferred-endpoint-type", 0, &["ip", "hostname", "unknown-endpoint"]),
    switch("cluster-replica-no-failover", false).alias("cluster-slave-no-failover"),
    integer("cluster-replica-validity-factor", 10, 0, INT).alias("cluster-slave-validity-factor"),
    switch("cluster-require-full-coverage", true),
    size("cluster-slot-migration-handoff-max-lag-bytes", MB, 0, LONG),
    integer("cluster-slot-migration-write-pause-timeout", 10_000, 0, LONG),
    text("cluster-slot-stats-enabled", "no").list(),
    switch("tls-cluster", false),

    // These tune parts of Redis that Kermes does not have, or checks that it always makes. They have no effect.
    integer("active-defrag-cycle-max", 25, 1, 99),
    integer("active-defrag-cycle-min", 1, 1, 99),
    size("active-defrag-ignore-bytes", 100 * MB, 1, LONG),
    integer("active-defrag-max-scan-fields", 1000, 1, LONG),
    integer("active-defrag-threshold-lower", 10, 0, 1000),
    integer("active-defrag-threshold-upper", 100, 0, 1000),
    integer("active-expire-effort", 1, 1, 10),
    switch("activedefrag", false),
    switch("activerehashing", true),
    switch("always-show-logo", false).fixed(),
    integer("aof-load-corrupt-tail-max-size", 0, 0, LONG),
    text("aof-rewrite-cpulist", "").alias("aof_rewrite_cpulist").fixed(),
    switch("aof-rewrite-incremental-fsync", true),
    switch("aof-timestamp-enabled", false),
    switch("aof-use-rdb-preamble", true),
    integer("array-slice-size", 4096, 256, 65_536),
    integer("array-sparse-kmax", 10, 0, 256),
    integer("array-sparse-kmin", 5, 0, 256),
    text("bgsave-cpulist", "").alias("bgsave_cpulist").fixed(),
    text("bio-cpulist", "").alias("bio_cpulist").fixed(),
    switch("crash-log-enabled", true),
    switch("crash-memcheck-enabled", true),
    switch("disable-thp", true).fixed(),
    switch("dynamic-hz", true),
    switch("hide-user-data-from-log", false),
    integer("hz", 10, 0, INT),
    text("ignore-warnings", ""),
    integer("io-threads", 1, 1, 128).fixed(),
    switch("jemalloc-bg-thread", true),
    switch("key-memory-histograms", false),
    switch("lazyfree-lazy-eviction", false),
    switch("lazyfree-lazy-expire", false),
    switch("lazyfree-lazy-server-del", false),
    switch("lazyfree-lazy-user-del", false),
    switch("lazyfree-lazy-user-flush", false),
    integer("list-compress-depth", 0, 0, INT),
    integer("lookahead", 16, 1, INT),
    integer("max-new-connections-per-cycle", 10, 1, 1000),
    integer("max-new-tls-connections-per-cycle", 1, 1, 1000),
    integer("maxmemory-eviction-tenacity", 10, 0, 100),
    switch("no-appendfsync-on-rewrite", false),
    text("oom-score-adj-values", "0 200 800").list(),
    text("proc-title-template", "{title} {listen-addr} {server-mode}"),
    switch("rdb-save-incremental-fsync", true),
    switch("rdbchecksum", true).fixed(),
    choice("sanitize-dump-payload", 0, &["no", "yes", "clients"]),
    text("server-cpulist", "").alias("server_cpulist").fixed(),
    switch("set-proc-title", true).fixed(),
    choice("syslog-facility", 1, FACILITIES).fixed(),
    text("syslog-ident", "redis").fixed(),
    text("tls-dh-params-file", ""),
    integer("tls-session-cache-timeout", 300, 0, INT),
    switch("vset-force-single-threaded-execution", false),
];
