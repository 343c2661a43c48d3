//! The address at which a node tells others to reach it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

use kermes::cluster::{Endpoint, Node};
use kermes::replication::Address;
use kermes::settings::{Id, Settings};

use super::node_file::Standing;

/// The `cluster-announce-*` settings, or else `ip` and the ports on which the node listens.
pub fn endpoint(settings: &Settings, ip: Option<IpAddr>) -> Endpoint {
    let word = |id| Address::parse_host(&settings.text(id));
    let port =
        |announced, own| settings.number(if settings.is_on(announced) { announced } else { own }) as u16;
    Endpoint {
        ip: word(const { Id::of("cluster-announce-ip") }).or(ip.map(|ip| ip.to_string())).unwrap_or_default(),
        hostname: word(const { Id::of("cluster-announce-hostname") }).unwrap_or_default(),
        port: port(const { Id::of("cluster-announce-port") }, const { Id::of("port") }),
        tls_port: port(const { Id::of("cluster-announce-tls-port") }, const { Id::of("tls-port") }),
    }
}

/// `wanted`, unless the node listens only on other addresses.
pub fn listening(settings: &Settings, wanted: IpAddr) -> IpAddr {
    let words = settings.words(const { Id::of("bind") });
    let bound: Option<Vec<IpAddr>> =
        words.iter().map(|word| word.trim_start_matches('-').parse().ok()).collect();
    let others = bound.filter(|bound| !bound.iter().any(|ip| ip.is_unspecified() || *ip == wanted));
    others.and_then(|others| others.into_iter().min_by_key(IpAddr::is_loopback)).unwrap_or(wanted)
}

/// The address of a member that starts again: the one it had, unless the machine has lost that.
pub fn resumed(settings: &Settings, standing: &Standing) -> Option<IpAddr> {
    let ip = |node: &Node| node.endpoint.ip.parse::<IpAddr>().ok();
    // Connecting a datagram socket only picks a route. Nothing is sent.
    let towards = |peer: IpAddr| {
        let any: IpAddr =
            if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).ok()?;
        socket.connect((peer, 1)).and(socket.local_addr()).ok().map(|address| address.ip())
    };
    let kept = ip(standing.own()).filter(|&ip| UdpSocket::bind((ip, 0)).is_ok());
    let found = kept.or_else(|| standing.topology.nodes.values().filter_map(ip).find_map(towards));
    found.or(ip(standing.own())).map(|ip| listening(settings, ip))
}

/// Where its replicas connect to a primary.
pub fn of_primary(settings: &Settings, primary: &Node) -> Address {
    let port = primary.endpoint.port(settings.is_on(const { Id::of("tls-replication") }));
    Address { host: primary.endpoint.ip.clone(), port }
}
